package gate

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
)

// Lobby holds a bounded number of connections. When it is full, a newcomer takes the place of the
// one that has waited longest, among those of the address that has most.
type Lobby struct {
	size  int
	grace time.Duration
	left  chan struct{} // wakes Enter

	mu        sync.Mutex // guards the fields below
	guests    map[net.Conn]guest
	byAddress census
}

type guest struct {
	address netip.Addr
	since   time.Time
}

// NewLobby returns an empty Lobby. A connection keeps its place for at least the time of grace, so
// that in a rush of honest clients they do not put each other out.
func NewLobby(size int, grace time.Duration) *Lobby {
	return &Lobby{size: size, grace: grace, left: make(chan struct{}, 1), guests: map[net.Conn]guest{}, byAddress: census{}}
}

// Enter gives c a place, for which it may close another connection. It is for the one goroutine that
// accepts, and waits for no longer than the grace. If ctx ends first, c has no place.
func (l *Lobby) Enter(ctx context.Context, c net.Conn) {
	for {
		ousted, wait := l.tryEnter(c)
		if wait <= 0 {
			if ousted != nil {
				_ = ousted.Close() // whoever serves it finds it closed
			}
			return
		}
		select {
		case <-l.left:
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
	}
}

func (l *Lobby) tryEnter(c net.Conn) (ousted net.Conn, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.guests) >= l.size {
		ousted = l.nextToGo()
		if wait := l.grace - time.Since(l.guests[ousted].since); wait > 0 {
			return nil, wait
		}
		l.remove(ousted)
	}
	g := guest{addressOf(c), time.Now()}
	l.guests[c] = g
	l.byAddress[g.address]++
	return ousted, 0
}

func (l *Lobby) nextToGo() (next net.Conn) {
	most, since := 0, time.Time{}
	for c, g := range l.guests {
		if n := l.byAddress[g.address]; n > most || n == most && g.since.Before(since) {
			next, most, since = c, n, g.since
		}
	}
	return next
}

// Renew notes that c has made progress, and so has not been waiting.
func (l *Lobby) Renew(c net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if g, ok := l.guests[c]; ok {
		l.guests[c] = guest{g.address, time.Now()}
	}
}

// Leave frees the place of c, if it has one.
func (l *Lobby) Leave(c net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(c)
	select {
	case l.left <- struct{}{}:
	default:
	}
}

func (l *Lobby) remove(c net.Conn) {
	if g, ok := l.guests[c]; ok {
		delete(l.guests, c)
		l.byAddress.remove(g.address)
	}
}
