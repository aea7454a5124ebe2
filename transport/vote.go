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

// RequestVote implements raft.Transport.
func (e *Endpoint) RequestVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	v, err := e.canvass(id, kindVote, ballot{req.Term, req.LastLogIndex, req.LastLogTerm, req.LeadershipTransfer})
	resp.Term, resp.Granted = v.term, v.accepted
	return err
}

// RequestPreVote implements raft.WithPreVote. Without it Raft would silently skip the pre-vote, and
// a node that returns from a partition would depose every leader.
func (e *Endpoint) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	v, err := e.canvass(id, kindPreVote, ballot{term: req.Term, lastIndex: req.LastLogIndex, lastTerm: req.LastLogTerm})
	resp.Term, resp.Granted = v.term, v.accepted
	return err
}

// canvass asks until the voter answers or the election is over. Raft asks only once, and the
// replicas of a new partition or a restarted cluster come up moments apart.
func (e *Endpoint) canvass(id raft.ServerID, kind frameKind, b ballot) (verdict, error) {
	to, err := e.resolve(id)
	if err != nil {
		return verdict{}, err
	}
	ctx, cancel := context.WithTimeout(e.ctx, 2*e.mesh.electionTimeout)
	defer cancel()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, maxRedialPause) {
		v, err := to.ask(ctx, laneControl, kind, b.encode(to.route))
		if err == nil || !notify.Sleep(ctx, pause) || uint64(e.host.Term()) > b.term {
			return v, err
		}
	}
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
	return decodeVerdict(reply)
}
