package transport

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/notify"
	"highwater/internal/types"
)

// summons orders a follower to reach its leader's floor, which it does by copying, outside Raft.
type summons struct {
	term  types.Term
	floor types.Position
}

// belowFloor reports whether an append starts in the archive. Raft has then filled it with made-up entries.
func (e *Endpoint) belowFloor(req *raft.AppendEntriesRequest) bool {
	return types.Index(req.PrevLogEntry) < e.host.Floor().Index
}

// summon takes the place of an append that starts below the floor. It returns once the follower
// has reached the floor, and makes the append read as if it had ended there.
func (e *Endpoint) summon(to target, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	const pause = 20 * time.Millisecond
	for term := types.Term(req.Term); e.host.Replicates(term, to.Member) && !e.host.Stalled(); {
		floor := e.host.Floor()
		order := ballot{term: req.Term, lastIndex: uint64(floor.Index), lastTerm: uint64(floor.Term)}
		v, err := to.ask(e.ctx, laneControl, kindReach, order.encode(to.route))
		switch {
		case err == nil && (v.accepted || v.term > req.Term):
			req.Entries = []*raft.Log{{Index: order.lastIndex, Term: order.lastTerm}}
			*resp = raft.AppendEntriesResponse{Term: v.term, Success: v.accepted}
			return nil
		case err != nil && (!isAway(err) || !e.awaitReturn(to, term)):
			return err
		case !notify.Sleep(e.ctx, pause):
			return e.ctx.Err()
		}
	}
	return errDeposed
}

// obey answers a summons. Raft sees it as a heartbeat first, and so saves its term or refuses it.
func (e *Endpoint) obey(ctx context.Context, leader types.Member, s summons) verdict {
	v := e.deliver(ctx, &raft.AppendEntriesRequest{RPCHeader: rpcHeader(leader), Term: uint64(s.term)})
	v.accepted = v.accepted && e.host.Reach(leader, s.floor)
	return v
}

// skipArchived makes an append that starts in the follower's archive start at its floor. Those
// entries are committed, so any leader that Raft accepts has the same ones.
func skipArchived(req *raft.AppendEntriesRequest, floor types.Position) {
	index := uint64(floor.Index)
	switch {
	case req.PrevLogEntry >= index:
		return
	case lastProven(req) < index:
		req.PrevLogTerm, req.Entries = uint64(floor.Term), nil
	default:
		archived := index - req.PrevLogEntry
		req.PrevLogTerm, req.Entries = req.Entries[archived-1].Term, req.Entries[archived:]
	}
	req.PrevLogEntry = index
}
