package raftgroup

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/notify"
	"highwater/internal/types"
)

// brisk is an election timeout for tests that wait for it. A busy machine may then move the leader
// at any time, so they do not depend on who leads.
const brisk = 300 * time.Millisecond

func TestAParkedGroupTakesWrites(t *testing.T) {
	w := newNetwork(t, 3, time.Hour)
	for range 3 {
		w.parked()
		awaitWrite(t, w.nodes)
	}
}

func TestAParkedGroupFailsOver(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(w *network, leader *testNode){
		"its node dies":      (*network).kill,
		"its node is paused": func(w *network, leader *testNode) { w.isolate(leader, true) },
		"what it sends is lost": func(w *network, leader *testNode) {
			for _, n := range w.others(leader) {
				w.way(leader, n).block(true, false)
				w.way(n, leader).block(false, true)
			}
		},
		"what it is sent is lost": func(w *network, leader *testNode) {
			for _, n := range w.others(leader) {
				w.way(leader, n).block(false, true)
				w.way(n, leader).block(true, false)
			}
		},
		"only the connections that it dials hang": func(w *network, leader *testNode) {
			for _, n := range w.others(leader) {
				w.way(leader, n).block(true, true)
			}
		},
		"the replica stops": func(_ *network, leader *testNode) { leader.Stop() },
		"the replica fails": func(_ *network, leader *testNode) { leader.Fail(errors.New("a fault")) },
		"the replica stalls": func(_ *network, leader *testNode) {
			leader.stalls.Add(1)
			leader.endpoint.Changed()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newNetwork(t, 3, brisk)
			leader, term := w.parked()
			fault(w, leader)
			eventually(t, "the leader to give up", func() bool { return !leader.Leads(term) })
			awaitWrite(t, w.others(leader))
		})
	}
}

func TestAParkedGroupOutlivesALeaderThatRestartsAtOnce(t *testing.T) {
	w := newNetwork(t, 3, brisk)
	leader, _ := w.parked()
	leader.Stop()
	leader.start(false)
	awaitWrite(t, w.nodes)
}

func TestALeaderThatRestartsMayLeadAgainWithoutWaiting(t *testing.T) {
	w := newNetwork(t, 3, time.Hour)
	leader, _ := w.parked()
	leader.Stop()
	leader.start(true)
	awaitWrite(t, w.nodes)
}

func TestAnIsolatedLeaderStepsDownAndLaterFollows(t *testing.T) {
	w := newNetwork(t, 3, brisk)
	old, term := w.parked()
	w.isolate(old, true)
	eventually(t, "it to know of no leader", func() bool { return !old.Leads(term) && old.Leader() == types.NoNode })
	awaitWrite(t, w.others(old))
	w.isolate(old, false)
	awaitWrite(t, w.nodes)
}

func TestALeaderThatIsAloneStepsDown(t *testing.T) {
	w := newNetwork(t, 3, brisk)
	leader, _ := w.parked()
	for _, n := range w.others(leader) {
		w.kill(n)
	}
	eventually(t, "it to campaign", leader.Campaigning)
	if _, leading := leader.Leading(); leading || leader.Leader() != types.NoNode {
		t.Fatal("it still claims the lead")
	}
}

func TestAParkedLeaderHearsOfALaterTerm(t *testing.T) {
	w := newNetwork(t, 3, time.Hour)
	leader, term := w.parked()
	follower := w.others(leader)[0]
	follower.Stop()
	must(t, follower.config.Ballots.save(1, ballot{term: uint64(term) + 1}))
	follower.start(false)
	eventually(t, "it to step down", func() bool { return !leader.Leads(term) })
}

func TestADeadNodeIsReplacedWithoutATimeoutOrASplitVote(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"of three": 3, "of five": 5} {
		t.Run(name, func(t *testing.T) {
			w := newNetwork(t, size, 100*time.Second) // longer than the test waits
			leader, term := w.parked()
			w.kill(leader)
			awaitWrite(t, w.others(leader))
			if _, now := leaderOf(w.nodes); now != term+1 {
				t.Fatalf("the election took the group from term %d to %d", term, now)
			}
		})
	}
}

