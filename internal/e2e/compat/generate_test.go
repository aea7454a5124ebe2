package compat

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"highwater/internal/testcluster"
)

var fixtureName = flag.String("fixture", "", "make testdata/`NAME` with this release")

const (
	openID = "open"
	// openTimeout has to outlast the making of a fixture. It is short, as a test whose clock is behind
	// the fixture's waits for it.
	openTimeout = 8 * time.Second

	user, password = "alice", "only for the fixture"
	journalled     = "only in the journal"
)

// stamped is the time of every record. No topic has a limit on age.
var stamped = time.Date(2024, time.January, 31, 9, 0, 0, 0, time.UTC)

func record(topic string, partition int32, key, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Key: []byte(key), Value: []byte(value), Timestamp: stamped}
}

// author fills a cluster with some of everything that is stored.
type author struct {
	*testing.T
	*testcluster.Cluster
	admin *kadm.Client
}

func TestMakeFixture(t *testing.T) {
	if *fixtureName == "" {
		t.Skip("this is the generator of fixtures, which -fixture runs")
	}
	dir := filepath.Join("testdata", *fixtureName)
	if _, err := os.Stat(dir); err == nil {
		t.Fatalf("%s exists, and a released fixture is never made again", dir)
	}
	c := testcluster.New(t, testcluster.Secure(), testcluster.Set("log.cleaner.backoff.ms", "50"), testcluster.Set("log.retention.check.interval.ms", "50"))
	var peers []string
	for _, n := range c.Nodes() {
		n.Addr, n.PeerAddr = formerAddresses(n.ID)
		peers = append(peers, fmt.Sprintf("%d=%s", n.ID, n.PeerAddr))
	}
	start := func() {
		for _, n := range c.Nodes() {
			n.Start("--peers", strings.Join(peers, ","))
		}
		c.StartAll()
	}
	start()
	a, backup := author{t, c, kadm.NewClient(c.Kafka())}, t.TempDir()
	a.writePlain()
	a.writeCompacted()
	a.writeTrimmed()
	a.writeTransactions()
	a.writeAccess()
	c.MustRun(t, "", "backup", backup)
	c.StopAll() // so that checkpoints hold the above, and only logs what follows
	start()

	a.produce(kgo.NoCompression(), record("plain", 0, "later", "in the increment"))
	a.commit("billing", "plain", 1, 1, "")
	a.transact(c.Transactor("committed"), "ledger", "committed later", kgo.TryCommit)
	member := testcluster.Spawn(t, c.Command("consume", "plain", "--group", "listening", "--from", "latest", "--session-timeout", "1m"))
	member.WaitFor("ssigned")
	member.Kill() // and so stays in its group's record
	losePower := a.writeJournalled()
	began, open := time.Now(), c.Transactor(openID, kgo.TransactionTimeout(openTimeout))
	testcluster.Must(t, open.Write(t.Context(), record("ledger", 0, "k", "undecided"), record("ledger", 1, "k", "undecided")))
	testcluster.Must(t, open.Stage(t.Context(), "billing", "plain", 99))
	c.MustRun(t, "", "backup", backup)
	lines := contentsOf(t, c)
	if c.KillAll(); time.Since(began) > openTimeout-time.Second {
		t.Fatal("the open transaction may have timed out; try again on a quieter machine")
	}
	losePower()

	nodes := t.TempDir()
	for _, n := range c.Nodes() {
		testcluster.Must(t, os.RemoveAll(filepath.Join(n.Dir, ".reserve")))
		testcluster.Must(t, os.CopyFS(filepath.Join(nodes, filepath.Base(n.Dir)), os.DirFS(n.Dir)))
	}
	testcluster.Must(t, os.MkdirAll(dir, 0o755))
	for name, data := range map[string][]byte{
		"nodes.zip": zipped(t, nodes), "backup.zip": zipped(t, backup), profilesFile: storedProfiles(t),
		"contents.txt": []byte(strings.Join(lines, "\n") + "\n"), "formats.txt": []byte(strings.Join(formats(t), "\n") + "\n"),
	} {
		testcluster.Must(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
}

func zipped(t *testing.T, dir string) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	testcluster.Must(t, errors.Join(w.AddFS(os.DirFS(dir)), w.Close()))
	return archive.Bytes()
}

func (a author) create(topic string, partitions int, settings ...string) {
	a.CreateTopic(topic, partitions, 3, append(settings, "retention.ms=-1")...)
}

func (a author) produce(codec kgo.CompressionCodec, records ...*kgo.Record) {
	client := a.Kafka(kgo.ProducerBatchCompression(codec), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	testcluster.Must(a, client.ProduceSync(a.Context(), records...).FirstErr())
}

func (a author) commit(group, topic string, partition int32, offset int64, metadata string) {
	offsets := kadm.Offsets{topic: {partition: {Topic: topic, Partition: partition, At: offset, LeaderEpoch: 2, Metadata: metadata}}}
	testcluster.Must(a, a.admin.CommitAllOffsets(a.Context(), group, offsets))
}

func (a author) transact(producer *testcluster.Transactor, topic, value string, end kgo.TransactionEndTry) {
	testcluster.Must(a, producer.Write(a.Context(), record(topic, 0, value, value), record(topic, 1, value, value)))
	testcluster.Must(a, producer.End(a.Context(), end))
}

// awaitGone waits until no replica of a topic has a text in its segments.
func (a author) awaitGone(topic, text string) {
	testcluster.Eventually(a, fmt.Sprintf("%q to leave %s", text, topic), func() error {
		for _, n := range a.Nodes() {
			paths, _ := filepath.Glob(filepath.Join(n.Dir, topic+"-*", "*.log"))
			for _, path := range paths {
				if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) { // it may have just gone
					return fmt.Errorf("it is in %s", path)
				}
			}
		}
		return nil
	})
}

func (a author) writePlain() {
	a.create("deleted", 1)
	a.MustRun(a, "", "topic", "delete", "deleted")
	a.create("plain", 1)
	a.MustRun(a, "", "topic", "alter", "plain", "--partitions", "2", "--set", "max.message.bytes=2MiB")
	headed := record("plain", 0, "1001", "Mouse, 23.05 €")
	headed.Headers = []kgo.RecordHeader{{Key: "trace", Value: []byte{0, 0xff}}}
	a.produce(kgo.NoCompression(), headed, &kgo.Record{Topic: "plain", Timestamp: stamped}, record("plain", 1, "1002", "Keyboard"))
	a.commit("billing", "plain", 0, 1, "a note")

	a.create("compressed", 1)
	for i, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		a.produce(codec, record("compressed", 0, []string{"gzip", "snappy", "lz4", "zstd"}[i], strings.Repeat("z", 120)))
	}

	a.CreateTopic("moved", 1, 1, "retention.ms=-1")
	a.produce(kgo.NoCompression(), record("moved", 0, "k", "from another node"))
	a.MustRun(a, "", "topic", "move", "moved", "--partition", "0", "--to", fmt.Sprint(a.Leader("moved", 0).ID%3+1))
}

