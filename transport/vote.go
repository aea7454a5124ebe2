package transport

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/notify"
	"highwater/internal/types"
)

// A question that was refused or lost is asked again after a pause, which grows quickly: thousands
// of groups may be asking.
const minAskPause = 8 * time.Millisecond

func (m *Mesh) nextAskPause(last time.Duration) time.Duration {
	return min(4*last, m.electionTimeout/2, 500*time.Millisecond)
}

// RequestVote implements raft.Transport. It asks until the voter answers or the election is over:
// Raft asks only once, and the replicas of a new partition or a restarted cluster come up moments apart.
func (e *Endpoint) RequestVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	voter, err := types.ParseMember(string(id))
	if err != nil {
		return err
	}
	// A voter saves its vote first. Giving up before the longest season ends would leave voters
	// with slow disks unable to elect anybody, however long the candidates wait between terms.
	ctx, cancel := context.WithTimeout(e.ctx, longestSeason*e.mesh.patience())
	defer cancel()
	for pause := minAskPause; ; pause = e.mesh.nextAskPause(pause) {
		v, err := e.ask(ctx, voter, kindVote, ballot{req.Term, req.LastLogIndex, req.LastLogTerm, req.LeadershipTransfer})
		if err == nil || !notify.Sleep(ctx, pause) || uint64(e.host.Term()) > req.Term || e.host.KnowsLeader() {
			resp.Term, resp.Granted = v.term, v.accepted
			return err
		}
	}
}

// ask puts a question to a voter, once there is a connection to its node. Thousands of groups may be
// asking a node that is down, so they wait for its return rather than try again and again.
func (e *Endpoint) ask(ctx context.Context, voter types.Member, kind frameKind, b ballot) (verdict, error) {
	var to target
	err := e.mesh.Await(ctx, func() bool {
		var unknown error
		to, unknown = e.target(voter)
		return unknown == nil && to.peer.links[laneControl].connected()
	})
	if err != nil {
		return verdict{}, err
	}
	if kind == kindPreVote {
		if err := to.peer.polls.Acquire(ctx, 1); err != nil {
			return verdict{}, err
		}
		defer to.peer.polls.Release(1)
	}
	return to.ask(ctx, laneControl, kind, b.encode(to.route))
}

// TimeoutNow implements raft.Transport.
func (e *Endpoint) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, _ *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	to, err := types.ParseMember(string(id))
	if err != nil {
		return err
	}
	return e.Nominate(e.ctx, e.host.Term(), to)
}

// Nominate tells a follower, on behalf of the leader of a term, to stand for election at once.
func (e *Endpoint) Nominate(ctx context.Context, term types.Term, successor types.Member) error {
	to, err := e.target(successor)
	if err = cmp.Or(err, e.ctx.Err()); err != nil {
		return err
	}
	v, err := to.ask(ctx, laneControl, kindTimeoutNow, ballot{term: uint64(term)}.encode(to.route))
	if err == nil && !v.accepted {
		return errors.New("the replica declines to lead")
	}
	return err
}

// ask sends one Raft message. Its answer may wait for the peer's disk, hence the long timeout;
// heartbeats notice a dead peer much sooner, and end the wait.
func (t target) ask(ctx context.Context, l lane, kind frameKind, body ...[]byte) (verdict, error) {
	reply, err := t.peer.links[l].request(ctx, 5*t.peer.mesh.sessionTimeout, kind, body...)
	if err != nil {
		return verdict{}, err
	}
	t.peer.mesh.extend(t.peer.roll.Load())
	return decodeVerdict(reply)
}
