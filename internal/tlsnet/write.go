package tlsnet

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// recordBytes is the most that one TLS record carries.
	recordBytes = 16 << 10
	// burstBytes is how much is encrypted for one system call.
	burstBytes = 16 * recordBytes
	// burstRoom leaves room for the records' headers and tags, and for what TLS itself has to say.
	burstRoom = burstBytes + 4<<10
)

// burst is the memory of one write. Connections share it, so that an idle one has none.
type burst struct {
	gathered [recordBytes]byte
	sealed   [burstRoom]byte
}

var bursts = sync.Pool{New: func() any { return new(burst) }}

// records is the socket as crypto/tls sees it. After the handshake it holds what is written, for
// Conn to send. So crypto/tls never meets a write that blocks or times out, which it cannot resume.
type records struct {
	net.Conn
	hold atomic.Bool

	mu   sync.Mutex // guards held, which a Read adds to when it answers a key update
	held []byte
}

var errUnreadRecords = errors.New("the other side asks for key updates and reads nothing")

func (r *records) Write(b []byte) (int, error) {
	if !r.hold.Load() {
		return r.Conn.Write(b)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.held)+len(b) > max(cap(r.held), recordBytes) {
		return 0, errUnreadRecords
	}
	r.held = append(r.held, b...)
	return len(b), nil
}

// SetWriteDeadline keeps crypto/tls from changing the socket's deadline when it says goodbye.
func (r *records) SetWriteDeadline(time.Time) error { return nil }

// swap returns the records held so far, and holds further ones in next.
func (r *records) swap(next []byte) (held []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	held, r.held = r.held, next
	return held
}

// moveTo holds the records in an empty buffer from now on.
func (r *records) moveTo(buffer []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = append(buffer, r.held...)
}

// WriteBuffers is parts.WriteTo(conn), with few records and system calls. After a deadline, a
// further call with the same parts goes on where this one stopped. It is needed even if they are
// all used up. The count is of bytes on the wire, and so a measure of progress only.
func WriteBuffers(conn net.Conn, parts *net.Buffers) (int64, error) {
	c, ok := conn.(*Conn)
	if !ok {
		return parts.WriteTo(conn)
	}
	if err := c.handshake(context.Background()); err != nil {
		return 0, err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	b := bursts.Get().(*burst)
	defer c.release(b)
	var written int64
	for len(c.unsent) > 0 || len(*parts) > 0 {
		if len(c.unsent) == 0 {
			if err := c.seal(b, parts); err != nil {
				return written, err
			}
		}
		n, err := c.Conn.Write(c.unsent)
		c.unsent, written = c.unsent[n:], written+int64(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (c *Conn) Write(b []byte) (int, error) {
	parts := net.Buffers{b}
	_, err := WriteBuffers(c, &parts)
	if len(parts) > 0 {
		return len(b) - len(parts[0]), err
	}
	return len(b), err
}

// TryWrite writes what the socket takes without waiting. Unless that was all, the next write must be
// a WriteBuffers that begins with rest, even if rest is empty. That call also meets any error again.
func TryWrite(conn net.Conn, b []byte) (rest []byte, done bool) {
	c, ok := conn.(*Conn)
	if !ok {
		n := writeNow(conn, b)
		return b[n:], n == len(b)
	}
	if len(b) > burstBytes || !c.records.hold.Load() || !c.writing.TryLock() {
		return b, false
	}
	defer c.writing.Unlock()
	if len(c.unsent) > 0 {
		return b, false
	}
	memory := bursts.Get().(*burst)
	defer c.release(memory)
	if c.seal(memory, &net.Buffers{b}) != nil {
		return b, false
	}
	c.unsent = c.unsent[writeNow(c.Conn, c.unsent):]
	return nil, len(c.unsent) == 0
}

// seal encrypts the start of parts into unsent. Small parts share a record.
func (c *Conn) seal(b *burst, parts *net.Buffers) (err error) {
	c.records.moveTo(b.sealed[:0])
	gathered := b.gathered[:0]
	for taken := 0; taken < burstBytes && len(*parts) > 0 && err == nil; {
		part := (*parts)[0]
		n := min(len(part), recordBytes-len(gathered))
		if n == recordBytes {
			_, err = c.session.Write(part[:n])
		} else if gathered = append(gathered, part[:n]...); len(gathered) == recordBytes {
			_, err = c.session.Write(gathered)
			gathered = gathered[:0]
		}
		if taken += n; n == len(part) {
			(*parts)[0], *parts = nil, (*parts)[1:]
		} else {
			(*parts)[0] = part[n:]
		}
	}
	if len(gathered) > 0 && err == nil {
		_, err = c.session.Write(gathered)
	}
	c.unsent = c.records.swap(nil)
	return err
}

// release gives a burst back. A connection that is slow to read keeps only what it has not taken.
func (c *Conn) release(b *burst) {
	c.unsent = slices.Concat(c.unsent)
	bursts.Put(b)
}

// writeNow returns how much of b the socket took without waiting.
func writeNow(conn net.Conn, b []byte) (n int) {
	if socket, ok := conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { n, _ = syscall.Write(int(fd), b) })
		}
	}
	return max(n, 0)
}