// writeCompacted leaves nothing for a later pass to remove, and a tombstone that outlasts the project.
func (a author) writeCompacted() {
	a.create("compacted", 2, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0", "delete.retention.ms=3153600000000")
	a.produce(kgo.NoCompression(), record("compacted", 0, "kept", "first"), record("compacted", 0, "changed", "obsolete"), record("compacted", 0, "deleted", "obsolete"))
	producer := a.Transactor("compacted")
	a.transact(producer, "compacted", "obsolete", kgo.TryAbort)
	a.transact(producer, "compacted", "committed", kgo.TryCommit)
	tombstone := record("compacted", 0, "deleted", "")
	tombstone.Value = nil
	a.produce(kgo.NoCompression(), record("compacted", 0, "changed", "last"), tombstone)
	a.awaitGone("compacted", "obsolete")
}

func (a author) writeTrimmed() {
	a.create("trimmed", 1, "segment.bytes=1024")
	for i := range 8 {
		a.produce(kgo.NoCompression(), record("trimmed", 0, fmt.Sprint("number ", i), strings.Repeat("t", 200)))
	}
	a.commit("audit", "trimmed", 0, 7, "")
	a.MustRun(a, "", "topic", "trim", "trimmed", "--partition", "0", "--before", "6")
	a.awaitGone("trimmed", "number 0")
}

func (a author) writeTransactions() {
	a.create("ledger", 2)
	committed := a.Transactor("committed")
	testcluster.Must(a, committed.Write(a.Context(), record("ledger", 0, "k", "with an offset")))
	testcluster.Must(a, committed.Stage(a.Context(), "pipeline", "plain", 2))
	a.transact(committed, "ledger", "committed", kgo.TryCommit)
	a.transact(a.Transactor("aborted"), "ledger", "aborted", kgo.TryAbort)
}

func (a author) writeAccess() {
	users, err := a.admin.AlterUserSCRAMs(a.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password}})
	testcluster.Must(a, errors.Join(err, users.Error()))
	for _, rules := range []*kadm.ACLBuilder{
		kadm.NewACLs().Allow("User:" + user).Topics("comp").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpDescribe),
		kadm.NewACLs().Deny("User:" + user).Topics("compacted").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpAll),
		kadm.NewACLs().Allow("User:*").AllowHosts("127.0.0.1").Groups("billing").TransactionalIDs("t").Clusters().ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe),
	} {
		created, err := a.admin.CreateACLs(a.Context(), rules)
		testcluster.Must(a, err)
		for _, rule := range created {
			testcluster.Must(a, rule.Err)
		}
	}
	quotas, err := a.admin.AlterClientQuotas(a.Context(), []kadm.AlterClientQuotaEntry{
		{Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new(user)}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1 << 20}}},
		{Entity: kadm.ClientQuotaEntity{{Type: "user"}}, Ops: []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 1 << 30}}},
	})
	testcluster.Must(a, err)
	for _, quota := range quotas {
		testcluster.Must(a, quota.Err)
	}
}

func signedIn(c *testcluster.Cluster) *kadm.Client {
	return kadm.NewClient(c.Kafka(kgo.DialTLSConfig(c.TLS()), kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism())))
}

// writeJournalled writes a record. Once the nodes are killed, the returned function takes it from
// their segments, which were never synced, as a loss of power may.
func (a author) writeJournalled() (losePower func()) {
	a.create("journalled", 1)
	a.produce(kgo.NoCompression(), record("journalled", 0, "k", "in the segment"))
	a.WaitInSync("journalled")
	sizes := map[string]int64{}
	for _, n := range a.Nodes() {
		path := filepath.Join(n.Dir, "journalled-0", "00000000000000000000-00000000000000000001.log")
		info, err := os.Stat(path)
		testcluster.Must(a, err)
		sizes[path] = info.Size()
	}
	a.produce(kgo.NoCompression(), record("journalled", 0, "k", journalled))
	a.WaitInSync("journalled")
	return func() {
		for path, size := range sizes {
			testcluster.Must(a, os.Truncate(path, size))
		}
		a.awaitGone("journalled", journalled)
	}
}
