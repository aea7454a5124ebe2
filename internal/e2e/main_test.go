package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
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

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// highwater runs the client, which must succeed, and returns its output.
func highwater(t testing.TB, c *testcluster.Cluster, stdin string, args ...string) string {
	t.Helper()
	result := c.Run(stdin, args...)
	if result.ExitCode != 0 {
		t.Fatalf("highwater %s: %v", strings.Join(args, " "), result)
	}
	return result.Stdout
}

func consume(t testing.TB, c *testcluster.Cluster, topic string) string {
	t.Helper()
	return highwater(t, c, "", "consume", topic, "--until-end")
}

func ask[Response kmsg.Response](n *testcluster.Node, request kmsg.Request) (Response, error) {
	ctx, cancel := context.WithTimeout(context.Background(), testcluster.Patience)
	defer cancel()
	response, err := n.Request(ctx, request)
	typed, _ := response.(Response)
	return typed, err
}

// produceAt sends one batch to partition 0 on one node, with acks=all and no retry.
func produceAt(n *testcluster.Node, topic string, s batchtest.Spec) (offset int64, err error) {
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = -1, int32(10*time.Second/time.Millisecond)
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Build(s)}}}}
	response, err := ask[*kmsg.ProduceResponse](n, request)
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
	response, err := ask[*kmsg.ListOffsetsResponse](n, request)
	if err != nil {
		return -1, err
	}
	p := response.Topics[0].Partitions[0]
	return p.Offset, kerr.ErrorForCode(p.ErrorCode)
}

// awaitCluster waits until a node's view of the cluster passes a check, and returns it.
func awaitCluster(t testing.TB, n *testcluster.Node, what string, holds func(*admin.ClusterStatus) bool) (status *admin.ClusterStatus) {
	t.Helper()
	testcluster.Eventually(t, what, func() error {
		response, err := ask[*admin.Response](n, &admin.Request{Method: admin.DescribeCluster})
		if err != nil {
			return err
		}
		if status = response.Cluster; !holds(status) {
			return fmt.Errorf("node %d sees %+v", n.ID, *status)
		}
		return nil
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

func awaitLog(t testing.TB, n *testcluster.Node, text string) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprintf("node %d to log %q", n.ID, text), func() error {
		if !strings.Contains(n.Log(), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

func voters(status *admin.ClusterStatus) (count int) {
	for _, n := range status.Nodes {
		if n.Voter {
			count++
		}
	}
	return count
}
