package groups

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
)

// goesOn checks that the members are still those of their generation, with their assignments.
func goesOn(members ...*client) {
	for _, m := range members {
		m.Helper()
		m.is(m.heartbeat(), nil)
		if got := string(m.sync().MemberAssignment); got != m.memberID {
			m.Fatalf("%s has the assignment %q", m.memberID, got)
		}
	}
}

func TestAGroupOutlivesItsCoordinatorsAndAllNodes(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, steady)
	ann := newClient(t, c, 3).enter()
	bob := ann.admit()
	loner := ann.in("only commits")
	ann.is(loner.commit(7), nil)

	for round := range int64(2) {
		ann.is(ann.commit(round, round+10, round+20), nil)
		killed := ann.coordinator()
		killed.Kill()
		bob.reads(round, round+10, round+20)
		goesOn(ann, bob)
		c.StartAll()
		c.WaitInSync(ann.topic)
	}

	ann.is(bob.commit(100, 101, 102), nil)
	c.KillAll()
	c.StartAll()
	ann.reads(100, 101, 102)
	goesOn(ann, bob)
	if all := loner.fetchAll(); len(all) != 1 || all[0].Offset != 7 || loner.listed() == nil {
		t.Fatalf("the group that only commits has %+v, and is listed as %+v", all, loner.listed())
	}

	ann.is(ann.commit(200), nil)
	ann.coordinator().Stop()
	ann.reads(200, 101, 102)
	goesOn(ann, bob)
}

func TestAPausedCoordinatorWakesUpDeposed(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, steady)
	zombie := newClient(t, c, 3).enter()
	zombie.is(zombie.commit(10, 10, 10), nil)
	paused := zombie.coordinator()
	paused.Pause()
	late := zombie.commitRequest(15, 15, 10)
	if err := zombie.conn.send(late, newest); err != nil {
		t.Fatal(err)
	}

	current := zombie.peer()
	current.memberID, current.generation = zombie.memberID, zombie.generation
	testcluster.Eventually(t, "another coordinator", func() error {
		if err := current.connectThrough(c.Others(paused)[0]); err != nil || current.conn.node == paused {
			return fmt.Errorf("there is none yet (%w)", err)
		}
		return nil
	})
	current.is(current.commit(20), nil)

	paused.Resume()
	resp, err := zombie.conn.receive(late)
	if err != nil {
		t.Fatal(err)
	}
	for p, code := range commitCodes(resp.(*kmsg.OffsetCommitResponse)) {
		if !kerr.IsRetriable(kerr.ErrorForCode(code)) {
			t.Errorf("partition %d was answered with %v", p, kerr.ErrorForCode(code))
		}
	}
	current.reads(20)
}

func TestAnUnreachablePartitionIsAnErrorAndADeletionWaitsForIt(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, steady)
	g := newClient(t, c, 1)
	g.topic = "fragile"
	c.CreateTopic(g.topic, 1, 1)
	holder := c.Leader(g.topic, 0)
	for i := 0; g.coordinator() == holder; i++ {
		g = g.in(fmt.Sprint("elsewhere-", i))
	}
	g.is(g.commit(10), nil)

	holder.Kill()
	resp := once[*kmsg.OffsetFetchResponse](g, g.fetchRequest(1))
	g.is(resp.ErrorCode, kerr.CoordinatorLoadInProgress)
	g.is(fetched(resp)[0].ErrorCode, kerr.CoordinatorLoadInProgress)

	g.is(g.delete(), nil)
	g.reads(-1)
	c.KillAll()
	c.StartAll()
	g.enter() // which is refused until the deletion is complete
	g.reads(-1)
}

func TestOffsetsExpireOnlyOnceTheirGroupIsEmpty(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Nodes(1),
		testcluster.Set("offsets.retention.minutes", "1s"), testcluster.Set("offsets.retention.check.interval.ms", "50"))
	ann := newClient(t, c, 2).enter()
	ann.is(ann.commit(10, 11), nil)

	loner := ann.in("only commits")
	ann.is(loner.commit(7), nil)
	loner.awaitState("Dead", 0)
	loner.reads(-1)
	ann.reads(10, 11) // which are older

	ann.is(ann.leave(), nil)
	ann.awaitState("Dead", 0)
	ann.peer().enter().reads(-1, -1)
}
