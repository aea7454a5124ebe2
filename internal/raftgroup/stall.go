package raftgroup

import (
	"slices"
	"sync"
	"time"

	"highwater/internal/notify"
)

// stallWatch notices writes that take too long. A group makes several for every entry, so they share
// one timer, which is set for the oldest and is left alone when that ends.
type stallWatch struct {
	mu      sync.Mutex  // guards the fields below
	began   []time.Time // of the writes under way that are not overdue, oldest first
	timer   *time.Timer
	ticking bool
}

// beginWrite counts a write as overdue from the StallTimeout on, until endWrite is given its result.
func (g *Group) beginWrite() time.Time {
	w := &g.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.began = append(w.began, now)
	if w.timer == nil {
		w.timer = time.AfterFunc(g.untilCheck(), g.checkWrites)
	} else if !w.ticking {
		w.timer.Reset(g.untilCheck())
	}
	w.ticking = true
	return now
}

// untilCheck is up to a twentieth more than the timeout, so that many groups' timers share a wake-up.
func (g *Group) untilCheck() time.Duration {
	return g.config.StallTimeout + notify.UntilTick(g.config.StallTimeout/20)
}

func (g *Group) endWrite(began time.Time) {
	w := &g.watch
	w.mu.Lock()
	n := slices.IndexFunc(w.began, began.Equal)
	if n >= 0 {
		w.began = slices.Delete(w.began, n, n+1)
	}
	w.mu.Unlock()
	if n < 0 {
		g.stalls.Add(-1)
		g.endpoint.Changed()
	}
}

func (g *Group) checkWrites() {
	if !g.countOverdue() {
		return
	}
	g.endpoint.Changed()
	if g.isLeader() && g.config.OnStall != nil {
		g.config.OnStall(g)
	}
}

// countOverdue moves the writes that have become overdue to stalls, and reports whether there were any.
func (g *Group) countOverdue() (found bool) {
	w := &g.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.began) > 0 && time.Since(w.began[0]) >= g.config.StallTimeout {
		w.began, found = w.began[1:], true
		g.stalls.Add(1)
	}
	if w.ticking = len(w.began) > 0; w.ticking {
		w.timer.Reset(g.config.StallTimeout - time.Since(w.began[0]))
	}
	return found
}

// stop keeps the timer from holding a stopped Group in memory.
func (w *stallWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ticking && len(w.began) == 0 {
		w.timer.Stop()
		w.ticking = false
	}
}
