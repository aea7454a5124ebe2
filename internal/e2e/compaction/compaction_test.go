package compaction

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"highwater/internal/e2e/runbook"
	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

var quickCleaner = testcluster.Set("log.cleaner.backoff.ms", "50")

// eager has a topic compacted, and rid of its tombstones, as soon as can be.
var eager = []string{"cleanup.policy=compact", "segment.ms=100", "delete.retention.ms=0", "min.cleanable.dirty.ratio=0"}

func put(t *testing.T, c *testcluster.Cluster, topic string, lines ...string) {
	t.Helper()
	c.MustRun(t, strings.Join(lines, "\n"), "produce", topic, "--key-separator", "=")
}

func remove(t *testing.T, c *testcluster.Cluster, topic, key string) {
	t.Helper()
	c.MustRun(t, fmt.Sprintf(`{"key":%q,"value":null}`, key), "produce", topic, "--format", "json")
}

// read returns a topic's records as OFFSET:KEY=VALUE.
func read(t *testing.T, c *testcluster.Cluster, topic string) []string {
	t.Helper()
	return strings.Fields(c.MustRun(t, "", "consume", topic, "--until-end", "--template", `%o:%k=%v\n`))
}

func await(t *testing.T, c *testcluster.Cluster, topic string, want ...string) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprintf("%s to hold %v", topic, want), func() error {
		if got := read(t, c, topic); !slices.Equal(got, want) {
			return fmt.Errorf("it holds %.200s", fmt.Sprint(got))
		}
		return nil
	})
}

// onDisk reports whether a text is in the segments of a topic's first partition.
func onDisk(n *testcluster.Node, topic, text string) bool {
	paths, _ := filepath.Glob(filepath.Join(n.Dir, topic+"-0", "*.log"))
	return slices.ContainsFunc(paths, func(path string) bool {
		data, _ := os.ReadFile(path) // The cleaner may have just removed it.
		return strings.Contains(string(data), text)
	})
}

func TestAKeyDeletedWhileAReplicaIsDownDoesNotComeBack(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, quickCleaner, testcluster.Set("leader.imbalance.check.interval.seconds", "1"),
		testcluster.Set("replica.lag.time.max.ms", "1000"))
	c.CreateTopic("users", 1, 3, eager...)
	put(t, c, "users", "alice=her-secret", "bob=1")
	c.WaitInSync("users")
	absent := c.Leader("users", 0) // It is the preferred leader, and so will lead again.
	absent.Kill()

	remove(t, c, "users", "alice")
	put(t, c, "users", "bob=2")
	await(t, c, "users", "2:alice=", "3:bob=2")
	// A later tombstone goes from a topic that has all its replicas, so this one has had its chance.
	c.CreateTopic("witness", 1, 2, eager...)
	remove(t, c, "witness", "anyone")
	await(t, c, "witness")
	if got := read(t, c, "users"); len(got) != 2 || !onDisk(absent, "users", "her-secret") {
		t.Fatalf("while a replica with the old value is down, the log holds %v", got)
	}

	absent.Start()
	await(t, c, "users", "3:bob=2")
	if onDisk(absent, "users", "her-secret") {
		t.Error("the tombstone is gone, and the replica that was down still has the value")
	}
	testcluster.Eventually(t, "that replica to lead, with the key gone from all", func() error {
		if leader := c.Leader("users", 0); leader != absent {
			return fmt.Errorf("node %d leads", leader.ID)
		}
		for _, n := range c.Nodes() {
			if onDisk(n, "users", "alice") {
				return fmt.Errorf("node %d has the key", n.ID)
			}
		}
		return nil
	})
	if got := read(t, c, "users"); !slices.Equal(got, []string{"3:bob=2"}) {
		t.Errorf("the replica that was down serves %v", got)
	}
}

func TestManyPassesThroughKills(t *testing.T) {
	t.Parallel()
	const keys, rounds = 600, 4 // The budget holds about 140 keys.
	c := testcluster.Start(t, quickCleaner, testcluster.Set("log.cleaner.dedupe.buffer.size", "4KiB"))
	c.CreateTopic("prices", 1, 3, eager...)
	var want []string
	for round := range rounds {
		var lines []string
		want = nil
		for key := range keys {
			lines = append(lines, fmt.Sprintf("%d=%d", key, round))
			want = append(want, fmt.Sprintf("%d:%s", round*keys+key, lines[key]))
		}
		put(t, c, "prices", lines...)
		victim := c.Nodes()[round%3]
		victim.Kill()
		victim.Start()
		victim.WaitReady()
	}
	await(t, c, "prices", want...)
}

func TestCommitsAloneDoNotGrowALog(t *testing.T) {
	t.Parallel()
	const commits, metadataBytes, bound = 300, 1000, 32 << 10
	c := testcluster.Start(t, quickCleaner)
	c.CreateTopic("orders", 1, 3, "segment.bytes=8KiB")
	put(t, c, "orders", "a=1", "a=2") // Retention keeps these, and so all segments after them.
	admin := kadm.NewClient(c.Kafka())
	var last string
	for n := range commits {
		last = fmt.Sprintf("%0*d", metadataBytes, n)
		var offsets kadm.Offsets
		offsets.Add(kadm.Offset{Topic: "orders", At: 1, LeaderEpoch: -1, Metadata: last})
		if err := admin.CommitAllOffsets(t.Context(), "billing", offsets); err != nil {
			t.Fatal(err)
		}
	}
	testcluster.Eventually(t, "the commits to be dropped", func() error {
		for _, r := range c.Describe("orders").Partitions[0].Replicas {
			if r.SizeBytes == nil || *r.SizeBytes > bound || *r.LastIndex < commits {
				return fmt.Errorf("node %d has not done it", r.ID)
			}
		}
		return nil
	})

	c.KillAll()
	c.StartAll()
	await(t, c, "orders", "0:a=1", "1:a=2")
	testcluster.Eventually(t, "the last commit", func() error {
		offsets, err := admin.FetchOffsets(t.Context(), "billing")
		if o, _ := offsets.Lookup("orders", 0); err == nil && (o.At != 1 || o.Metadata != last) {
			err = fmt.Errorf("got %+v", o)
		}
		return err
	})
}

func TestRunbook(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, quickCleaner)
	c.CreateTopic("users", 1, 3)
	put(t, c, "users", "alice=her-secret", "bob=1", "bob=2")

	page := runbook.Open(t, c, "compaction")
	page.Run("highwater topic alter users --set cleanup.policy=compact")
	page.Run("echo")
	page.Run("highwater topic alter")
	page.Until("highwater consume", "absent")
	page.Run("highwater topic describe")
	page.Run("highwater topic alter")
	await(t, c, "users", "2:bob=2")
	for _, n := range c.Nodes() {
		if onDisk(n, "users", "her-secret") {
			t.Errorf("node %d still has the value", n.ID)
		}
	}
}
