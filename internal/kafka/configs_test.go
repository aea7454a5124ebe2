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

const (
	topicType  = kmsg.ConfigResourceTypeTopic
	brokerType = kmsg.ConfigResourceTypeBroker
)

func (c *client) describe(version int16, r resource, keys ...string) kmsg.DescribeConfigsResponseResource {
	c.t.Helper()
	in := kmsg.DescribeConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name, ConfigNames: keys}
	req := &kmsg.DescribeConfigsRequest{IncludeSynonyms: true, IncludeDocumentation: true, Resources: []kmsg.DescribeConfigsRequestResource{in, in}}
	got := ask[*kmsg.DescribeConfigsResponse](c, at(version, req)).Resources
	if len(got) != 1 {
		c.t.Fatalf("a repeated resource got %d answers", len(got))
	}
	return got[0]
}

// wantSet fails unless exactly these values are set on the topic.
func (c topicClient) wantSet(want ...string) {
	c.t.Helper()
	var got []string
	for _, config := range c.describe(4, resource{topicType, c.topic}).Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			got = append(got, config.Name+"="+*config.Value)
		}
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("the topic has %q, want %q", got, want)
	}
}

func testDescribeConfigs(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 1, "min.insync.replicas=2")
	for _, version := range versionsOf(kmsg.DescribeConfigs) {
		for key, want := range map[string]struct {
			value    string
			source   kmsg.ConfigSource
			kind     kmsg.ConfigType
			synonyms int
		}{
			"min.insync.replicas": {"2", kmsg.ConfigSourceDynamicTopicConfig, kmsg.ConfigTypeInt, 2},
			"segment.ms":          {"3600000", kmsg.ConfigSourceStaticBrokerConfig, kmsg.ConfigTypeLong, 2},
			"cleanup.policy":      {"delete", kmsg.ConfigSourceDefaultConfig, kmsg.ConfigTypeList, 1},
		} {
			configs := c.describe(version, resource{topicType, c.topic}, key, key, "unheard.of").Configs
			if len(configs) != 1 {
				t.Fatalf("version %d, %s: got %+v", version, key, configs)
			}
			got := configs[0]
			if got.Name != key || *got.Value != want.value || got.ReadOnly ||
				version == 0 && got.IsDefault != (want.source == kmsg.ConfigSourceDefaultConfig) ||
				version >= 1 && (got.Source != want.source || len(got.ConfigSynonyms) != want.synonyms) ||
				version >= 3 && (got.ConfigType != want.kind || got.Documentation == nil) {
				t.Errorf("version %d: got %+v with value %s, want %+v", version, got, *got.Value, want)
			}
		}
	}

	if got := c.describe(4, resource{brokerType, fmt.Sprint(c.leader.ID)}, "log.roll.ms").Configs; len(got) != 1 || *got[0].Value != "3600000" || !got[0].ReadOnly {
		t.Errorf("the node's own setting: got %+v", got)
	}
	for r, want := range map[resource]*kerr.Error{
		{brokerType, ""}:                           nil,
		{brokerType, "9"}:                          kerr.InvalidRequest,
		{topicType, "nowhere"}:                     kerr.UnknownTopicOrPartition,
		{topicType, "no where"}:                    kerr.InvalidTopicException,
		{kmsg.ConfigResourceTypeBrokerLogger, "1"}: kerr.InvalidRequest,
	} {
		got := c.describe(4, r)
		if wantCode(t, fmt.Sprint(r), got.ErrorCode, want); len(got.Configs) > 0 {
			t.Errorf("%v: got %+v", r, got.Configs)
		}
	}
}

