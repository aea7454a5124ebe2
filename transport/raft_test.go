package transport

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/notify"
	"highwater/internal/types"
)

func TestAnAppendArrivesWhole(t *testing.T) {
	p := newPair(t)
	want := appendOf(10, 9, 1, 70_000, 3)
	got := p.exchange(want, 10)
	want.RPCHeader = rpcHeader(member(1))
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %.20v, want %.20v", got, want)
	}
}

func TestAnAppendIsBoundedInBytesAndItsCommitIndexIsProven(t *testing.T) {
	p := newPair(t)
	req := appendOf(10, 100, maxAppendBytes/2, maxAppendBytes/2, 1, 1)
	got := p.exchange(req, 99) // the follower has a long tail of its own
	if len(got.Entries) != 2 || len(req.Entries) != 2 {
		t.Fatalf("%d entries arrived, and Raft counts %d; want 2 and 2", len(got.Entries), len(req.Entries))
	}
	if got.LeaderCommitIndex != 12 {
		t.Fatalf("the follower may commit to %d, want 12", got.LeaderCommitIndex)
	}
	if progress := p.leader.Progress(5, member(2)); progress.Match != 12 || !progress.CaughtUp.IsZero() {
		t.Fatalf("progress is %+v, want a match of 12 and not caught up", progress)
	}
	if got := p.exchange(appendOf(12, 13, maxAppendBytes+1, 1), 99); len(got.Entries) != 1 {
		t.Fatalf("%d entries arrived, want the large one alone", len(got.Entries))
	}
	if p.leader.Progress(5, member(2)).CaughtUp.IsZero() || p.leader.Progress(6, member(2)) != (Progress{}) {
		t.Fatal("the follower should have caught up in term 5, and in no other")
	}
}

func TestAFollowerUnderSteadyLoadStaysCaughtUp(t *testing.T) {
	p := newPair(t)
	p.exchange(appendOf(10, 12, 1), 10)
	before := time.Now()
	p.exchange(appendOf(11, 13, 1), 11)
	p.exchange(appendOf(12, 14, 1), 12) // always one behind the commit index
	if caughtUp := p.leader.Progress(5, member(2)).CaughtUp; caughtUp.Before(before) {
		t.Fatalf("it last caught up at %v, before %v", caughtUp, before)
	}
}

func TestWhichEmptyAppendsAreAnsweredLocally(t *testing.T) {
	p := newPair(t)
	p.exchange(appendOf(10, 10, 1), 10)
	if !p.leader.park(member(2), appendOf(11, 10)) {
		t.Error("an append that says nothing new is sent")
	}
	if p.leader.park(member(2), appendOf(11, 11)) {
		t.Error("a new commit index is not sent")
	}
	p.follower = newFakeRaft(t, p.follower.mesh, testGroup)
	must(t, p.leader.Confirm(testContext(t), 5, []types.Member{member(2)}))
	if p.leader.park(member(2), appendOf(11, 10)) {
		t.Error("a follower that has restarted is not told the commit index again")
	}
}

// awaitWaiting returns once the leader's append has found the follower away.
func (p *pair) awaitWaiting() {
	for ctx := testContext(p.t); p.leader.replicates.Load() == 0; {
		if !notify.Sleep(ctx, time.Millisecond) {
			p.t.Fatal("the append is not waiting")
		}
	}
}

func TestAnAppendWaitsForAFollowerToReturn(t *testing.T) {
	p := newPair(t)
	p.leader.leads.Store(true)
	p.follower.Cut(nil)
	done := p.send(member(2), appendOf(10, 10, 1))
	p.awaitWaiting()
	rpc := newFakeRaft(t, p.follower.mesh, testGroup).receive(t)
	rpc.Respond(&raft.AppendEntriesResponse{Term: 5, Success: true}, nil)
	if r := <-done; r.err != nil || !r.Success {
		t.Fatalf("Raft sees %+v, and would back off", r)
	}
}

