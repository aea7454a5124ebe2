package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/batch/batchtest"
	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func expect[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func consume(t testing.TB, c *testcluster.Cluster, topic string) string {
	t.Helper()
	return c.MustRun(t, "", "consume", topic, "--until-end")
}

// produceAt sends one batch to partition 0 on one node, with acks=all and no retry.
func produceAt(n *testcluster.Node, topic string, s batchtest.Spec) (offset int64, err error) {
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = -1, int32(10*time.Second/time.Millisecond)
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Build(s)}}}}
	response, err := testcluster.Ask[*kmsg.ProduceResponse](n, request)
	if err != nil {
		return -1, err
	}
	p := response.Topics[0].Partitions[0]
	return p.BaseOffset, kerr.ErrorForCode(p.ErrorCode)
}

// highWatermarkAt asks one node for the latest offset of partition 0.
func highWatermarkAt(n *testcluster.Node, topic string) (int64, error) {
	latest := kmsg.NewListOffsetsRequestTopicPartition()
	latest.Timestamp = -1
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{latest}}}
	response, err := testcluster.Ask[*kmsg.ListOffsetsResponse](n, request)
	if err != nil {
		return -1, err
	}
	p := response.Topics[0].Partitions[0]
	return p.Offset, kerr.ErrorForCode(p.ErrorCode)
}

// awaitCluster waits until a node's view of the cluster passes a check, and returns it.
func awaitCluster(t testing.TB, n *testcluster.Node, what string, holds func(*admin.ClusterStatus) bool) (status *admin.ClusterStatus) {
	t.Helper()
	testcluster.Eventually(t, what, func() (err error) {
		status, err = n.Sees(holds)
		return err
	})
	return status
}

// awaitPartition does the same for partition 0 of a topic.
func awaitPartition(t testing.TB, n *testcluster.Node, topic, what string, holds func(admin.PartitionStatus) bool) (p admin.PartitionStatus) {
	t.Helper()
	testcluster.Eventually(t, what, func() error {
		status, err := n.Describe(topic)
		if err != nil {
			return err
		}
		if p = status.Partitions[0]; !holds(p) {
			return fmt.Errorf("node %d sees %+v", n.ID, p)
		}
		return nil
	})
	return p
}

func voters(status *admin.ClusterStatus) (count int) {
	for _, n := range status.Nodes {
		if n.Voter {
			count++
		}
	}
	return count
}
