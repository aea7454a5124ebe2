package testcluster

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// Ports come in blocks laid out as `highwater-node dev` wants them. They lie below the range from
// which the kernel picks, so nothing takes a port while its node is down.
const (
	lowestPort     = 20000
	blocks         = 400
	blockWidth     = 10
	peerPortOffset = 100
	httpPortOffset = 200

	// maxNodes is the most nodes that one block of ports serves.
	maxNodes = blockWidth - 1
)

// Ports reserves loopback ports until the test ends, and returns the first. The test has maxNodes
// ports from there, and the same 100 and 200 above.
func Ports(t testing.TB) int {
	t.Helper()
	const perHundred = peerPortOffset / blockWidth
	for _, block := range rand.Perm(blocks) {
		first := lowestPort + block/perHundred*3*peerPortOffset + block%perHundred*blockWidth
		// Listening on the block's last port locks it against all other test processes.
		lock, err := net.Listen("tcp", Address(first+maxNodes))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = lock.Close() })
		if blockIsFree(first) {
			return first
		}
	}
	t.Fatal("testcluster: no block of ports is free")
	return 0
}

// Address returns the loopback address with this port.
func Address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func blockIsFree(first int) bool {
	for port := first; port < first+maxNodes; port++ {
		if !isFree(port) || !isFree(port+peerPortOffset) || !isFree(port+httpPortOffset) {
			return false
		}
	}
	return true
}

// isFree binds without listening. A process forked meanwhile keeps a copy of the socket for a
// moment, and a listening one would keep the node out.
func isFree(port int) bool {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(socket) }()
	unix.CloseOnExec(socket)
	return unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) == nil &&
		unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}) == nil
}
