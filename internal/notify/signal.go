// Package notify lets goroutines wait for a change, or for a while, in ways that can be cancelled.
package notify

import (
	"context"
	"sync"
	"time"
)

// Signal is a condition variable that a select can wait on. The zero value is ready to use.
// Take the channel from Next before looking at the state, so that no change falls between the two.
type Signal struct {
	mu   sync.Mutex    // guards next
	next chan struct{} // nil while nobody waits, which makes Notify cheap
}

// Next returns a channel that the next Notify closes.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Notify wakes all who wait.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Await returns once a condition holds, which it checks now and after each Notify, or once ctx ends.
func (s *Signal) Await(ctx context.Context, holds func() bool) error {
	for {
		changed := s.Next()
		if holds() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Poke wakes the one reader of a channel of capacity 1, now or at its next look. It never blocks.
func Poke(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// Sleep waits for a while, or until ctx ends, and reports whether it waited all that time.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
