package partition

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

// turnPatience is how long a turn counts, at least, once others wait. It counts twice that at most.
const turnPatience = 250 * time.Millisecond

var cores = runtime.GOMAXPROCS(0)

// turns bounds how many of a node's leaders have a round of replication under way.
//
// Thousands of rounds at once end no sooner than in turn, and everything else on the node queues
// behind their goroutines. A leader that waits gathers its writes meanwhile, and commits them all
// in one round. So the further a node falls behind, the less each write costs it.
//
// The zero value is ready to use.
type turns struct {
	mu      sync.Mutex    // guards the fields below; it is taken after a replica's
	limit   int           // as of the last take
	period  uint64        // rises every turnPatience while leaders wait
	held    [2]int        // the turns taken in this period, and in the one before
	waiting []chan<- turn // in order of arrival
	moved   bool          // a turn has come back in this period
	ticking bool          // the period's end is scheduled
}

// turn is a leader's leave to replicate, until it next commits. The zero value is none.
type turn struct {
	held   bool
	period uint64
}

// take returns a turn if fewer than limit are held. Else it sends one later, to a channel that must have room.
func (ts *turns) take(limit int, later chan<- turn) turn {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.limit = limit; ts.free() {
		return ts.issue()
	}
	ts.waiting = append(ts.waiting, later)
	ts.schedule()
	return turn{}
}

// giveBack ends a turn, which may be none.
func (ts *turns) giveBack(t turn) {
	if !t.held {
		return
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if age := ts.period - t.period; age < uint64(len(ts.held)) {
		ts.held[age]--
	}
	ts.moved = true
	ts.serve()
}

// leave withdraws a wish for a turn, even one that has just come true.
func (ts *turns) leave(later chan turn) {
	ts.mu.Lock()
	ts.waiting = slices.DeleteFunc(ts.waiting, func(c chan<- turn) bool { return c == later })
	ts.mu.Unlock()
	select {
	case t := <-later:
		ts.giveBack(t)
	default:
	}
}

// endPeriod forgets the oldest turns, so that leaders who cannot commit do not hold the others up.
// If only such leaders had turns, the node is not busy, and thousands more of them may be waiting.
// Then all go ahead.
func (ts *turns) endPeriod() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.period, ts.held, ts.ticking = ts.period+1, [2]int{0, ts.held[0]}, false
	for !ts.moved && len(ts.waiting) > 0 {
		ts.serveFirst()
	}
	ts.serve()
	ts.schedule()
}

// free needs mu, as do the four below.
func (ts *turns) free() bool { return ts.held[0]+ts.held[1] < ts.limit }

func (ts *turns) issue() turn {
	ts.held[0]++
	return turn{held: true, period: ts.period}
}

func (ts *turns) serve() {
	for len(ts.waiting) > 0 && ts.free() {
		ts.serveFirst()
	}
}

func (ts *turns) serveFirst() {
	ts.waiting[0] <- ts.issue()
	ts.waiting[0], ts.waiting = nil, ts.waiting[1:]
}

func (ts *turns) schedule() {
	if len(ts.waiting) > 0 && !ts.ticking {
		ts.ticking, ts.moved = true, false
		time.AfterFunc(turnPatience, ts.endPeriod)
	}
}

// defers reports whether a write has to wait for the leader's turn, and if so keeps it until then.
// The caller holds the replica's lock.
func (l *Lead) defers(t token) bool {
	if len(l.deferred) == 0 && !l.turn.held {
		l.turn = l.r.host.turns.take(cores*l.r.host.Settings.RoundsPerCore, l.granted)
	}
	if len(l.deferred) == 0 && l.turn.held {
		return false
	}
	l.deferred = append(l.deferred, t)
	return true
}

// useTurn hands Raft the deferred writes. Those that arrive meanwhile go behind them.
func (l *Lead) useTurn(t turn) {
	r := l.r
	r.mu.Lock()
	defer r.mu.Unlock()
	for l.turn = t; len(l.deferred) > 0; {
		tokens := l.deferred
		r.mu.Unlock()
		for _, t := range tokens {
			_ = r.group.Submit(context.Background(), nil, extensions(markToken, uint64(t))) // or the Lead is about to end
		}
		r.mu.Lock()
		l.deferred = l.deferred[len(tokens):]
	}
}

// endTurn needs the replica's lock.
func (l *Lead) endTurn() {
	l.r.host.turns.giveBack(l.turn)
	l.turn = turn{}
}
