package security

import (
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/testcluster"
)

// testMixedRequests names a topic that is allowed and one that is not in the same request.
func testMixedRequests(t *testing.T, c *testcluster.Cluster) {
	root := dialAs(t, c, testcluster.Admin)
	mine, theirs := newScene(root, topic, producer), newScene(root, topic, record)
	client := dialWith(root, c, onTopic(access.All).in(mine), onGroup(access.All).in(mine), onID(access.All).in(mine))
	// mixed adds the topics of the second request to the first.
	mixed := func(build func(*scene) kmsg.Request) kmsg.Request {
		req := build(mine)
		topics := reflect.ValueOf(req).Elem().FieldByName("Topics")
		topics.Set(reflect.AppendSlice(topics, reflect.ValueOf(build(theirs)).Elem().FieldByName("Topics")))
		return req
	}

	before := mine.state()
	wantErrors(t, "AddPartitionsToTxn", client.ask(mixed((*scene).addPartitions)), kerr.OperationNotAttempted, kerr.TopicAuthorizationFailed)
	if after := mine.state(); after != before {
		t.Errorf("a transaction took some of the partitions:\n%s", after)
	}

	before = theirs.state()
	for _, build := range []func(*scene) kmsg.Request{
		(*scene).produce, (*scene).fetch, (*scene).metadata, (*scene).offsetCommit, (*scene).offsetFetch, (*scene).deleteTopics,
	} {
		req := mixed(build)
		resp := client.ask(req)
		// The last is that of the second topic. Some APIs have none for the request, or one more for a partition.
		codes := codesIn(reflect.ValueOf(resp).Elem().FieldByName("Topics"))
		whole := reflect.ValueOf(resp).Elem().FieldByName("ErrorCode")
		if len(codes) < 2 || slices.Index(codes, kerr.TopicAuthorizationFailed.Code) != len(codes)-1 || len(errorsIn(resp)) != 1 || whole.IsValid() && whole.Int() != 0 {
			t.Errorf("%s: got %s", nameOf(req), text(resp))
		}
		if fetched, ok := resp.(*kmsg.FetchResponse); ok {
			if a, b := fetched.Topics[0].Partitions[0], fetched.Topics[1].Partitions[0]; len(a.RecordBatches) == 0 || len(b.RecordBatches) > 0 || b.HighWatermark != -1 {
				t.Errorf("fetched %+v and %+v", a, b)
			}
		}
	}
	if after := theirs.state(); after != before {
		t.Errorf("the denied topic changed from\n%s\ninto\n%s", before, after)
	}
}

// testPartialViews has answers that are allowed, but in which some part is not.
func testPartialViews(t *testing.T, c *testcluster.Cluster) {
	root := dialAs(t, c, testcluster.Admin)
	s := newScene(root, topic, offset, producer, transaction)
	root.must(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("86400000")}},
	}}})
	for _, view := range []struct {
		request      kmsg.Request
		enough, more need
		part         string
	}{
		{&kmsg.OffsetFetchRequest{Group: s.name}, onGroup(access.Describe), onTopic(access.Describe), `"Topic":"` + s.name},
		{s.describeTransactions(), onID(access.Describe), onTopic(access.Describe), `"Topic":"` + s.name},
		{&admin.Request{Method: admin.DescribeTopic, Topic: s.name}, onTopic(access.Describe), onTopic(access.DescribeConfigs), "retention.ms"},
		{admin.ConfirmTopics.Request(struct{}{}), onCluster(access.Describe), onTopic(access.Describe), s.name},
		{admin.ReadPositions.Request(logs(s)), onTopic(access.Read), onGroup(access.Describe), `"offset":0`},
		{admin.ReadPositions.Request(logs(s)), onTopic(access.Read), onCluster(access.Describe), `"group":`},
	} {
		client := dialWith(root, c, view.enough.in(s))
		if got := text(client.must(view.request)); strings.Contains(got, view.part) {
			t.Errorf("%s without %s: got %s", nameOf(view.request), view.more.in(s), got)
		}
		root.must(granting(client.user, view.more.in(s)))
		if got := text(client.must(view.request)); !strings.Contains(got, view.part) {
			t.Errorf("%s with %s: got %s", nameOf(view.request), view.more.in(s), got)
		}
	}

	s = newScene(root)
	made := dialWith(root, c, onTopic(access.Create).in(s)).must(s.createTopics()).(*kmsg.CreateTopicsResponse).Topics[0]
	if made.ConfigErrorCode != kerr.TopicAuthorizationFailed.Code || len(made.Configs) > 0 {
		t.Errorf("whoever may only create a topic was told %+v", made)
	}
}

