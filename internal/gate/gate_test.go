package gate

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// caller is a connection that only knows its address, and whether it is closed.
type caller struct {
	net.Conn
	ip     string
	closed bool
}

func (c *caller) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.ip), Port: 1} }

func (c *caller) Close() error {
	c.closed = true
	return nil
}

const hostA, hostB = "192.0.2.1", "2001:db8::1"

func TestACountRefusesPastEitherLimit(t *testing.T) {
	n := NewCount(3, 2)
	add := func(ip string, want error) {
		t.Helper()
		if err := n.Add(&caller{ip: ip}); !errors.Is(err, want) {
			t.Fatalf("%s: got %v, want %v", ip, err, want)
		}
	}
	add(hostA, nil)
	add("::ffff:"+hostA, nil)
	add(hostA, ErrAddressFull)
	add(hostB, nil)
	add(hostB, errFull)
	n.Remove(&caller{ip: hostB})
	if n.Open() != 2 || len(n.byAddress) != 1 {
		t.Fatalf("%d connections are left, of %v", n.Open(), n.byAddress)
	}
	n.Remove(&caller{ip: hostA})
	add(hostA, nil)
}

func enter(t *testing.T, l *Lobby, ip string) *caller {
	c := &caller{ip: ip}
	l.Enter(t.Context(), c)
	time.Sleep(time.Millisecond)
	return c
}

func TestALobbyOustsTheLongestWaitingOfTheLargestCrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLobby(3, 0)
		alone, active, idle := enter(t, l, hostB), enter(t, l, hostA), enter(t, l, hostA)
		l.Renew(active)
		enter(t, l, hostA)
		if !idle.closed || active.closed {
			t.Fatalf("closed: the idle one %t, the active one %t", idle.closed, active.closed)
		}
		l.Leave(idle) // as its server does, once it notices
		for range 100 {
			enter(t, l, hostA)
		}
		if alone.closed || len(l.guests) != 3 {
			t.Fatalf("%d are in the lobby, and the other address's is closed: %t", len(l.guests), alone.closed)
		}
	})
}

func TestALobbyWaitsOutTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLobby(1, time.Second)
		prompt := enter(t, l, hostA)
		time.AfterFunc(100*time.Millisecond, func() { l.Leave(prompt) })
		start := time.Now()
		slow := enter(t, l, hostA)
		if took := time.Since(start); prompt.closed || took != 101*time.Millisecond {
			t.Fatalf("a free place was taken after %v, and its holder closed: %t", took, prompt.closed)
		}
		start = time.Now()
		last := enter(t, l, hostA)
		if took := time.Since(start); !slow.closed || took != time.Second {
			t.Fatalf("a held place was taken after %v, and its holder closed: %t", took, slow.closed)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if l.Enter(ended, &caller{ip: hostA}); last.closed {
			t.Fatal("a cancelled wait closed a connection")
		}
	})
}
