package tlsnet

import (
	"context"
	"net"
	"slices"
)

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
	if len(b) > burstBytes || !c.records.established.Load() || !c.writing.TryLock() {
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
	c.unsent = c.records.take()
	return err
}

// release gives a burst back. A connection that is slow to read keeps only what it has not taken.
func (c *Conn) release(b *burst) {
	c.unsent = slices.Concat(c.unsent)
	bursts.Put(b)
}
