package local

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come in blocks below the range from which the kernel picks, so that nothing takes one
// while its node is down.
const (
	lowestPort = 12000
	blockWidth = 40
	blocks     = 150
)

// ports is a block of loopback ports. A listener on its last one keeps other runs out.
type ports struct {
	first int
	lock  net.Listener
}

func reservePorts(count int) (*ports, error) {
	if count >= blockWidth {
		return nil, errors.New("too many nodes for one block of ports")
	}
	for _, block := range rand.Perm(blocks) {
		p := &ports{first: lowestPort + block*blockWidth}
		var err error
		if p.lock, err = net.Listen("tcp", p.address(blockWidth-1)); err != nil {
			continue
		}
		if p.free(count) {
			return p, nil
		}
		if err := p.release(); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("no block of loopback ports is free")
}

func (p *ports) free(count int) bool {
	for i := range count {
		if l, err := net.Listen("tcp", p.address(i)); err != nil || l.Close() != nil {
			return false
		}
	}
	return true
}

func (p *ports) address(i int) string { return "127.0.0.1:" + strconv.Itoa(p.first+i) }

func (p *ports) release() error { return p.lock.Close() }
