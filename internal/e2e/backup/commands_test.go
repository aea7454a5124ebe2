package backup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"highwater/internal/testcluster"
)

func lines(format string, n int) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format+"\n", i)
	}
	return out.String()
}

func bounds(c *testcluster.Cluster, topic string) (all []string) {
	c.WaitInSync(topic)
	for _, p := range c.Describe(topic).Partitions {
		all = append(all, fmt.Sprint(*p.LogStartOffset, *p.HighWatermark))
	}
	return all
}

func TestFromThreeNodesToOneAndBack(t *testing.T) {
	quick := testcluster.Set("log.cleaner.backoff.ms", "50")
	three := testcluster.Start(t, quick)
	longest := strings.Repeat("n", 249)
	three.CreateTopic("stamped", 3, 3, "message.timestamp.type=LogAppendTime", "min.insync.replicas=2")
	three.CreateTopic("compacted", 1, 3, "cleanup.policy=compact", "segment.bytes=1024", "min.cleanable.dirty.ratio=0")
	three.CreateTopic(longest, 1, 3)
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		ends(t, three.Run(lines("k%d:"+codec, 30), "produce", "stamped", "--key-separator", ":", "--compression", codec, "--header", "h=1"), 0)
	}
	ok(t, three, "topic", "trim", "stamped", "--partition", "1", "--before", "3")
	ends(t, three.Run("a\nb\n", "produce", longest), 0)
	ok(t, three, "topic", "trim", longest, "--partition", "0", "--before", "2")
	for _, keys := range []int{200, 100} {
		ends(t, three.Run(lines("k%d:value", keys), "produce", "compacted", "--key-separator", ":", "--compression", "none"), 0)
	}
	ends(t, three.Run("last:"+strings.Repeat("v", 2000), "produce", "compacted", "--key-separator", ":", "--compression", "none"), 0)
	testcluster.Eventually(t, "compaction", func() error {
		if n := len(records(t, three, "compacted")); n != 201 {
			return fmt.Errorf("%d records are left", n)
		}
		return nil
	})

	move := func(from, to *testcluster.Cluster, flags []string, notices ...string) {
		dir := t.TempDir()
		ok(t, from, "backup", dir)
		ends(t, to.Run("", append([]string{"restore", dir}, flags...)...), 0, notices...)
		for _, topic := range []string{"stamped", "compacted", longest} {
			same(t, topic, records(t, to, topic), records(t, from, topic))
			same(t, "the bounds of "+topic, bounds(to, topic), bounds(from, topic))
		}
		ends(t, to.Run("new\n", "produce", "stamped"), 0)
		from.StopAll()
	}
	one := testcluster.Start(t, quick, testcluster.Nodes(1))
	move(three, one, nil, "had 3 replicas, and gets 1", "min.insync.replicas=1 in place of 2")
	three = testcluster.Start(t, quick)
	move(one, three, []string{"--replicas", "3", "--set", "min.insync.replicas=2"})
	status := three.Describe("stamped")
	if len(status.Partitions[0].Replicas) != 3 || fmt.Sprint(status.Settings) != "map[message.timestamp.type:LogAppendTime min.insync.replicas:2]" {
		t.Fatalf("the topic is %+v", status)
	}
}

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	c, dir := testcluster.Start(t, testcluster.Nodes(1)), t.TempDir()
	for _, topic := range []string{"orders", "payments"} {
		c.CreateTopic(topic, 1, 1)
		ends(t, c.Run(lines("%d", 5), "produce", topic), 0)
	}
	for want, args := range map[string][]string{
		"name the directory":      {"backup"},
		"--topic is empty":        {"backup", dir, "--topic="},
		"--until takes a time":    {"restore", dir, "--until", "1700000000000"},
		"cannot be used together": {"restore", dir, "--verify-only", "--replicas", "1"},
	} {
		ends(t, c.Run("", args...), 2, want)
	}
	ends(t, c.Run("", "restore", dir), 1, "holds no backup")
	ends(t, c.Run("", "restore", dir+"/absent"), 1, "no such file")
	ends(t, c.Run("", "backup", dir, "--topic", "order"), 1, `did you mean "orders"`)
	ok(t, c, "backup", dir)
	ends(t, c.Run("", "restore", filepath.Join(dir, "manifest.json")), 1, "name the directory")
	ends(t, c.Run("", "restore", dir, "--topic", "order\x1b"), 1, `no topic "order\x1b"; did you mean "orders"`)

	ok(t, c, "topic", "delete", "orders")
	ends(t, c.Run("", "restore", dir), 1, `"payments"`, "never overwrites")
	ok(t, c, "topic", "delete", "payments")
	files, _ := filepath.Glob(filepath.Join(dir, "data", "*payments*"))
	testcluster.Must(t, os.Truncate(files[0], 10))
	ends(t, c.Run("", "restore", dir), 1, files[0]+" is cut short")
	ends(t, c.Run("", "restore", dir, "--verify-only"), 1, files[0])
	ends(t, c.Run("", "topic", "delete", "orders"), 1, "does not exist") // not even hidden

	ok(t, c, "restore", dir, "--topic", "orders")
	same(t, "the intact topic", []string{ok(t, c, "consume", "orders", "--until-end").Stdout}, []string{lines("%d", 5)})
}

