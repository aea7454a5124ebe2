package transport

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
)

// Progress is what a leader has learned of a follower in its current term.
type Progress struct {
	// Match is the last index known to be synced on the follower.
	Match types.Index
	// CaughtUp is the latest time whose commit index the follower has reached; zero if none.
	CaughtUp time.Time
	// Reluctant says that it would rather not be handed the leadership.
	Reluctant bool
}

type follower struct {
	Progress
	instance uint64
	answered time.Time // when the last message that it answered in this term was sent
	roll     *roll     // the last that it answered, which may have been repeated since
	parked   bool      // it has all that there is, for as long as it answers
	told     uint64    // the highest commit index that it has taken
	refused  bool      // the last append

	// A follower under steady load may never have the commit index of the moment. It has caught
	// up to goalTime once it has the commit index of that time.
	goal     uint64
	goalTime time.Time
}

func (f *follower) lastAnswer() time.Time { return f.roll.latest(f.answered) }

func (f *follower) progress() Progress {
	p := f.Progress
	if f.parked {
		p.CaughtUp = later(p.CaughtUp, f.lastAnswer())
	}
	return p
}

// Progress returns what is known of a follower in a term of this instance's leadership.
func (e *Endpoint) Progress(term types.Term, m types.Member) Progress {
	e.mu.Lock()
	defer e.mu.Unlock()
	if f := e.followers[m]; f != nil && e.term == term {
		return f.progress()
	}
	return Progress{}
}

// heard notes an answer to a message of a term, and returns the follower's record. It returns nil
// if the term is over. The caller holds e.mu.
func (e *Endpoint) heard(m types.Member, term, theirs types.Term, instance uint64, sent time.Time) *follower {
	if term > e.term {
		e.term, e.followers = term, map[types.Member]*follower{}
	}
	if term < e.term || e.followers == nil {
		return nil
	}
	f := e.followers[m]
	if f != nil && (theirs > term || f.instance != instance) {
		e.unpark(f)
	}
	if theirs > term {
		delete(e.followers, m) // so that the next append goes out, and brings Raft the news
		return nil
	}
	if f == nil {
		f = &follower{instance: instance}
		e.followers[m] = f
	}
	if f.instance != instance { // it has restarted, and forgotten the commit index
		*f = follower{instance: instance, Progress: Progress{CaughtUp: f.CaughtUp}}
	}
	f.answered = later(f.answered, sent)
	return f
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// noteAppend records a follower's answer, and reports whether it has caught up for the first time.
func (e *Endpoint) noteAppend(m types.Member, req *raft.AppendEntriesRequest, v verdict, asked time.Time) (joined bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f := e.heard(m, types.Term(req.Term), types.Term(v.term), v.instance, asked)
	if f == nil {
		return false
	}
	if f.refused = !v.accepted; f.refused {
		return false
	}
	wasBehind := f.CaughtUp.IsZero()
	// Not v.lastIndex: that is from before the append, and may count entries that diverge.
	match := lastProven(req)
	f.Match = max(f.Match, types.Index(match))
	f.told = max(f.told, provenCommit(req))
	switch {
	case req.LeaderCommitIndex == 0: // a leader that has restarted does not know it yet
		return false
	case match >= req.LeaderCommitIndex:
		f.CaughtUp = later(f.CaughtUp, asked)
	case match >= f.goal:
		f.CaughtUp = later(f.CaughtUp, f.goalTime)
	default:
		return false
	}
	f.goal, f.goalTime = req.LeaderCommitIndex, asked
	return wasBehind && !f.CaughtUp.IsZero()
}

// probing reports whether the leader has yet to find where a follower's log agrees with its own.
func (e *Endpoint) probing(m types.Member, term types.Term) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	f := e.followers[m]
	return f != nil && e.term == term && f.refused
}

func (e *Endpoint) beat(ctx context.Context, to target, term types.Term, urgent bool) (pulse, error) {
	asked := time.Now()
	p, err := to.peer.beat(ctx, beat{to.route, term}, urgent)
	if err != nil {
		return pulse{}, err
	}
	e.notePulse(to.Member, term, p, asked, nil)
	return p, nil
}

// notePulse records a follower's answer to a beat, which may be part of a roll.
func (e *Endpoint) notePulse(m types.Member, term types.Term, p pulse, asked time.Time, in *roll) {
	e.mu.Lock()
	defer e.mu.Unlock()
	back := p.term > term // it was not in the last roll, or has news
	if f := e.heard(m, term, p.term, p.instance, asked); f != nil {
		f.Reluctant = p.reluctant
		back = in != nil && (f.roll == nil || f.roll.id+1 != in.id)
		f.roll = cmp.Or(in, f.roll)
	}
	if back {
		e.changed.Notify()
	}
}

// errUnconfirmed means that a majority did not vouch for a leader.
var errUnconfirmed = errors.New("a majority of the replicas did not confirm this leader")

// Confirm returns nil only if no later term had a leader when it was called. It asks the voters
// for their terms, in messages sent after the call. Raft's VerifyLeader cannot promise that, as it
// also counts answers to heartbeats that were already on their way.
func (e *Endpoint) Confirm(ctx context.Context, term types.Term, voters []types.Member) error {
	if e.ctx.Err() != nil {
		return errUnconfirmed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.ctx, cancel)()
	answers := make(chan bool, len(voters))
	for _, voter := range voters {
		go func() { answers <- e.vouches(ctx, voter, term) }()
	}
	needed := len(voters)/2 + 1
	for range voters {
		if <-answers {
			if needed--; needed == 0 {
				return nil
			}
		}
	}
	return errUnconfirmed
}

func (e *Endpoint) vouches(ctx context.Context, voter types.Member, term types.Term) bool {
	if voter == e.self {
		return e.host.Term() == term
	}
	to, err := e.target(voter)
	if err != nil {
		return false
	}
	p, err := e.beat(ctx, to, term, true)
	return err == nil && p.term <= term
}
