package testcluster

import (
	"net"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestReservedPortsDoNotOverlap(t *testing.T) {
	taken := map[int]bool{}
	for range 40 {
		first := Ports(t)
		for port := first; port < first+maxNodes; port++ {
			for _, port := range []int{port, port + peerPortOffset, port + httpPortOffset} {
				if taken[port] || port >= 32768 {
					t.Fatalf("port %d is given twice, or lies where the kernel picks ports", port)
				}
				taken[port] = true
			}
		}
	}
}

func TestBlockWithAListenerIsNotFree(t *testing.T) {
	first := Ports(t)
	listener, err := net.Listen("tcp", Address(first+httpPortOffset+2))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if blockIsFree(first) {
		t.Error("the block counts as free")
	}
}