// A partition whose only replica is on a stopped node holds the backup up until the test kills it.
func TestABackupThatIsKilledFreesItsDirectory(t *testing.T) {
	c, dir := testcluster.Start(t), t.TempDir()
	c.CreateTopic("orders", 3, 1)
	ends(t, c.Run(lines("%d:value", 100), "produce", "orders", "--key-separator", ":"), 0)
	want := records(t, c, "orders")
	exists := func(pattern ...string) {
		testcluster.Eventually(t, filepath.Join(pattern...), func() error {
			if found, _ := filepath.Glob(filepath.Join(pattern...)); len(found) == 0 {
				return os.ErrNotExist
			}
			return nil
		})
	}

	c.Node(3).Stop()
	p := testcluster.Spawn(t, c.Command("backup", dir, "--timeout", "1h"))
	exists(dir, "manifest.pending")
	ends(t, c.Run("", "backup", dir), 1, "in use by another backup")
	p.Kill()
	ends(t, c.Run("", "restore", dir, "--verify-only"), 1, "the backup was interrupted")
	c.StartAll()
	ends(t, c.Run("", "backup", dir), 0, "going on")

	ok(t, c, "topic", "delete", "orders")
	ok(t, c, "restore", dir)
	same(t, "the records", records(t, c, "orders"), want)
}

func TestARestoreThatFailsLateStaysHiddenUntilItIsRunAgain(t *testing.T) {
	c, dir := testcluster.Start(t, testcluster.Nodes(1)), t.TempDir()
	c.CreateTopic("orders", 1, 1)
	ends(t, c.Run(lines("%d", 5), "produce", "orders"), 0)
	offsets := kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: "orders", At: 3, LeaderEpoch: -1, Metadata: "twelve bytes"})
	testcluster.Must(t, kadm.NewClient(c.Kafka()).CommitAllOffsets(t.Context(), "billing", offsets))
	ok(t, c, "backup", dir)
	ok(t, c, "topic", "delete", "orders")

	c.StopAll()
	c.Node(1).Start("--set", "offset.metadata.max.bytes=5")
	c.Node(1).WaitReady()
	ends(t, c.Run("", "restore", dir), 1, `group "billing"`, "OFFSET_METADATA_TOO_LARGE", "run the same command again")
	ends(t, c.Run("x\n", "produce", "orders"), 1, "does not exist")
	ends(t, c.Run("", "topic", "create", "orders"), 1, "is being restored")

	c.StopAll()
	c.StartAll()
	if s := summarize(t, c, "restore", dir); s.CopiedBytes != 0 {
		t.Fatalf("it has sent the records again: %+v", s)
	}
	same(t, "what the group reads", []string{ok(t, c, "consume", "orders", "--group", "billing", "--until-end").Stdout}, []string{"3\n4\n"})
}
