package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
)

type reassignment = kmsg.AlterPartitionAssignmentsRequestTopicPartition

func reassignRequest(version int16, topic string, partitions ...reassignment) *kmsg.AlterPartitionAssignmentsRequest {
	req := at(version, kmsg.NewPtrAlterPartitionAssignmentsRequest())
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: topic, Partitions: partitions}}
	return req
}

func (c *client) reassign(req *kmsg.AlterPartitionAssignmentsRequest) []kmsg.AlterPartitionAssignmentsResponseTopicPartition {
	c.t.Helper()
	return ask[*kmsg.AlterPartitionAssignmentsResponse](c, req).Topics[0].Partitions
}

// reassignments words those under way. With no topics it lists all.
func (c *client) reassignments(topics ...kmsg.ListPartitionReassignmentsRequestTopic) (listed string) {
	c.t.Helper()
	for _, t := range ask[*kmsg.ListPartitionReassignmentsResponse](c, &kmsg.ListPartitionReassignmentsRequest{Topics: topics}).Topics {
		for _, p := range t.Partitions {
			listed += fmt.Sprintf("%s-%d %v +%v -%v;", t.Topic, p.Partition, p.Replicas, p.AddingReplicas, p.RemovingReplicas)
		}
	}
	return listed
}

func (c *client) awaitReassignments() {
	c.t.Helper()
	testcluster.Eventually(c.t, "the reassignments to end", func() error {
		if listed := c.reassignments(); listed != "" {
			return errors.New(listed)
		}
		return nil
	})
}

func TestReassignments(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, steady)
	c := dial(t, cluster.Node(1).Addr)
	wantCode(t, "creating", createTopic(c, 7, assigned(newTopicSpec("moving", 0, 0), []int32{1, 2}, []int32{1, 2})).ErrorCode, nil)

	keepFactor := reassignRequest(1, "moving", reassignment{Replicas: []int32{1, 2, 3}})
	keepFactor.AllowReplicationFactorChange = false
	for name, test := range map[string]struct {
		req  *kmsg.AlterPartitionAssignmentsRequest
		want *kerr.Error
	}{
		"an unknown topic":     {reassignRequest(1, "absent", reassignment{Replicas: []int32{1}}), kerr.UnknownTopicOrPartition},
		"an unknown partition": {reassignRequest(1, "moving", reassignment{Partition: -1, Replicas: []int32{1}}), kerr.UnknownTopicOrPartition},
		"no replicas":          {reassignRequest(1, "moving", reassignment{Replicas: []int32{}}), kerr.InvalidReplicaAssignment},
		"an unknown node":      {reassignRequest(1, "moving", reassignment{Replicas: []int32{1, 9}}), kerr.InvalidReplicaAssignment},
		"a node twice":         {reassignRequest(1, "moving", reassignment{Replicas: []int32{1, 1}}), kerr.InvalidReplicaAssignment},
		"nothing to cancel":    {reassignRequest(1, "moving", reassignment{}), kerr.NoReassignmentInProgress},
		"a repeated partition": {reassignRequest(1, "moving", reassignment{Replicas: []int32{1}}, reassignment{Replicas: []int32{2}}), kerr.InvalidRequest},
		"another factor":       {keepFactor, kerr.InvalidReplicationFactor},
	} {
		got := c.reassign(test.req)
		if wantCode(t, name, got[0].ErrorCode, test.want); len(got) != 1 || got[0].ErrorMessage == nil {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	c.wantReplicas("moving", "[[1 2] [1 2]]")

	// A move onto a node that is down stays under way.
	cluster.Node(3).Stop()
	got := c.reassign(reassignRequest(0, "moving", reassignment{Partition: 7, Replicas: []int32{1}}, reassignment{Partition: 1, Replicas: []int32{1, 3}}))
	wantCode(t, "the bad half of a request", got[0].ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, "the good half", got[1].ErrorCode, nil)
	type only = kmsg.ListPartitionReassignmentsRequestTopic
	const underWay = "moving-1 [1 3 2] +[3] -[2];"
	listed := []string{
		c.reassignments(),
		c.reassignments(only{Topic: "moving", Partitions: []int32{1, 1, -1, 7}}, only{Topic: "absent", Partitions: []int32{0}}),
		c.reassignments(only{Topic: "moving", Partitions: []int32{0}}),
		c.reassignments([]only{}...),
	}
	if want := []string{underWay, underWay, "", ""}; !slices.Equal(listed, want) {
		t.Fatalf("got %q, want %q", listed, want)
	}
	wantCode(t, "cancelling", c.reassign(reassignRequest(1, "moving", reassignment{Partition: 1}))[0].ErrorCode, nil)
	c.awaitReassignments()
	c.wantReplicas("moving", "[[1 2] [1 2]]")

	cluster.StartAll()
	var wish kadm.AlterPartitionAssignmentsReq
	wish.Assign("moving", 0, []int32{3, 1, 2})
	answers, err := kadm.NewClient(cluster.Kafka()).AlterPartitionAssignments(t.Context(), wish)
	if err := errors.Join(err, answers.Error()); err != nil {
		t.Fatal(err)
	}
	c.awaitReassignments()
	c.wantReplicas("moving", "[[3 1 2] [1 2]]")
}

func (c *client) elect(version int16, kind int8, topic string, partitions ...int32) []kmsg.ElectLeadersResponseTopicPartition {
	c.t.Helper()
	req := &kmsg.ElectLeadersRequest{ElectionType: kind, TimeoutMillis: 60_000, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: partitions}}}
	return ask[*kmsg.ElectLeadersResponse](c, at(version, req)).Topics[0].Partitions
}