func testAlterConfigs(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 1, "min.insync.replicas=2")
	request := func(r resource, settings ...string) *kmsg.AlterConfigsRequest {
		in := kmsg.AlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
		for _, setting := range settings {
			key, value := splitSetting(setting)
			in.Configs = append(in.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: key, Value: value})
		}
		return at(2, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{in}})
	}
	alter := func(what string, req *kmsg.AlterConfigsRequest, want *kerr.Error) {
		t.Helper()
		wantCode(t, what, ask[*kmsg.AlterConfigsResponse](c.client, req).Resources[0].ErrorCode, want)
	}
	topic := resource{topicType, c.topic}
	dryRun, repeated := request(topic), request(topic)
	dryRun.ValidateOnly, repeated.Resources = true, slices.Repeat(repeated.Resources, 2)
	alter("a dry run", dryRun, nil)
	alter("a repeated resource", repeated, kerr.InvalidRequest)
	alter("a repeated key", request(topic, "segment.ms=1", "segment.ms=2"), kerr.InvalidRequest)
	alter("a null value", request(topic, "segment.ms"), kerr.InvalidRequest)
	alter("one bad value", request(topic, "segment.ms=1000", "segment.bytes=soon"), kerr.InvalidConfig)
	alter("an unknown topic", request(resource{topicType, "nowhere"}), kerr.UnknownTopicOrPartition)
	alter("a node", request(resource{brokerType, "1"}, "num.partitions=2"), kerr.InvalidRequest)
	c.wantSet("min.insync.replicas=2")

	for _, version := range versionsOf(kmsg.AlterConfigs) {
		setting := fmt.Sprint("max.message.bytes=", 100+version)
		alter(setting, at(version, request(topic, setting)), nil)
		c.wantSet(setting)
	}
	large := produceRequest(c.topic, 0, plain(strings.Repeat("x", 100)))
	wantCode(t, "a batch above the new limit", c.produce(large).ErrorCode, kerr.MessageTooLarge)
}

func testIncrementalAlterConfigs(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 1, "min.insync.replicas=2")
	edit := func(version int16, dryRun bool, op kmsg.IncrementalAlterConfigOp, setting string, want *kerr.Error) {
		t.Helper()
		key, value := splitSetting(setting)
		req := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: dryRun, Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			{ResourceType: topicType, ResourceName: c.topic, Configs: []settingEdit{{Name: key, Op: op, Value: value}}},
		}}
		wantCode(t, fmt.Sprint(op, " ", setting), ask[*kmsg.IncrementalAlterConfigsResponse](c.client, at(version, req)).Resources[0].ErrorCode, want)
	}
	for _, version := range versionsOf(kmsg.IncrementalAlterConfigs) {
		edit(version, false, kmsg.IncrementalAlterConfigOpSet, "segment.ms=1m", nil)
		c.wantSet("min.insync.replicas=2", "segment.ms=60000")
		edit(version, false, kmsg.IncrementalAlterConfigOpDelete, "segment.ms", nil)
		c.wantSet("min.insync.replicas=2")
	}
	edit(1, true, kmsg.IncrementalAlterConfigOpSet, "segment.ms=1m", nil)
	edit(1, true, kmsg.IncrementalAlterConfigOpSet, "segment.ms=never", kerr.InvalidConfig)
	edit(1, false, kmsg.IncrementalAlterConfigOpSet, "segment.ms", kerr.InvalidRequest)
	edit(1, false, kmsg.IncrementalAlterConfigOpDelete, "unheard.of", kerr.InvalidConfig)
	edit(1, false, kmsg.IncrementalAlterConfigOpAppend, "segment.ms=1", kerr.InvalidConfig)
	edit(1, false, kmsg.IncrementalAlterConfigOpAppend, "cleanup.policy=shred", kerr.InvalidConfig)
	edit(1, false, kmsg.IncrementalAlterConfigOpSubtract, "cleanup.policy=delete", kerr.InvalidConfig)
	edit(1, false, 9, "segment.ms=1", kerr.InvalidRequest)
	c.wantSet("min.insync.replicas=2")

	edit(1, false, kmsg.IncrementalAlterConfigOpAppend, "cleanup.policy=delete", nil)
	edit(1, false, kmsg.IncrementalAlterConfigOpSubtract, "cleanup.policy=compact", nil)
	c.wantSet("cleanup.policy=delete", "min.insync.replicas=2")
}
