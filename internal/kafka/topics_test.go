package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
)

func newTopicSpec(name string, partitions int32, replicas int16, settings ...string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, setting := range settings {
		key, value := splitSetting(setting)
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: value})
	}
	return topic
}

// splitSetting takes KEY=VALUE, or KEY for a null value.
func splitSetting(setting string) (string, *string) {
	if key, value, ok := strings.Cut(setting, "="); ok {
		return key, &value
	}
	return setting, nil
}

func assigned(topic kmsg.CreateTopicsRequestTopic, replicas ...[]int32) kmsg.CreateTopicsRequestTopic {
	topic.NumPartitions, topic.ReplicationFactor = -1, -1
	for p, r := range slices.Backward(replicas) { // their order must not matter
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(p), Replicas: r})
	}
	return topic
}

func createRequest(version int16, topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return at(version, &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: topics})
}

func createTopic(c *client, version int16, topic kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	c.t.Helper()
	return ask[*kmsg.CreateTopicsResponse](c, createRequest(version, topic)).Topics[0]
}

func deleteTopics(c *client, version int16, names ...string) []kmsg.DeleteTopicsResponseTopic {
	c.t.Helper()
	req := &kmsg.DeleteTopicsRequest{TimeoutMillis: 60_000, TopicNames: names}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return ask[*kmsg.DeleteTopicsResponse](c, at(version, req)).Topics
}

func (c *client) wantReplicas(topic, want string) {
	c.t.Helper()
	var got [][]int32
	for _, p := range c.topicMetadata(topic).Partitions {
		got = append(got, p.Replicas)
	}
	if fmt.Sprint(got) != want {
		c.t.Errorf("%s has the replicas %v, want %s", topic, got, want)
	}
}

func testCreateTopics(t *testing.T, cluster *testcluster.Cluster) {
	clients := []*client{dial(t, cluster.Node(1).Addr), dial(t, cluster.Node(2).Addr), dial(t, cluster.Node(3).Addr)}
	for _, version := range versionsOf(kmsg.CreateTopics) {
		name := fmt.Sprint("created.", version)
		got := createTopic(clients[version%3], version, newTopicSpec(name, -1, -1, "segment.bytes=1MiB"))
		wantCode(t, name, got.ErrorCode, nil)
		seen := clients[(version+1)%3].topicMetadata(name)
		if seen.ErrorCode != 0 || len(seen.Partitions) != 1 || len(seen.Partitions[0].Replicas) != 3 || seen.Partitions[0].Leader < 0 {
			t.Errorf("right after its creation, another node sees %+v", seen)
		}
		set := slices.ContainsFunc(got.Configs, func(c kmsg.CreateTopicsResponseTopicConfig) bool {
			return c.Name == "segment.bytes" && *c.Value == "1048576" && c.Source == int8(kmsg.ConfigSourceDynamicTopicConfig)
		})
		if version >= 5 && (got.NumPartitions != 1 || got.ReplicationFactor != 3 || !set) || version >= 7 && got.TopicID != seen.TopicID {
			t.Errorf("version %d: got %+v", version, got)
		}
	}

	c := clients[0]
	wantCode(t, "an assignment", createTopic(c, 7, assigned(newTopicSpec("assigned", 0, 0), []int32{3, 1}, []int32{2, 3})).ErrorCode, nil)
	c.wantReplicas("assigned", "[[3 1] [2 3]]")

	dryRun := createRequest(7, newTopicSpec("refused", 2, 2))
	dryRun.ValidateOnly = true
	if got := ask[*kmsg.CreateTopicsResponse](c, dryRun).Topics[0]; got.ErrorCode != 0 || got.NumPartitions != 2 || got.ReplicationFactor != 2 {
		t.Errorf("a dry run: got %+v", got)
	}

	fine := newTopicSpec("refused", 1, 1)
	withCounts, withGap := assigned(fine, []int32{1}), assigned(fine, []int32{1})
	withCounts.NumPartitions, withGap.ReplicaAssignment[0].Partition = 1, 1
	for name, test := range map[string]struct {
		topic kmsg.CreateTopicsRequestTopic
		want  *kerr.Error
	}{
		"exists":                {newTopicSpec("created.0", 1, 1), kerr.TopicAlreadyExists},
		"collides":              {newTopicSpec("created_0", 1, 1), kerr.InvalidTopicException},
		"a path":                {newTopicSpec("../up", 1, 1), kerr.InvalidTopicException},
		"no partitions":         {newTopicSpec("refused", 0, 1), kerr.InvalidPartitions},
		"-2 partitions":         {newTopicSpec("refused", -2, 1), kerr.InvalidPartitions},
		"2^31 partitions":       {newTopicSpec("refused", 1<<31-1, 1), kerr.InvalidPartitions},
		"no replicas":           {newTopicSpec("refused", 1, 0), kerr.InvalidReplicationFactor},
		"too many replicas":     {newTopicSpec("refused", 1, 4), kerr.InvalidReplicationFactor},
		"unknown setting":       {newTopicSpec("refused", 1, 1, "segment.byte=1MiB"), kerr.InvalidConfig},
		"bad value":             {newTopicSpec("refused", 1, 1, "segment.bytes=1"), kerr.InvalidConfig},
		"null value":            {newTopicSpec("refused", 1, 1, "segment.bytes"), kerr.InvalidConfig},
		"unknown node":          {assigned(fine, []int32{9}), kerr.InvalidReplicaAssignment},
		"a node twice":          {assigned(fine, []int32{1, 1}), kerr.InvalidReplicaAssignment},
		"no node":               {assigned(fine, []int32{}), kerr.InvalidReplicaAssignment},
		"a missing partition":   {withGap, kerr.InvalidReplicaAssignment},
		"counts and assignment": {withCounts, kerr.InvalidRequest},
	} {
		got := createTopic(c, 7, test.topic)
		if wantCode(t, name, got.ErrorCode, test.want); got.ErrorMessage == nil {
			t.Errorf("%s: no message", name)
		}
	}

	got := ask[*kmsg.CreateTopicsResponse](c, createRequest(7, fine, newTopicSpec("beside", 1, 1), fine)).Topics
	if len(got) != 2 || got[0].ErrorCode != kerr.InvalidRequest.Code || got[1].ErrorCode != 0 {
		t.Errorf("a repeated name beside another: got %+v", got)
	}
	wantCode(t, "after the refusals", c.topicMetadata("refused").ErrorCode, kerr.UnknownTopicOrPartition)
}

