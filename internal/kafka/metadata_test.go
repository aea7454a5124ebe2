package kafka

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
)

func testAPIVersions(t *testing.T, cluster *testcluster.Cluster) {
	c := dial(t, cluster.Node(1).Addr)
	for _, version := range versionsOf(kmsg.ApiVersions) {
		req := at(version, &kmsg.ApiVersionsRequest{ClientSoftwareName: "tester", ClientSoftwareVersion: "1"})
		got := ask[*kmsg.ApiVersionsResponse](c, req)
		// librdkafka 2.0 stops compressing unless Produce starts at 0.
		if produce := got.ApiKeys[0]; got.ErrorCode != 0 || produce.ApiKey != 0 || produce.MinVersion != 0 || produce.MaxVersion != 10 {
			t.Errorf("version %d: got %+v", version, got)
		}
	}

	// Whatever is listed gets an answer, however senseless the request.
	for _, req := range sampleRequests(newTestServer(settings.DefaultNode())) {
		if produce, ok := req.(*kmsg.ProduceRequest); ok {
			produce.Acks = 1
		}
		ask[kmsg.Response](c, req)
	}
}

func testMetadata(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 1)
	cluster.WaitInSync(c.topic)
	for _, version := range versionsOf(kmsg.Metadata) {
		req := metadataRequest(version, c.topic, "nowhere", c.topic, "no/where", "nowhere")
		req.AllowAutoTopicCreation = true
		got := ask[*kmsg.MetadataResponse](c.client, req)
		if len(got.Brokers) != 3 || len(got.Topics) != 3 || version >= 1 && got.ControllerID < 1 || version >= 2 && *got.ClusterID == "" {
			t.Fatalf("version %d: got %+v", version, got)
		}
		for i, b := range got.Brokers {
			if n := cluster.Nodes()[i]; b.NodeID != int32(n.ID) || fmt.Sprintf("%s:%d", b.Host, b.Port) != n.Addr || version >= 1 && *b.Rack != "abc"[i:i+1] {
				t.Errorf("version %d: got broker %+v", version, b)
			}
		}
		topic := got.Topics[0]
		if p := topic.Partitions[0]; topic.ErrorCode != 0 || p.ErrorCode != 0 || p.Leader != int32(c.leader.ID) || len(p.Replicas) != 3 || len(p.ISR) != 3 ||
			version >= 7 && p.LeaderEpoch < 1 || version >= 10 && topic.TopicID == [16]byte{} || topic.AuthorizedOperations != math.MinInt32 {
			t.Errorf("version %d: got %+v", version, topic)
		}
		wantCode(t, "with auto-creation off", got.Topics[1].ErrorCode, kerr.UnknownTopicOrPartition)
		wantCode(t, "an impossible name", got.Topics[2].ErrorCode, kerr.InvalidTopicException)

		listed := func(req *kmsg.MetadataRequest) bool {
			return slices.ContainsFunc(ask[*kmsg.MetadataResponse](c.client, req).Topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == c.topic })
		}
		if empty, null := listed(metadataRequest(version)), listed(at(version, kmsg.NewPtrMetadataRequest())); empty != (version == 0) || !null {
			t.Errorf("version %d: an empty list means all: %t; null means all: %t", version, empty, null)
		}
	}

	byID := metadataRequest(12, c.topic)
	byID.Topics = append(byID.Topics, kmsg.MetadataRequestTopic{TopicID: c.topicMetadata(c.topic).TopicID}, kmsg.MetadataRequestTopic{TopicID: [16]byte{1}})
	byID.IncludeTopicAuthorizedOperations = true
	got := ask[*kmsg.MetadataResponse](c.client, byID).Topics
	if len(got) != 2 || *got[0].Topic != c.topic || got[0].AuthorizedOperations&(1<<kmsg.ACLOperationWrite) == 0 || got[1].ErrorCode != kerr.UnknownTopicID.Code {
		t.Errorf("by id: got %+v", got)
	}
}

func TestAutoCreation(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, testcluster.Nodes(1), testcluster.Set("auto.create.topics.enable", "true"), testcluster.Set("num.partitions", "2"))
	c := dial(t, cluster.Node(1).Addr)
	wantCode(t, "a request that declines", c.topicMetadata("wanted").ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, "produce", c.produce(produceRequest("wanted", 0, plain("a"))).ErrorCode, kerr.UnknownTopicOrPartition)

	allowing := metadataRequest(12, "wanted")
	allowing.AllowAutoTopicCreation = true
	for _, req := range []*kmsg.MetadataRequest{allowing, metadataRequest(3, "old-client")} {
		if got := ask[*kmsg.MetadataResponse](c, req).Topics[0]; got.ErrorCode != 0 || len(got.Partitions) != 2 || got.Partitions[1].Leader != 1 {
			t.Errorf("version %d: got %+v", req.Version, got)
		}
	}
	wantCode(t, "an impossible name", ask[*kmsg.MetadataResponse](c, metadataRequest(3, "..")).Topics[0].ErrorCode, kerr.InvalidTopicException)
}

func testDescribeCluster(t *testing.T, cluster *testcluster.Cluster) {
	c := dial(t, cluster.Node(3).Addr)
	id := *ask[*kmsg.MetadataResponse](c, metadataRequest(12)).ClusterID
	for _, version := range versionsOf(kmsg.DescribeCluster) {
		got := ask[*kmsg.DescribeClusterResponse](c, at(version, kmsg.NewPtrDescribeClusterRequest()))
		if got.ErrorCode != 0 || got.ClusterID != id || got.ControllerID < 1 || len(got.Brokers) != 3 || *got.Brokers[2].Rack != "c" {
			t.Errorf("version %d: got %+v", version, got)
		}
	}
	controllers := at(1, &kmsg.DescribeClusterRequest{EndpointType: controllerEndpoints})
	wantCode(t, "controller endpoints", ask[*kmsg.DescribeClusterResponse](c, controllers).ErrorCode, kerr.MismatchedEndpointType)
}

func testAdmin(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 1)
	c.store(0, plain("a", "b"))
	follower := dial(t, cluster.Others(c.leader)[0].Addr)
	got := ask[*admin.Response](follower, &admin.Request{Method: admin.DescribeTopic, Topic: c.topic})
	if got.ErrorCode != 0 || *got.Topic.Partitions[0].HighWatermark != 2 || len(got.Topic.Partitions[0].Replicas) != 3 {
		t.Errorf("describe_topic: got %+v", got)
	}
	if got = ask[*admin.Response](follower, &admin.Request{Method: admin.DescribeCluster}); len(got.Cluster.Nodes) != 3 {
		t.Errorf("describe_cluster: got %+v", got)
	}
	wantCode(t, "an unknown topic", ask[*admin.Response](follower, &admin.Request{Method: admin.DescribeTopic, Topic: "nowhere"}).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, "an unknown call", ask[*admin.Response](follower, &admin.Request{Method: "unheard_of"}).ErrorCode, kerr.UnsupportedVersion)
}
