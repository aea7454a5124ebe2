package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/clientcmd/backup"
	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// ends checks a result's exit code, and that its stderr holds each of the texts.
func ends(t testing.TB, result testcluster.Result, code int, texts ...string) testcluster.Result {
	t.Helper()
	if result.ExitCode != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(result.Stderr, text) }) {
		t.Fatalf("want exit code %d and %q, got %v", code, texts, result)
	}
	return result
}

func ok(t testing.TB, c *testcluster.Cluster, args ...string) testcluster.Result {
	t.Helper()
	return ends(t, c.Run("", args...), 0)
}

func summarize(t testing.TB, c *testcluster.Cluster, args ...string) (s backup.Summary) {
	t.Helper()
	testcluster.Must(t, json.Unmarshal([]byte(ok(t, c, append(args, "--format", "json")...).Stdout), &s))
	return s
}

// records returns all that a consumer learns of a topic's records, in an order that does not depend on timing.
func records(t *testing.T, c *testcluster.Cluster, topic string) []string {
	t.Helper()
	return slices.Sorted(strings.Lines(ok(t, c, "consume", topic, "--until-end", "--format", "json").Stdout))
}

func same[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %d: %.1000s\nwant %d: %.1000s", what, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

// destroy leaves nothing of a cluster.
func destroy(c *testcluster.Cluster) {
	c.KillAll()
	for _, n := range c.Nodes() {
		n.Wipe()
	}
}

var prompt = kgo.MetadataMinAge(50 * time.Millisecond)

// member joins a group with franz-go, which checks the leader epoch of each position that it resumes
// from. A partition without a position is an error, rather than a reason to start anywhere.
func member(c *testcluster.Cluster, group string, opts ...kgo.Opt) *kgo.Client {
	return c.Kafka(append([]kgo.Opt{
		prompt, kgo.ConsumerGroup(group), kgo.DisableAutoCommit(), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.HeartbeatInterval(100 * time.Millisecond), kgo.ConsumeResetOffset(kgo.NewOffset().AtCommitted()),
	}, opts...)...)
}

// poll returns the next n records, and fails on any error, such as franz-go's report of data loss.
func poll(t *testing.T, consumer *kgo.Client, n int) (all []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	defer cancel()
	for len(all) < n {
		fetches := consumer.PollRecords(ctx, n-len(all))
		testcluster.Must(t, fetches.Err())
		all = append(all, fetches.Records()...)
	}
	return all
}