func TestTheLongerLogIsElectedThoughItsTurnIsLater(t *testing.T) {
	w := newNetwork(t, 3, 70*time.Second)
	leader, _ := w.parked()
	behind, ahead := w.nodes[1], w.nodes[2]
	w.way(leader, behind).block(true, true)
	awaitWrite(t, []*testNode{leader, ahead})
	behind.Stop() // so that what was held back reaches nobody
	w.kill(leader)
	behind.start(true)
	ahead.awaitLeading()
}

func TestTwoWhoCampaignAtOnceDoNotSplitTheVote(t *testing.T) {
	t.Parallel()
	for range 10 {
		nodes := newNodes(t, 3)[:2]
		for _, n := range nodes {
			n.start(true)
		}
		awaitWrite(t, nodes)
		if _, term := leaderOf(nodes); term != 2 {
			t.Fatalf("the first leader is that of term %d", term)
		}
	}
}

// loseTouch leaves a follower polling the voters, deaf to its leader.
func (w *network) loseTouch(leader, lost *testNode) {
	w.way(leader, lost).block(true, true)
	eventually(w.t, "it to campaign", func() bool {
		lost.Stop()
		lost.start(true)
		time.Sleep(100 * time.Millisecond) // for its questions to be answered
		return lost.Campaigning()
	})
}

func TestALateAnswerToItsOwnPollDoesNotDeposeALeader(t *testing.T) {
	w := newNetwork(t, 3, time.Hour)
	old, term := w.parked()
	next := w.nodes[1]
	w.loseTouch(old, next)
	must(t, w.nodes[2].endpoint.Nominate(t.Context(), term, next.Self()))
	eventually(t, "it to win", func() bool { return w.nodes[2].Leader() == 2 && !next.Campaigning() })
	if leader, now := w.parked(); leader != next || now != term+1 {
		t.Fatalf("node %d leads in term %d", leader.Self().Node, now)
	}
}

func TestAReplicaThatLostTouchDeposesNobody(t *testing.T) {
	w := newNetwork(t, 3, time.Hour)
	leader, term := w.parked()
	lost := w.nodes[1]
	w.loseTouch(leader, lost)
	awaitWrite(t, w.others(lost))
	if !leader.Leads(term) || lost.Term() != term {
		t.Fatalf("the leader of term %d was disturbed", term)
	}
}

func TestAFollowerOfAParkedGroupIsNoticedWhenItGoesAndReturns(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(w *network, n *testNode) (mend func()){
		"it restarts": func(_ *network, n *testNode) func() {
			n.Stop()
			n.applied.Store(0)
			return func() { n.start(false) }
		},
		"it is cut off": func(w *network, n *testNode) func() {
			w.isolate(n, true)
			return func() { w.isolate(n, false) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newNetwork(t, 3, time.Hour)
			awaitWrite(t, w.nodes)
			leader, term := w.parked()
			follower, other := w.nodes[1], w.nodes[2]
			inSync := func(want ...types.NodeID) func() bool {
				return func() bool { return slices.Equal(leader.InSync(term, time.Second), want) }
			}
			mend := fault(w, follower)
			eventually(t, "it alone to leave the in-sync set", inSync(1, 3))
			eventually(t, "the other alone to be good", func() bool { return !leader.Good(term, follower.Self()) && leader.Good(term, other.Self()) })
			must(t, leader.Confirm(t.Context(), term))
			mend()
			eventually(t, "it to be in sync", inSync(1, 2, 3))
			eventually(t, "it to know the commit index", func() bool { return follower.applied.Load() == 1 })
		})
	}
}

func TestAParkedGroupStaysInSyncAndHandsOver(t *testing.T) {
	w := newNetwork(t, 3, time.Hour)
	leader, term := w.parked()
	parked := time.Now()
	eventually(t, "both followers to count as caught up since", func() bool {
		return len(leader.InSync(term, time.Since(parked)/2)) == 3
	})
	if replicated := leader.Replicated(time.Hour); uint64(replicated) != leader.raft.LastIndex() {
		t.Fatalf("the followers have the log up to %d of %d", replicated, leader.raft.LastIndex())
	}
	eventually(t, "two successors", func() bool { return len(leader.Successors(term)) == 2 })
	must(t, leader.HandOver(t.Context(), term, w.nodes[2].Self()))
	w.nodes[2].awaitLeading()
	awaitWrite(t, w.nodes)
}