func TestElectLeaders(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, steady)
	c := dial(t, cluster.Node(1).Addr)
	wantCode(t, "creating", createTopic(c, 7, assigned(newTopicSpec("led", 0, 0), []int32{3, 1, 2})).ErrorCode, nil)
	wantCode(t, "creating", createTopic(c, 7, assigned(newTopicSpec("lone", 0, 0), []int32{3})).ErrorCode, nil)
	wantCode(t, "an unknown topic", c.elect(2, preferredElection, "absent", 0)[0].ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, "an unknown partition", c.elect(2, uncleanElection, "led", 2)[0].ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, "an unknown kind", ask[*kmsg.ElectLeadersResponse](c, at(2, &kmsg.ElectLeadersRequest{ElectionType: 2})).ErrorCode, kerr.InvalidRequest)
	wantCode(t, "unclean with a leader", c.elect(2, uncleanElection, "lone", 0)[0].ErrorCode, kerr.ElectionNotNeeded)
	for _, version := range versionsOf(kmsg.ElectLeaders) {
		got := c.elect(version, preferredElection, "lone", 0, 0)
		if wantCode(t, "the preferred node leads", got[0].ErrorCode, kerr.ElectionNotNeeded); len(got) != 1 {
			t.Fatalf("a repeated partition got %d answers", len(got))
		}
	}

	cluster.Node(3).Stop()
	testcluster.Eventually(t, "node 1 to miss node 3", func() error {
		if led, lone := c.topicMetadata("led").Partitions[0], c.topicMetadata("lone").Partitions[0]; led.Leader < 0 || led.Leader == 3 || lone.Leader >= 0 {
			return fmt.Errorf("it sees the leaders %d and %d", led.Leader, lone.Leader)
		}
		return nil
	})
	wantCode(t, "the preferred node is down", c.elect(2, preferredElection, "led", 0)[0].ErrorCode, kerr.PreferredLeaderNotAvailable)
	unclean := c.elect(2, uncleanElection, "lone", 0)[0]
	if wantCode(t, "unclean without a leader", unclean.ErrorCode, kerr.PolicyViolation); !strings.Contains(*unclean.ErrorMessage, "cluster recover") {
		t.Fatalf("the refusal is %q", *unclean.ErrorMessage)
	}

	// An election everywhere lists just the partition that needs one.
	cluster.StartAll()
	client := kadm.NewClient(cluster.Kafka())
	testcluster.Eventually(t, "node 3 to take over", func() error {
		results, err := client.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, nil)
		if result, listed := results["led"][0]; err != nil || !listed || result.Err != nil {
			return fmt.Errorf("got %+v, %w", results, err)
		}
		return nil
	})
	if leader := cluster.Leader("led", 0); leader.ID != 3 {
		t.Fatalf("node %d leads", leader.ID)
	}
	testcluster.Eventually(t, "no election to be needed", func() error {
		if results, err := client.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, nil); err != nil || len(results["led"]) > 0 {
			return fmt.Errorf("got %+v, %w", results, err)
		}
		return nil
	})
}

func testDescribeLogDirs(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 2)
	const size = 10_000
	c.store(1, plain(strings.Repeat("x", size)))
	asked := []kmsg.DescribeLogDirsRequestTopic{{Topic: c.topic, Partitions: []int32{1, 0, 1, 9}}, {Topic: "absent", Partitions: []int32{0}}}
	for _, version := range versionsOf(kmsg.DescribeLogDirs) {
		dirs := ask[*kmsg.DescribeLogDirsResponse](c.client, at(version, &kmsg.DescribeLogDirsRequest{Topics: asked})).Dirs
		if len(dirs) != 1 || dirs[0].ErrorCode != 0 || dirs[0].Dir != c.leader.Dir || len(dirs[0].Topics) != 1 {
			t.Fatalf("v%d: got %+v", version, dirs)
		}
		if got := dirs[0].Topics[0].Partitions; len(got) != 2 || got[0].Size >= size || got[1].Size < size {
			t.Fatalf("v%d: got %+v", version, got)
		}
		if version >= 4 && (dirs[0].UsableBytes <= 0 || dirs[0].UsableBytes > dirs[0].TotalBytes) {
			t.Fatalf("%d of %d bytes are usable", dirs[0].UsableBytes, dirs[0].TotalBytes)
		}
	}

	all, err := kadm.NewClient(cluster.Kafka()).DescribeAllLogDirs(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, n := range cluster.Nodes() {
		dir, described := all[int32(n.ID)][n.Dir]
		if _, holds := dir.Topics[c.topic]; !described || holds != (n == c.leader) {
			t.Errorf("node %d describes %+v", n.ID, all[int32(n.ID)])
		}
	}
}
