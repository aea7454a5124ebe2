package tlsnet

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxHandshakeBytes is above the size of any record.
	maxHandshakeBytes = 32 << 10
	// recordBytes is the most that one TLS record carries.
	recordBytes = 16 << 10
	// burstBytes is how much one system call writes.
	burstBytes = 16 * recordBytes
	// maxHeldBytes bounds what TLS itself has to say between two writes.
	maxHeldBytes = 1 << 10
	// burstRoom leaves room for that, and for the records' headers and tags.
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
	established atomic.Bool
	// shaken counts the bytes read in the handshake, and after it those since data last came of them.
	shaken atomic.Int64

	mu   sync.Mutex // guards held, which a Read adds to when it answers a key update
	held []byte
}

// Read bounds handshake messages, of which crypto/tls would hold 256 KiB of a stranger's. It gathers
// those that come after the handshake too, before it refuses them.
func (r *records) Read(b []byte) (int, error) {
	left := maxHandshakeBytes - int(r.shaken.Load())
	if left <= 0 {
		return 0, errLongHandshake
	}
	if !r.established.Load() {
		b = b[:min(len(b), left)]
	}
	n, err := r.Conn.Read(b)
	r.shaken.Add(int64(n))
	return n, err
}

var errUnreadRecords = errors.New("the other side asks for key updates and reads nothing")

func (r *records) Write(b []byte) (int, error) {
	if !r.established.Load() {
		return r.Conn.Write(b)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.held)+len(b) > max(cap(r.held), maxHeldBytes) {
		return 0, errUnreadRecords
	}
	r.held = append(r.held, b...)
	return len(b), nil
}

// SetWriteDeadline keeps crypto/tls from changing the socket's deadline when it says goodbye.
func (r *records) SetWriteDeadline(time.Time) error { return nil }

// take returns the records that are held.
func (r *records) take() (held []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	held, r.held = r.held, nil
	return held
}

// moveTo holds the records in an empty buffer, until take.
func (r *records) moveTo(buffer []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = append(buffer, r.held...)
}
