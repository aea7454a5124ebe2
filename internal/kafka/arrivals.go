package kafka

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// arrivals is a budget for frames that take memory part by part, as their bytes come.
//
// The oldest frame is served first, so that frames get to their end, or show that they have stalled,
// instead of all holding a little. And one frame at a time may overdraw the budget, as frames that
// each hold some and need more would otherwise wait for each other for ever.
type arrivals struct {
	mu        sync.Mutex // guards the fields below, and those of every claim
	free      int
	claims    uint64   // ever made
	waiting   []*claim // oldest first
	overdraft *claim
}

// claim is one frame's share of an arrivals.
type claim struct {
	budget       *arrivals
	number       uint64
	held, wanted int
	granted      chan bool // whether by the overdraft
}

func newArrivals(size int64) *arrivals { return &arrivals{free: int(size)} }

func (a *arrivals) newClaim() *claim {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.claims++
	return &claim{budget: a, number: a.claims, granted: make(chan bool, 1)}
}

// contended reports whether a frame waits.
func (a *arrivals) contended() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.waiting) > 0
}

// take waits for n more bytes, and calls excuse if it had to. Once it reports the overdraft, the
// frame has all that it needs. After an error only release may be called.
func (c *claim) take(ctx context.Context, n int, excuse func()) (overdrawn bool, err error) {
	a := c.budget
	a.mu.Lock()
	c.wanted = n
	place, _ := slices.BinarySearchFunc(a.waiting, c, func(x, y *claim) int { return cmp.Compare(x.number, y.number) })
	a.waiting = slices.Insert(a.waiting, place, c)
	a.grant()
	a.mu.Unlock()
	if len(c.granted) == 0 {
		defer excuse()
	}
	select {
	case overdrawn = <-c.granted:
		return overdrawn, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// release ends the claim.
func (c *claim) release() {
	a := c.budget
	a.mu.Lock()
	defer a.mu.Unlock()
	a.dequeue(c)
	if a.free += c.held; a.overdraft == c {
		a.overdraft = nil
	}
	a.grant()
}

// grant serves the frames that wait, as far as it can. The caller holds mu.
func (a *arrivals) grant() {
	for len(a.waiting) > 0 {
		c := a.waiting[0]
		switch {
		case c.wanted <= a.free:
			a.free, c.held = a.free-c.wanted, c.held+c.wanted
			a.waiting = a.waiting[1:]
		case a.overdraft == nil:
			// The one that holds most, since it frees most, and has shown that it has bytes to send.
			c = slices.MaxFunc(a.waiting, func(x, y *claim) int { return cmp.Compare(x.held, y.held) })
			a.free, c.held, a.overdraft = a.free+c.held, 0, c
			a.dequeue(c)
		default:
			return
		}
		c.granted <- a.overdraft == c
	}
}

func (a *arrivals) dequeue(c *claim) {
	a.waiting = slices.DeleteFunc(a.waiting, func(other *claim) bool { return other == c })
}
