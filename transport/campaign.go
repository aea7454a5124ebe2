package transport

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/notify"
	"highwater/internal/types"
)

// Thousands of elections at once would all take so long, and delay the rolls so much, that they
// would time out and start more. These bound the work that is in hand, and the rest waits its turn.
const (
	maxElections   = 128
	maxPollsToPeer = 64
)

// campaign is one attempt to get elected. It polls the voters, which is Raft's pre-vote, and has the
// instance stand only if a majority would vote for it. A voter that hears a leader would not, so a
// replica that has merely lost touch deposes nobody.
type campaign struct {
	term    types.Term // the instance's, which the poll leaves as it is
	polling bool       // guarded by the endpoint's lock
	cancel  context.CancelFunc
}

// stagger is how much longer each voter waits than the one before it, once their leader is lost.
func (m *Mesh) stagger() time.Duration { return m.electionTimeout / 20 }

// Begin says that the instance runs. From now on it stands for election if it hears no leader; with
// eager, it campaigns at once.
func (e *Endpoint) Begin(eager bool) {
	term := e.host.Term()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.begun = true
	e.beginSeason(term, false, time.Now())
	if _, led := e.liveLeader(); eager && !led {
		e.startCampaign(term, false)
	}
}

// Campaigning reports whether the instance is polling the voters, or asking for their votes.
func (e *Endpoint) Campaigning() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.campaign != nil && e.campaign.polling || e.host.Role() == raft.Candidate && !e.host.KnowsLeader()
}

