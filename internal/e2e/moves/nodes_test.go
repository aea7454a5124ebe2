package moves

import (
	"path/filepath"
	"slices"
	"testing"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
)

func TestAJoinedNodeRestartsAndIsRebuilt(t *testing.T) {
	s := start(t, 3)
	seed := s.Node(2)
	joined := s.Join(seed)
	s.awaitMembers(on(1, 2, 3, 4), on(1, 2, 3, 4))
	s.create("t", 4, 1, 3)
	l := s.startLoad("t", false)

	seed.Kill()
	joined.Kill()
	joined.Start()
	joined.WaitReady()
	s.awaitPlaced("t", 1, 3, 4)

	joined.Kill()
	joined.Wipe()
	s.StartAll()
	s.awaitMembers(on(1, 2, 3, 4), on(1, 2, 3, 4))
	s.awaitPlaced("t", 1, 3, 4)
	s.Node(1).Kill()
	l.check()
}

func TestJoiningIsRefused(t *testing.T) {
	s := start(t, 3)
	stray := s.Add(s.Node(2))
	for _, id := range []string{"1", "2", "3"} { // the controller's, the seed's and another
		expectFailure(t, stray, "id "+id+" belongs to the node that runs at", "--id", id, "--data-dir", t.TempDir())
	}
	s.awaitMembers(on(1, 2, 3), on(1, 2, 3))

	other := testcluster.Start(t, testcluster.Nodes(1)).Node(1)
	expectFailure(t, stray, "different clusters", "--join", s.Node(1).PeerAddr+","+other.PeerAddr)
	other.Stop()
	expectFailure(t, stray, "but --join leads to cluster", "--id", "1", "--data-dir", other.Dir)
	s.awaitMembers(on(1, 2, 3), on(1, 2, 3))
}

func TestADeadNodeComesBackElsewhere(t *testing.T) {
	s := start(t, 3)
	s.create("t", 1, 2, 3)
	s.MustRun(s.t, "a\n", "produce", "t")
	s.Node(3).Kill()
	machine := s.Add()
	machine.Start("--id", "3")
	machine.WaitReady()
	if status := s.awaitMembers(on(1, 2, 3), on(1, 2, 3)); status.Nodes[2].PeerAddress != machine.PeerAddr {
		t.Fatalf("node 3 is %+v", status.Nodes[2])
	}
	s.awaitSettled()
	s.Node(1).Kill()
	s.MustRun(s.t, "b\n", "produce", "t")
	s.expectRecords("t", "a\nb\n")
}

func TestAClusterOfOneGrows(t *testing.T) {
	s := start(t, 1)
	s.create("t", 1)
	s.MustRun(s.t, "a\n", "produce", "t")
	s.expectRecords("t", "a\n", "--group", "g")
	s.Join()
	s.Join()
	testcluster.Must(t, s.setFactor("t", 3))
	s.awaitStatus("three replicas of each shard", func(c *admin.ClusterStatus) bool {
		return !slices.ContainsFunc(c.Nodes, func(n admin.NodeStatus) bool { return n.InternalReplicas != c.InternalPartitions || !n.Voter })
	})
	before := s.awaitSettled()

	// Its flags name no other node, and yet it must not found a second cluster.
	founder := s.Node(1)
	founder.Kill()
	s.MustRun(s.t, "b\n", "produce", "t")
	s.expectRecords("t", "b\n", "--group", "g")
	founder.Wipe()
	s.StartAll()
	if after := s.awaitMembers(on(1, 2, 3), on(1, 2, 3)); after.ClusterID != before.ClusterID {
		t.Fatalf("cluster %s has become %s", before.ClusterID, after.ClusterID)
	}
	s.awaitPlaced("t", 1, 2, 3)
}

func TestNodesOutliveAllThatTheirFlagsName(t *testing.T) {
	s := start(t, 3)
	s.create("t", 1, 2, 3)
	joined := s.Join(s.Node(1))
	s.Join()
	s.Join()
	s.awaitMembers(on(1, 2, 3, 4, 5, 6), on(1, 2, 3, 4, 5))
	l := s.startLoad("t", false)
	s.retire(1) // the first controller
	s.awaitMembers(on(2, 3, 4, 5, 6), on(2, 3, 4, 5, 6))
	s.retire(2)

	for _, n := range []*testcluster.Node{s.Node(3), joined} {
		n.Stop()
		s.StartAll()
		s.awaitSettled()
		n.Kill()
		n.Wipe()
		s.StartAll()
		s.awaitMembers(on(3, 4, 5, 6), on(3, 4, 5, 6))
		s.awaitPlaced("t", 3, 4, 5)
	}
	l.check()

	removed := s.Node(1)
	expectFailure(t, removed, "node 1 has been removed from its cluster")
	expectFailure(t, removed, "node 1 has been removed from its cluster", "--data-dir", t.TempDir())
	expectFailure(t, s.Add(), "an id is never used twice", "--id", "2")
}

func TestADeadNodeIsRemovedAndItsReplicasRebuilt(t *testing.T) {
	s := start(t, 4)
	s.create("t", 3, 1, 2)
	l := s.startLoad("t", false)
	dead := s.Node(3)
	dead.Kill()
	testcluster.Must(t, s.remove(3))
	testcluster.Must(t, s.remove(3))
	dead.WaitRemoved()
	s.awaitMembers(on(1, 2, 4), on(1, 2, 4))
	s.awaitPlaced("t", 1, 2, 4)

	dead.Start()
	dead.WaitRemoved()
	if len(files(dead, filepath.Join("t-0", "*.log"))) == 0 {
		t.Error("the removed node has deleted its log")
	}
	l.check()
}

func TestRemovalIsRefused(t *testing.T) {
	s := start(t, 3)
	s.create("one", 3)
	s.create("two", 1, 2)
	refused(t, s.remove(9), "no node 9")
	refused(t, s.remove(3), "the last copy of one-0")
	refused(t, s.remove(2), "drain it")
	s.Node(3).Kill()
	refused(t, s.remove(3), "the last copy of one-0")
	s.StartAll()
	s.awaitSettled()

	testcluster.Must(t, s.drain(3))
	s.awaitSettled()
	s.Node(2).Kill()
	s.awaitStatus("word of it", func(c *admin.ClusterStatus) bool { return !c.Nodes[1].Up })
	refused(t, s.remove(3), "the metadata group would have no majority")
}

func TestRemovingANeededVoteIsRefused(t *testing.T) {
	s := start(t, 3)
	s.create("two", 1, 2)
	s.Node(2).Kill()
	refused(t, s.remove(2), "two-0 has no majority without node 2")
	s.StartAll()
	if status := s.awaitSettled(); status.Nodes[1].State != admin.NodeActive {
		t.Errorf("the refusal has left node 2 %s", status.Nodes[1].State)
	}
}

func TestReplicasAreGivenUpAndRegained(t *testing.T) {
	s := start(t, 3)
	s.CreateTopic("t", 1, 3, "min.insync.replicas=2")
	l := s.startLoad("t", false)
	s.retire(1)
	if short := s.awaitSettled().ShortTopics; !slices.Equal(short, []admin.ShortTopic{{Topic: "t", Partitions: 1, Replicas: 2, Factor: 3}}) {
		t.Fatalf("the short topics are %+v", short)
	}
	refused(t, s.drain(2), "min.insync.replicas=2")
	s.Join()
	s.awaitPlaced("t", 2, 3, 4)
	if short := s.awaitSettled().ShortTopics; short == nil || len(short) > 0 {
		t.Fatalf("the short topics are %+v", short)
	}
	l.check()
}