func TestNothingReachesAnotherDataDirectory(t *testing.T) {
	p := newPair(t)
	lost := types.Member{Node: 2, Incarnation: 999}
	done := p.send(lost, appendOf(10, 10, 1))
	p.awaitWaiting()
	p.leader.deposed.Store(true)
	p.leader.Changed()
	if r := <-done; !errors.Is(r.err, errNoReplica) {
		t.Errorf("the append gave %+v", r)
	}
	p.leader.currentTerm.Store(7) // so that it asks only once
	var vote raft.RequestVoteResponse
	if err := p.leader.RequestVote(raft.ServerID(lost.String()), "", &raft.RequestVoteRequest{Term: 6}, &vote); !errors.Is(err, errNoReplica) {
		t.Errorf("the vote gave %+v, %v", vote, err)
	}
	if len(p.follower.inbox) > 0 {
		t.Errorf("the new directory got %+v", <-p.follower.inbox)
	}
}

func TestAnAnswerGivenAfterACutNeverLeaves(t *testing.T) {
	p := newPair(t)
	p.leader.currentTerm.Store(7)
	for range 50 { // the answer and the cut race in a select
		voter := newFakeRaft(t, p.follower.mesh, testGroup)
		var vote raft.RequestVoteResponse
		var asking sync.WaitGroup
		asking.Go(func() {
			_ = p.leader.RequestVote(raft.ServerID(member(2).String()), "", &raft.RequestVoteRequest{Term: 6}, &vote)
		})
		rpc := voter.receive(t)
		voter.Cut(nil)
		rpc.Respond(&raft.RequestVoteResponse{Term: 6, Granted: true}, nil)
		if asking.Wait(); vote.Granted {
			t.Fatal("a vote that was never saved reached the candidate")
		}
	}
}

func TestConfirmNeedsAMajorityInTheTerm(t *testing.T) {
	p := newPair(t)
	voters := []types.Member{member(1), member(2), member(3)} // the third is unknown
	must(t, p.leader.Confirm(testContext(t), 5, voters))
	for name, r := range map[string]*fakeRaft{"the follower": p.follower, "the leader": p.leader} {
		r.currentTerm.Store(6)
		if err := p.leader.Confirm(testContext(t), 5, voters); !errors.Is(err, errUnconfirmed) {
			t.Errorf("with %s in a later term: %v", name, err)
		}
		r.currentTerm.Store(5)
	}
}

func TestADeposedLeaderCannotStartAnElection(t *testing.T) {
	p := newPair(t)
	if err := p.leader.Nominate(testContext(t), 4, member(2)); err == nil || len(p.follower.inbox) > 0 {
		t.Fatalf("the nomination was passed on, with error %v", err)
	}
}

func TestARefusedFollowerIsProbedWithoutEntries(t *testing.T) {
	p := newPair(t)
	done := p.send(member(2), appendOf(10, 20, 1000))
	rpc := p.follower.receive(t)
	rpc.Respond(&raft.AppendEntriesResponse{Term: 5, LastLog: 50, NoRetryBackoff: true}, nil)
	must(t, (<-done).err)

	probe := appendOf(9, 20, 1000, 1000)
	if got := p.exchange(probe, 50); len(got.Entries) != 0 || len(probe.Entries) != 0 || got.LeaderCommitIndex != 9 {
		t.Fatalf("the probe arrived with %d entries and commit index %d", len(got.Entries), got.LeaderCommitIndex)
	}
	if got := p.exchange(appendOf(9, 20, 1000, 1000), 50); len(got.Entries) != 2 {
		t.Fatalf("after the probe was accepted, %d entries arrived", len(got.Entries))
	}
}

func TestADeposedLeaderSendsNoEntries(t *testing.T) {
	p := newPair(t)
	p.leader.currentTerm.Store(6)
	if r := <-p.send(member(2), appendOf(10, 10, 1)); !errors.Is(r.err, errDeposed) {
		t.Fatalf("the append gave %+v", r)
	}
}

func TestNobodyHasCaughtUpWhileTheCommitIndexIsUnknown(t *testing.T) {
	p := newPair(t)
	p.exchange(appendOf(10, 0, 1), 10)
	p.leader.park(member(2), appendOf(11, 0))
	if progress := p.leader.Progress(5, member(2)); !progress.CaughtUp.IsZero() {
		t.Fatalf("progress is %+v", progress)
	}
}

func TestConfirmingWithAPeerDownWakesNoOtherGroup(t *testing.T) {
	m := newMesh(t, 1, "c")
	down := newPeer(m, 2, "") // nothing dials it, or sends its batches
	if _, err := down.beat(testContext(t), beat{}, true); !errors.Is(err, ErrUnreachable) || len(down.beats.urgent) > 0 {
		t.Fatalf("got %v, and %d batches were hurried", err, len(down.beats.urgent))
	}
}