// With its election timer off, Raft stays a candidate after it has lost.
func TestACandidateThatLostFollowsAndCanStandAgain(t *testing.T) {
	w := newNetwork(t, 3, time.Hour)
	old, term := w.parked()
	loser, winner := w.nodes[1], w.nodes[2]
	w.way(loser, old).block(true, true)
	w.way(loser, winner).block(true, true)
	w.way(old, loser).block(false, true) // so that the leader does not hear of the new term
	go func() { _ = old.endpoint.Nominate(t.Context(), term, loser.Self()) }()
	eventually(t, "the loser to stand", func() bool { return loser.Term() == term+1 })
	must(t, old.endpoint.Nominate(t.Context(), term, winner.Self()))
	if won := winner.awaitLeading(); won != term+1 {
		t.Fatalf("it won term %d", won)
	}
	w.isolate(loser, false)
	awaitWrite(t, w.nodes)
	if loser.raft.State() != raft.Candidate || loser.Campaigning() || loser.Leader() != 3 {
		t.Fatalf("the loser is a %v, and follows node %d", loser.raft.State(), loser.Leader())
	}
	must(t, winner.HandOver(t.Context(), term+1, loser.Self()))
	loser.awaitLeading()
	awaitWrite(t, w.nodes)
}

func TestTheRosterFollowsAChangeThatIsStoredAndCutOffAgain(t *testing.T) {
	w := newNetwork(t, 3, time.Hour)
	old, term := w.parked()
	stranger := types.Member{Node: 9, Incarnation: 1}
	w.isolate(old, true)
	for _, n := range w.others(old) {
		n.Stop()
	}
	old.raft.AddNonvoter(serverID(stranger), serverAddress(stranger), 0, 0)
	eventually(t, "the learner", func() bool { return old.Roster().Has(stranger) })
	old.Stop()
	for _, n := range w.others(old) {
		n.start(true)
	}
	awaitWrite(t, w.others(old))
	old.start(false)
	if !old.Roster().Has(stranger) {
		t.Fatalf("the change of term %d was lost in the restart", term)
	}
	w.isolate(old, false)
	eventually(t, "the learner to go", func() bool { return !old.Roster().Has(stranger) })
}

func TestANodeThatReturnsWithAnotherDirectoryIsNotInSync(t *testing.T) {
	w := newNetwork(t, 3, time.Hour)
	leader, term := w.parked()
	wiped := w.others(leader)[0]
	was := wiped.config.Mesh.Self()
	wiped.Stop()
	wiped.config.Mesh.Close()
	if inSync := leader.InSync(term, time.Hour); len(inSync) != 3 {
		t.Fatalf("a node that is merely down has left %v early", inSync)
	}
	newTimedNode(t, types.Member{Node: was.Node, Incarnation: 2}, was.PeerAddress, nil, time.Hour)
	eventually(t, "the node to leave the in-sync set", func() bool { return !slices.Contains(leader.InSync(term, time.Hour), was.Node) })
}

func TestAnElectionOutlastsVotesThatAreSlowToSave(t *testing.T) {
	const timeout = 100 * time.Millisecond
	w := newNetwork(t, 3, timeout)
	leader, _ := w.parked()
	ctx, mend := context.WithCancel(t.Context())
	var disks sync.WaitGroup
	defer disks.Wait()
	defer mend()
	for _, n := range w.others(leader) {
		disks.Go(func() {
			for slow := true; slow; {
				n.config.Ballots.writeMu.Lock()
				slow = notify.Sleep(ctx, 5*timeout/2)
				n.config.Ballots.writeMu.Unlock()
			}
		})
	}
	w.kill(leader)
	awaitWrite(t, w.others(leader))
}