// startCampaign does nothing while one is under way. The caller holds e.mu.
func (e *Endpoint) startCampaign(term types.Term, inTurn bool) {
	if e.campaign != nil {
		return
	}
	var wait time.Duration
	if inTurn {
		wait = e.turn()
	}
	ctx, cancel := context.WithCancel(e.ctx)
	c := &campaign{term: term, cancel: cancel}
	e.campaign = c
	e.mesh.running.Go(func() {
		defer cancel()
		e.forgetLostLeader(ctx)
		if notify.Sleep(ctx, wait) && e.poll(ctx, c) {
			e.contest(ctx, c)
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		e.campaign = nil
		if _, led := e.liveLeader(); !led {
			// Meanwhile it agrees to others whom it would go before, as it may never win.
			rest := e.mesh.electionTimeout/2 + rand.N(e.mesh.electionTimeout/2)
			e.restUntil = later(e.restUntil, time.Now().Add(rest))
		}
	})
}

// turn returns how long the instance lets others go first. Voters go in their order, which spreads
// a lost node's partitions over the others, and those who would rather not lead go last. Even the
// first gives the others a moment to notice the loss. The caller holds e.mu.
func (e *Endpoint) turn() time.Duration {
	voters, _ := e.host.Members()
	before := 0
	for _, m := range voters[:max(0, slices.Index(voters, e.self))] {
		if m != e.leader.Member {
			before++
		}
	}
	if e.host.Reluctant() {
		before += len(voters)
	}
	return e.mesh.stagger()/5 + time.Duration(before)*e.mesh.stagger()
}

// forgetLostLeader keeps Raft from naming a leader that is no longer heard, and from refusing a
// poll for its sake. Raft may have missed the last leader's heartbeat, and still name the one before.
func (e *Endpoint) forgetLostLeader(ctx context.Context) {
	e.mu.Lock()
	last := e.leader.term
	_, led := e.liveLeader()
	e.mu.Unlock()
	if !led && last > 0 && last >= e.host.Term() && e.host.KnowsLeader() {
		e.deliver(ctx, leaderless(last)) // another led in that term, so this cannot depose the instance
	}
}

// poll reports whether a majority would vote for the instance.
func (e *Endpoint) poll(ctx context.Context, c *campaign) bool {
	voters, _ := e.host.Members()
	if !slices.Contains(voters, e.self) {
		return false
	}
	e.mu.Lock()
	c.polling = true
	question := ballot{term: uint64(c.term) + 1, lastIndex: uint64(e.end.Index), lastTerm: uint64(e.end.Term)}
	e.mu.Unlock()

	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithTimeout(ctx, 2*e.mesh.electionTimeout)
	defer cancel()
	answers := make(chan verdict, len(voters))
	for _, voter := range voters {
		if voter != e.self {
			asking.Go(func() { answers <- e.woo(ctx, voter, question) })
		}
	}
	for needed := len(voters) / 2; needed > 0; needed-- {
		v := <-answers
		theirs := types.Term(v.term)
		if theirs > e.host.Term() { // not of a term that the instance has since been nominated in
			e.deliver(ctx, leaderless(theirs))
		}
		if !v.accepted || theirs > c.term { // an election may be under way, and gets its time
			return false
		}
	}
	return true
}

// contest has the instance stand in its turn, if it then still has a reason to, and waits for the outcome.
func (e *Endpoint) contest(ctx context.Context, c *campaign) {
	if e.mesh.elections.Acquire(ctx, 1) != nil {
		return
	}
	defer e.mesh.elections.Release(1)
	e.mu.Lock()
	_, led := e.liveLeader()
	e.mu.Unlock()
	if term, leading := e.leading(); led || leading || term != c.term {
		return
	}
	// The campaign's own context ends with the term that it began in.
	ctx, cancel := context.WithTimeout(e.ctx, 2*e.mesh.patience())
	defer cancel()
	if e.stand(ctx).accepted {
		_ = e.changed.Await(ctx, e.host.KnowsLeader) // or it is tried again
	}
}

// woo asks a voter until it agrees, turns out to be in a later term, or ctx ends. One that refuses
// may be about to notice that the leader is lost.
func (e *Endpoint) woo(ctx context.Context, voter types.Member, question ballot) verdict {
	for pause := minAskPause; ; pause = e.mesh.nextAskPause(pause) {
		v, err := e.ask(ctx, voter, kindPreVote, question)
		if err == nil && (v.accepted || v.term >= question.term) {
			return v
		}
		if !notify.Sleep(ctx, pause) {
			return verdict{}
		}
	}
}

// answerPoll lets Raft judge the candidate's log, unless a leader is still heard.
//
// Two who poll at once would both win, and split the votes. So a voter that agrees gives up its own
// campaign, and of two with equal logs the earlier voter does not agree.
func (e *Endpoint) answerPoll(ctx context.Context, candidate types.Member, req *raft.RequestPreVoteRequest) verdict {
	e.mu.Lock()
	leader, led := e.liveLeader()
	e.mu.Unlock()
	if led && leader != candidate {
		return verdict{instance: e.instance, term: uint64(e.host.Term())}
	}
	e.forgetLostLeader(ctx)
	v := e.deliver(ctx, req)
	v.term = uint64(e.host.Term()) // Raft would echo the candidate's
	if !v.accepted {
		return v
	}
	voters, _ := e.host.Members()
	e.mu.Lock()
	defer e.mu.Unlock()
	if c := e.campaign; c != nil {
		equal := e.end == types.Position{Index: types.Index(req.LastLogIndex), Term: types.Term(req.LastLogTerm)}
		if c.polling && uint64(c.term) == v.term && equal && slices.Index(voters, e.self) < slices.Index(voters, candidate) {
			v.accepted = false
			return v
		}
		c.cancel()
	}
	e.restUntil = later(e.restUntil, time.Now().Add(e.mesh.electionTimeout/2))
	return v
}

// stand has Raft ask for votes in a new term.
//
// With no timer to end it, a candidacy that was lost lasts until the term rises. Raft meanwhile
// follows the winner like any follower, but would not stand again.
func (e *Endpoint) stand(ctx context.Context) verdict {
	if term := e.host.Term(); e.host.Role() == raft.Candidate {
		e.deliver(ctx, leaderless(term+1))
	}
	return e.deliver(ctx, &raft.TimeoutNowRequest{RPCHeader: rpcHeader(e.self)})
}
