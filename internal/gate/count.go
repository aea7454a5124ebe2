package gate

import (
	"errors"
	"net"
	"net/netip"
	"sync"
)

// The refusals of a Count.
var (
	errFull        = errors.New("there are too many connections")
	ErrAddressFull = errors.New("there are too many connections from its address")
)

// census counts connections by IP address.
type census map[netip.Addr]int

func (c census) remove(address netip.Addr) {
	if c[address]--; c[address] == 0 {
		delete(c, address)
	}
}

// addressOf gives all connections that are not TCP's the same address.
func addressOf(c net.Conn) netip.Addr {
	tcp, _ := c.RemoteAddr().(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap()
}

// Count limits connections, in all and by IP address.
type Count struct {
	limit, addressLimit int

	mu        sync.Mutex // guards the fields below
	open      int
	byAddress census
}

// NewCount returns a Count of no connections.
func NewCount(limit, addressLimit int) *Count {
	return &Count{limit: limit, addressLimit: addressLimit, byAddress: census{}}
}

// Add counts a connection until Remove, unless it is one too many.
func (n *Count) Add(c net.Conn) error {
	address := addressOf(c)
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.open >= n.limit:
		return errFull
	case n.byAddress[address] >= n.addressLimit:
		return ErrAddressFull
	}
	n.open++
	n.byAddress[address]++
	return nil
}

// Remove undoes an Add that succeeded.
func (n *Count) Remove(c net.Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.open--
	n.byAddress.remove(addressOf(c))
}

// Open returns the number of connections.
func (n *Count) Open() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.open
}