func testDeleteTopics(t *testing.T, cluster *testcluster.Cluster) {
	other := dial(t, cluster.Node(3).Addr)
	ids := map[[16]byte]bool{}
	for _, version := range versionsOf(kmsg.DeleteTopics) {
		c := newTopic(t, cluster, 1)
		id := c.topicMetadata(c.topic).TopicID
		if offset := c.store(0, plain("a")); offset != 0 || ids[id] {
			t.Fatalf("the topic made again has the id %x and starts at offset %d", id, offset)
		}
		ids[id] = true
		if got := deleteTopics(c.client, version, c.topic, c.topic); len(got) != 1 || got[0].ErrorCode != kerr.InvalidRequest.Code {
			t.Errorf("a repeated name: got %+v", got)
		}
		got := deleteTopics(c.client, version, "nowhere", c.topic)
		wantCode(t, "an unknown topic", got[0].ErrorCode, kerr.UnknownTopicOrPartition)
		wantCode(t, "deleting", got[1].ErrorCode, nil)
		wantCode(t, "afterwards", other.topicMetadata(c.topic).ErrorCode, kerr.UnknownTopicOrPartition)
	}

	c := newTopic(t, cluster, 1)
	id := c.topicMetadata(c.topic).TopicID
	for _, want := range []*kerr.Error{nil, kerr.UnknownTopicID} {
		req := &kmsg.DeleteTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: id}}}
		got := ask[*kmsg.DeleteTopicsResponse](c.client, at(6, req)).Topics[0]
		if wantCode(t, "deleting by id", got.ErrorCode, want); got.TopicID != id {
			t.Errorf("the answer is for the id %x, not %x", got.TopicID, id)
		}
	}
}

func testCreatePartitions(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 2)
	request := func(topic string, total int32, replicas ...[]int32) *kmsg.CreatePartitionsRequest {
		in := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: total}
		for _, r := range replicas {
			in.Assignment = append(in.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: r})
		}
		return at(3, &kmsg.CreatePartitionsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{in}})
	}
	grow := func(what string, req *kmsg.CreatePartitionsRequest, want *kerr.Error) {
		t.Helper()
		wantCode(t, what, ask[*kmsg.CreatePartitionsResponse](c.client, req).Topics[0].ErrorCode, want)
	}
	dryRun, repeated := request(c.topic, 9), request(c.topic, 9)
	dryRun.ValidateOnly, repeated.Topics = true, slices.Repeat(repeated.Topics, 2)
	grow("a dry run", dryRun, nil)
	grow("a repeated name", repeated, kerr.InvalidRequest)
	grow("the same count", request(c.topic, 2), kerr.InvalidPartitions)
	grow("a lower count", request(c.topic, 1), kerr.InvalidPartitions)
	grow("an unknown topic", request("nowhere", 3), kerr.UnknownTopicOrPartition)
	grow("a short assignment", request(c.topic, 4, []int32{2}), kerr.InvalidReplicaAssignment)
	grow("an assignment", request(c.topic, 3, []int32{2}), nil)
	c.wantReplicas(c.topic, "[[1] [1] [2]]")

	for _, version := range versionsOf(kmsg.CreatePartitions) {
		total := 4 + int32(version)
		grow(fmt.Sprint("version ", version), at(version, request(c.topic, total)), nil)
		if got := c.topicMetadata(c.topic).Partitions; len(got) != int(total) || got[total-1].Leader < 0 {
			t.Errorf("version %d: got %+v", version, got)
		}
	}
}
