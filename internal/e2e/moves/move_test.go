package moves

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func halfCopied(m admin.Move) bool {
	return m.Phase == admin.MoveCopying && m.CopiedBytes > 1<<20 && m.CopiedBytes < m.TotalBytes
}

func blockedBy(reason string) func(admin.Move) bool {
	return func(m admin.Move) bool { return m.Phase == admin.MoveBlocked && m.Reason == reason }
}

func TestAMoveOutlivesACrash(t *testing.T) {
	t.Parallel()
	for name, crash := range map[string]func(site){
		"of the leader, which is leaving": func(s site) {
			s.Node(1).Kill()
			s.awaitPlaced("t", 2, 3, 4) // so it hears of the end only on its return
		},
		"of the target": func(s site) {
			s.Node(4).Kill()
			s.awaitMove("word of it", blockedBy("node 4 is down"))
		},
		"of the controller": func(s site) {
			s.Node(s.awaitStatus("a controller", func(c *admin.ClusterStatus) bool { return c.Controller != types.NoNode }).Controller).Kill()
		},
		"of all nodes": site.KillAll,
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, 4, slowCopies)
			s.create("t", 1, 2, 3)
			l := s.startLoad("t", true)
			testcluster.Must(t, s.move("t", 4, 2, 3))
			s.awaitMove("part of the copy", halfCopied)
			s.awaitStatus("a move that lacks no copy", func(c *admin.ClusterStatus) bool { return c.Moves == 1 && c.UnderReplicated == 0 })
			crash(s)
			s.StartAll()
			s.awaitPlaced("t", 2, 3, 4)
			l.check()
		})
	}
}

func TestAMoveIsCancelledOrTurned(t *testing.T) {
	s := start(t, 5, slowCopies)
	s.create("t", 1, 2, 3)
	l := s.startLoad("t", true)
	if err := s.move("t"); !errors.Is(err, kerr.NoReassignmentInProgress) {
		t.Fatalf("cancelling nothing gave %v", err)
	}
	testcluster.Must(t, s.move("t", 1, 2, 4))
	s.awaitMove("part of the copy", halfCopied)
	testcluster.Must(t, s.move("t"))
	s.awaitPlaced("t", 1, 2, 3)

	s.Node(5).Stop()
	testcluster.Must(t, s.move("t", 1, 2, 5))
	s.awaitMove("word of the target", blockedBy("node 5 is down"))
	testcluster.Must(t, s.move("t", 1, 2, 4))
	s.awaitPlaced("t", 1, 2, 4)
	s.StartAll()
	s.awaitPlaced("t", 1, 2, 4)
	l.check()
}

func TestAMoveKeepsAGoodCopyWhileAnotherIsDown(t *testing.T) {
	s := start(t, 4)
	s.create("t", 1, 2, 3)
	s.Node(2).Stop()
	testcluster.Must(t, s.move("t", 1, 2, 4))
	s.awaitMove("it to wait", blockedBy("node 2 is down"))
	if p := s.Describe("t").Partitions[0]; !slices.Contains(p.ISR, 3) || !slices.Contains(p.ISR, 4) {
		t.Fatalf("the in-sync replicas are %v", p.ISR)
	}
	s.StartAll()
	s.awaitPlaced("t", 1, 2, 4)
}

func TestAwayAndBack(t *testing.T) {
	s := start(t, 4)
	s.create("t", 1, 2, 3)
	l := s.startLoad("t", false)
	testcluster.Must(t, s.move("t", 4, 2, 3))
	s.awaitPlaced("t", 2, 3, 4)
	testcluster.Must(t, s.move("t", 1, 2, 3))
	s.awaitPlaced("t", 1, 2, 3)
	if label, _ := os.ReadFile(filepath.Join(s.Node(1).Dir, "t-0", "replica.json")); !strings.Contains(string(label), `"generation": 2`) {
		t.Fatalf("the replica that has returned is %s", label)
	}

	// Node 3 hears of neither move until both are made.
	s.Node(3).Kill()
	testcluster.Must(t, s.move("t", 1, 2, 4))
	s.awaitPlaced("t", 1, 2, 4)
	testcluster.Must(t, s.move("t", 1, 2, 3))
	s.StartAll()
	s.awaitPlaced("t", 1, 2, 3)
	testcluster.Eventually(t, "its old files to go", func() error {
		if left := append(files(s.Node(3), ".superseded/*"), files(s.Node(3), "aside/*")...); len(left) > 0 {
			return fmt.Errorf("%v are left", left)
		}
		return nil
	})
	s.Node(1).Kill() // so the new one has to vote
	l.check()
}

func TestThreeReplicasToOneAndBack(t *testing.T) {
	s := start(t, 3)
	s.CreateTopic("t", 1, 3, "min.insync.replicas=2")
	l := s.startLoad("t", false)
	refused(t, s.setFactor("t", 4), "the cluster has 3")
	refused(t, s.setFactor("t", 1), "min.insync.replicas=2")
	s.MustRun(s.t, "", "topic", "alter", "t", "--set", "min.insync.replicas=1")
	testcluster.Must(t, s.setFactor("t", 1))
	s.awaitPlaced("t", 1)
	testcluster.Must(t, s.setFactor("t", 3))
	s.awaitPlaced("t", 1, 2, 3)
	s.Node(1).Kill()
	l.check()
}

func TestManyMovesCopyAFewAtATime(t *testing.T) {
	const partitions, atOnce = 120, 4
	s := start(t, 1, testcluster.Set("replica.moves.max", fmt.Sprint(atOnce)))
	s.CreateTopic("t", partitions, 1)
	s.Join()
	testcluster.Must(t, s.setFactor("t", 2))
	s.awaitSettled()
	s.Node(2).Stop()

	copying, most := map[string]bool{}, 0
	for _, event := range regexp.MustCompile(`(a learner|its vote): partition=(t-\d+)`).FindAllStringSubmatch(s.Node(1).Log(), -1) {
		if copying[event[2]] = true; event[1] == "its vote" {
			delete(copying, event[2])
		}
		most = max(most, len(copying))
	}
	if most < 1 || most > atOnce {
		t.Errorf("%d partitions were copied at once", most)
	}
	if entries := describeMetadata(t, s.Node(2)).LastIndex; entries > partitions/2 {
		t.Errorf("the metadata log has %d entries after %d moves", entries, partitions)
	}
}

func TestLeadersReturnToAnEvenSpread(t *testing.T) {
	s := start(t, 3, testcluster.Set("leader.imbalance.check.interval.seconds", "1"))
	s.CreateTopic("t", 12, 2)
	spread := func(replicas, leaders int, drained types.NodeID) {
		t.Helper()
		s.awaitStatus("an even spread", func(c *admin.ClusterStatus) bool {
			return c.Moves == 0 && !slices.ContainsFunc(c.Nodes, func(n admin.NodeStatus) bool {
				return n.ID != drained && (n.Leaders != leaders || replicas > 0 && n.Replicas != replicas)
			})
		})
	}
	s.Join()
	moves, err := call(s, admin.Rebalance, admin.RebalanceArgs{})
	testcluster.Must(t, err)
	if copies := slices.DeleteFunc(moves, func(m admin.Move) bool { return len(m.Adding) == 0 }); len(copies) != 6 {
		t.Errorf("the new node needs 6 replicas, and the plan has %+v", copies)
	}
	spread(6, 3, types.NoNode)
	testcluster.Must(t, s.drain(2))
	spread(0, 4, 2)
}
