package transport

import (
	"errors"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

func TestAnAppendFromBelowTheFloorWaitsUntilTheFollowerHasReachedIt(t *testing.T) {
	p := newPair(t)
	p.leader.floor.Store(50)
	req := appendOf(10, 60, 1, 1)
	done := p.send(member(2), req)
	for {
		select {
		case rpc := <-p.follower.Consumer():
			if !isHeartbeat(rpc.Command.(*raft.AppendEntriesRequest)) {
				t.Fatal("entries from below the floor were sent")
			}
			if p.follower.summoned.Load() == 2 {
				p.follower.floor.Store(50)
			}
			rpc.Respond(&raft.AppendEntriesResponse{Term: 5, Success: true}, nil)
		case r := <-done:
			if r.err != nil || !r.Success || p.follower.summoned.Load() != 3 || req.Entries[len(req.Entries)-1].Index != 50 {
				t.Fatalf("the append gave %+v after %d summons, and ends with %+v", r, p.follower.summoned.Load(), req.Entries)
			}
			return
		}
	}
}

func TestASummonsOfADeposedLeaderIsRefused(t *testing.T) {
	p := newPair(t)
	p.leader.floor.Store(50)
	done := p.send(member(2), appendOf(10, 60, 1))
	rpc := <-p.follower.Consumer()
	rpc.Respond(&raft.AppendEntriesResponse{Term: 6}, nil)
	if r := <-done; r.err != nil || r.Success || r.Term != 6 || p.follower.summoned.Load() != 0 {
		t.Fatalf("the append gave %+v after %d summons", r, p.follower.summoned.Load())
	}
}

func TestAnAppendSkipsWhatTheFollowerHasArchived(t *testing.T) {
	for _, c := range []struct {
		floor, previous, previousTerm uint64
		entries                       []uint64
	}{
		{10, 10, 4, []uint64{11, 12, 13}},
		{12, 12, 5, []uint64{13}},
		{13, 13, 5, nil},
		{20, 20, 2, nil},
	} {
		p := newPair(t)
		p.follower.floor.Store(c.floor)
		got := p.exchange(appendOf(10, 30, 1, 1, 1), 30)
		var entries []uint64
		for _, e := range got.Entries {
			entries = append(entries, e.Index)
		}
		if got.PrevLogEntry != c.previous || got.PrevLogTerm != c.previousTerm || !slices.Equal(entries, c.entries) || got.LeaderCommitIndex != 13 {
			t.Errorf("with floor %d, Raft got %+v", c.floor, got)
		}
	}
}

func TestALeaderWhoseDiskStallsSendsNoHeartbeat(t *testing.T) {
	p := newPair(t)
	p.leader.stalled.Store(true)
	if r := <-p.send(member(2), &raft.AppendEntriesRequest{Term: 5}); !errors.Is(r.err, errStalled) {
		t.Fatalf("the heartbeat gave %+v", r)
	}
}
