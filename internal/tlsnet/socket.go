package tlsnet

import (
	"errors"
	"io"
	"net"
	"syscall"
	"time"
)

// writeNow returns how much of b the socket took without waiting.
func writeNow(conn net.Conn, b []byte) (n int) {
	if socket, ok := conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { n, _ = syscall.Write(int(fd), b) })
		}
	}
	return max(n, 0)
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Linger ends writing, and discards input until the other side closes or the time is over. Closing
// a socket that has unread input resets it, which discards what is still on its way.
func Linger(conn net.Conn, limit time.Duration) {
	if closeWrite(conn) != nil {
		return
	}
	if c, ok := conn.(*Conn); ok {
		conn = c.Conn // nothing need be decrypted
	}
	_ = conn.SetReadDeadline(time.Now().Add(limit)) // on a closed socket the read fails too
	_, _ = io.Copy(io.Discard, conn)
}