func TestABeatThatIsNoLongerWantedDoesNotLeave(t *testing.T) {
	var q beatQueue
	stopped, stop := context.WithCancel(t.Context())
	live := beat{route{group: 2}, 5}
	q.add(stopped, beat{route{group: 1}, 5})
	q.add(t.Context(), live)
	stop()
	if got := q.take().beats; !slices.Equal(got, []beat{{}, live}) {
		t.Fatalf("the batch holds %+v", got)
	}
}

func TestARollOfIdleGroupsIsRepeatedWithoutThem(t *testing.T) {
	const groups = 2000
	a, b := newMesh(t, 1, "c"), newMesh(t, 2, "c")
	var leaders, followers []*fakeRaft
	for group := range types.RaftGroup(groups) {
		leader := newFakeRaft(t, a, group)
		leader.leads.Store(true)
		leaders, followers = append(leaders, leader), append(followers, newFakeRaft(t, b, group)) // none reads its inbox, as if busy
	}
	connect(t, a, b)
	// heard returns when a group's two ends last heard of each other, and when the follower last got a beat.
	heard := func(group int) (both, beat time.Time) {
		l, f := leaders[group], followers[group]
		l.mu.Lock()
		defer l.mu.Unlock()
		f.mu.Lock()
		defer f.mu.Unlock()
		if record := l.followers[member(2)]; record != nil {
			both = slices.MinFunc([]time.Time{record.lastAnswer(), f.leader.roll.latest(f.leader.heard)}, time.Time.Compare)
		}
		return both, f.leader.heard
	}
	await := func(what string, holds func() bool) {
		for ctx := testContext(t); !holds(); {
			if !notify.Sleep(ctx, time.Millisecond) {
				t.Fatal("gave up waiting for", what)
			}
		}
	}
	for group, f := range followers {
		await("a repeat", func() bool { both, beat := heard(group); return both.After(beat) })
		if len(f.inbox) != 1 {
			t.Fatalf("group %d was not told of its leader", group)
		}
	}

	leaders[0].Cut(nil)
	followers[1].Cut(nil)
	for range 2 { // a roll may have been on its way
		since := time.Now()
		await("the others to be heard", func() bool { both, _ := heard(2); return both.After(since) })
	}
	live, _ := heard(2)
	for group := range 2 {
		if both, _ := heard(group); !both.Before(live) {
			t.Errorf("the roll still vouches for group %d", group)
		}
	}
}

func TestOtherMessagesStandInForALateRollOnlyForAWhile(t *testing.T) {
	p := newPair(t)
	m := p.follower.mesh
	for age, extended := range map[time.Duration]bool{patience: true, 4 * patience: false} {
		late := newRoll(1, 0, 1)
		late.called = late.called.Add(-age)
		m.rolls.Store(types.NodeID(9), late) // a node that calls no other
		_, err := m.serveRaft(testContext(t), 9, kindVote, ballot{}.encode(route{}))
		must(t, err)
		if got := late.latest(time.Time{}).After(late.called); got != extended {
			t.Errorf("a roll called %v ago was extended: %v", age, got)
		}
	}
}

func TestAVoterForgetsALeaderWhoseSuccessorItsRaftNeverHeardOf(t *testing.T) {
	p := newPair(t)
	voter := p.follower
	voter.knowsLeader.Store(true) // that of term 5
	voter.mu.Lock()
	voter.leader = leadership{Member: member(3), term: 6, heard: time.Now().Add(-10 * patience)}
	voter.mu.Unlock()
	answer := make(chan verdict, 1)
	go func() { answer <- voter.answerPoll(testContext(t), member(1), &raft.RequestPreVoteRequest{Term: 7}) }()

	rpc := <-voter.Consumer()
	if !reflect.DeepEqual(rpc.Command, leaderless(6)) {
		t.Fatalf("Raft first gets %+v", rpc.Command)
	}
	rpc.Respond(&raft.AppendEntriesResponse{Term: 6, Success: true}, nil)
	rpc = voter.receive(t)
	rpc.Respond(&raft.RequestPreVoteResponse{Term: 7, Granted: true}, nil)
	if v := <-answer; !v.accepted {
		t.Fatalf("the poll gave %+v", v)
	}
}