func testAuthorizedOperations(t *testing.T, c *testcluster.Cluster) {
	root := dialAs(t, c, testcluster.Admin)
	s := newScene(root, topic, offset)
	client := dialWith(root, c, onTopic(access.Write).in(s), onTopic(access.AlterConfigs).in(s), onGroup(access.Read).in(s), onCluster(access.Create).in(s))
	want := func(what string, got int32, operations ...access.Operation) {
		t.Helper()
		var bits int32
		for _, op := range operations {
			bits |= 1 << op
		}
		if got != bits {
			t.Errorf("%s: got %b, want %v", what, got, operations)
		}
	}
	client.versions[kmsg.Metadata.Int16()] = 10 // the last that has them for the cluster
	described := client.must(&kmsg.MetadataRequest{
		Topics: []kmsg.MetadataRequestTopic{{Topic: &s.name}}, IncludeTopicAuthorizedOperations: true, IncludeClusterAuthorizedOperations: true,
	}).(*kmsg.MetadataResponse)
	want("the topic", described.Topics[0].AuthorizedOperations, access.Write, access.Describe, access.AlterConfigs, access.DescribeConfigs)
	want("the cluster, without describe", described.AuthorizedOperations)

	groups := client.must(&kmsg.DescribeGroupsRequest{Groups: []string{s.name}, IncludeAuthorizedOperations: true}).(*kmsg.DescribeGroupsResponse)
	want("the group", groups.Groups[0].AuthorizedOperations, access.Read, access.Describe)

	root.must(granting(client.user, onCluster(access.Describe).in(s)))
	cluster := client.must(&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true}).(*kmsg.DescribeClusterResponse)
	want("the cluster", cluster.ClusterAuthorizedOperations, access.Create, access.Describe)
}

// A fetch that waits when its right or its password goes must not get the next record. Only the
// first is an error that a consumer takes as final.
func testRevocation(t *testing.T, c *testcluster.Cluster) {
	wantCutOff(t, c, kerr.TopicAuthorizationFailed, func(name string) kmsg.Request { return revoking(name) })
	wantCutOff(t, c, kerr.NotLeaderForPartition, func(name string) kmsg.Request { return settingPassword(t, user{name, "another"}) })
}

func wantCutOff(t *testing.T, c *testcluster.Cluster, want *kerr.Error, change func(user string) kmsg.Request) {
	root := dialAs(t, c, testcluster.Admin)
	s := newScene(root, topic)
	client := dialByPassword(t, c, newUser(t, c, onTopic(access.Read).in(s)))
	client.must(s.fetch())
	waiting := s.fetch().(*kmsg.FetchRequest)
	waiting.MinBytes, waiting.MaxWaitMillis = 1, 60_000
	client.send(waiting)
	root.must(change(client.user))
	record(s)
	resp, err := client.receive(waiting)
	if want.Retriable && errors.Is(err, io.EOF) {
		return // The change overtook the fetch, which closes the connection.
	}
	testcluster.Must(t, err)
	if wantErrors(t, "the fetch", resp, want); len(resp.(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches) > 0 {
		t.Error("it got the record")
	}
}

func testDenialLog(t *testing.T, c *testcluster.Cluster) {
	root := dialAs(t, c, testcluster.Admin)
	s, client := newScene(root), dialWith(root, c)
	// Neither a list nor a name that poses as a line of the log may add one.
	client.must(&kmsg.MetadataRequest{})
	client.ask(&kmsg.DescribeGroupsRequest{Groups: []string{"g\nforged \x1b[2J"}})
	client.ask(s.produce())
	wantLogged(t, c, "[WARN]", "denied: principal=User:"+client.user+" host=127.0.0.1 operation=write resource_type=topic resource="+s.name)
	if log := c.Node(1).Log(); strings.Count(log, "denied: principal=User:"+client.user) != 2 || strings.Contains(log, "\nforged") || strings.Contains(log, "\x1b") {
		t.Errorf("the log ends with %q", log[len(log)-600:])
	}
}
