package compat

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
)

// contents lists all that clients can see in a cluster, a line for each thing. A fixture holds the
// list from when it was made, so the form of a line never changes.
type contents struct {
	*testing.T
	cluster *testcluster.Cluster
	admin   *kadm.Client
	lines   []string
}

// The lines of what a backup leaves out begin or end so.
const (
	clusterOnly = "cluster "
	undecided   = `"undecided"`
)

func (c *contents) add(format string, a ...any) { c.lines = append(c.lines, fmt.Sprintf(format, a...)) }

func contentsOf(t *testing.T, cluster *testcluster.Cluster) []string {
	c := &contents{T: t, cluster: cluster, admin: kadm.NewClient(cluster.Kafka())}
	topics := c.topics()
	c.records(topics)
	c.groups()
	c.transactions()
	c.access()
	return c.lines
}

func backedUp(lines []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return strings.HasPrefix(line, clusterOnly) || strings.HasSuffix(line, undecided)
	})
}

// section puts the lines that are added until the call of its result in order.
func (c *contents) section() (end func()) {
	from := len(c.lines)
	return func() { slices.Sort(c.lines[from:]) }
}

func (c *contents) topics() []string {
	defer c.section()()
	m, err := c.admin.Metadata(c.Context())
	testcluster.Must(c, err)
	c.add(clusterOnly+"id %s", m.Cluster)
	names := m.Topics.Names()
	starts, err := c.admin.ListStartOffsets(c.Context(), names...)
	testcluster.Must(c, err)
	testcluster.Must(c, starts.Error())
	starts.Each(func(o kadm.ListedOffset) {
		topic := m.Topics[o.Topic]
		c.add("partition %s-%d starts at %d", o.Topic, o.Partition, o.Offset)
		c.add(clusterOnly+"partition %s-%d of topic id %s is on %v", o.Topic, o.Partition, topic.ID, topic.Partitions[o.Partition].Replicas)
	})
	configs, err := c.admin.DescribeTopicConfigs(c.Context(), names...)
	testcluster.Must(c, err)
	for _, topic := range configs {
		for _, s := range topic.Configs {
			if s.Source == kmsg.ConfigSourceDynamicTopicConfig {
				c.add("setting %s %s=%s", topic.Name, s.Key, s.MaybeValue())
			}
		}
	}
	return names
}

func (c *contents) records(topics []string) {
	defer c.section()()
	read := func(isolation string) (records []string) {
		args := append([]string{"consume", "--until-end", "--isolation", isolation, "--format", "json"}, topics...)
		for line := range strings.Lines(c.cluster.MustRun(c, "", args...)) {
			var r struct {
				Topic                        string
				Partition, Offset, Timestamp int64
				Headers, Key, Value          json.RawMessage
			}
			testcluster.Must(c, json.Unmarshal([]byte(line), &r))
			records = append(records, fmt.Sprintf("%s-%d@%d time %d headers %s key %s value %s", r.Topic, r.Partition, r.Offset, r.Timestamp, r.Headers, r.Key, r.Value))
		}
		return records
	}
	all, committed := read("uncommitted"), read("committed")
	for _, record := range committed {
		c.add("record %s", record)
	}
	for _, record := range all {
		if !slices.Contains(committed, record) {
			c.add("uncommitted record %s", record)
		}
	}
}

func (c *contents) groups() {
	defer c.section()()
	groups, err := c.admin.ListGroups(c.Context())
	testcluster.Must(c, err)
	for _, group := range groups.Groups() {
		offsets, err := c.admin.FetchOffsets(c.Context(), group)
		testcluster.Must(c, err)
		testcluster.Must(c, offsets.Error())
		offsets.Each(func(o kadm.OffsetResponse) {
			c.add("group %s is at %s-%d@%d leader epoch %d metadata %q", group, o.Topic, o.Partition, o.At, o.LeaderEpoch, o.Metadata)
		})
	}
}

func (c *contents) transactions() {
	defer c.section()()
	all, err := c.admin.ListTransactions(c.Context(), nil, nil)
	testcluster.Must(c, err)
	for id, t := range all {
		if id == openID {
			t.State = "open, until it times out"
		}
		c.add(clusterOnly+"transactional id %s of producer %d is %s", id, t.ProducerID, t.State)
	}
}

func (c *contents) access() {
	defer c.section()()
	users, err := c.admin.DescribeUserSCRAMs(c.Context())
	testcluster.Must(c, err)
	for name, user := range users {
		for _, credential := range user.CredInfos {
			c.add(clusterOnly+"user %s has %s of %d iterations", name, credential.Mechanism, credential.Iterations)
		}
	}
	all := kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Operations().Allow().AllowHosts().Deny().DenyHosts()
	found, err := c.admin.DescribeACLs(c.Context(), all)
	testcluster.Must(c, err)
	for _, rules := range found {
		testcluster.Must(c, rules.Err)
		for _, r := range rules.Described {
			c.add(clusterOnly+"rule %s %s from %s to %s %s %s %s", r.Permission, r.Principal, r.Host, r.Operation, r.Pattern, r.Type, r.Name)
		}
	}
	quotas, err := c.admin.DescribeClientQuotas(c.Context(), false, nil)
	testcluster.Must(c, err)
	for _, q := range quotas {
		for _, v := range q.Values {
			c.add(clusterOnly+"quota of %s %s=%.0f", q.Entity, v.Key, v.Value)
		}
	}
}
