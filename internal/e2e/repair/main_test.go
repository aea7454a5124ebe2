package repair

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// The sizes of a segment's header and of a frame's.
const (
	segmentHeader = 72
	frameHeader   = 56
)

// records is how many a test's topic has. With smallSegments they fill several segments.
const (
	records       = 60
	smallSegments = "segment.bytes=4096"
)

// lab is a cluster whose files a test damages. Its topics have one partition.
type lab struct {
	*testcluster.Cluster
	t *testing.T
}

func start(t *testing.T, opts ...testcluster.Option) lab {
	t.Parallel()
	// Unless a test asks for them, nothing but the test reads old entries or moves the leadership.
	quiet := []testcluster.Option{
		testcluster.Set("raft.election.timeout.ms", "500"),
		testcluster.Set("auto.leader.rebalance.enable", "false"),
		testcluster.Set("log.cleaner.backoff.ms", "1h"),
	}
	return lab{testcluster.Start(t, append(quiet, opts...)...), t}
}

func marker(offset int) string { return fmt.Sprintf("<record %04d>", offset) }
func value(offset int) string  { return marker(offset) + strings.Repeat(".", 300) }

func lines(from, end int) string {
	var all strings.Builder
	for offset := from; offset < end; offset++ {
		all.WriteString(value(offset) + "\n")
	}
	return all.String()
}

// create makes a topic with its records, each an entry of its own.
func (l lab) create(topic string, replicas int, settings ...string) {
	l.t.Helper()
	l.CreateTopic(topic, 1, replicas, settings...)
	l.produce(0, records, marker, topic)
}

func (l lab) produce(from, end int, key func(offset int) string, topics ...string) {
	l.t.Helper()
	client := l.Kafka(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), testcluster.Patience)
	defer cancel()
	for offset := from; offset < end; offset++ {
		var round []*kgo.Record
		for _, topic := range topics {
			round = append(round, &kgo.Record{Topic: topic, Key: []byte(key(offset)), Value: []byte(value(offset))})
		}
		testcluster.Must(l.t, client.ProduceSync(ctx, round...).FirstErr())
	}
	for _, topic := range topics {
		l.WaitInSync(topic)
	}
}

func (l lab) expectRecords(topic, want string, flags ...string) {
	l.t.Helper()
	if got := l.MustRun(l.t, "", append([]string{"consume", topic, "--until-end"}, flags...)...); got != want {
		l.t.Fatalf("%s has\n%s\nwant\n%s", topic, strings.ReplaceAll(got, ".", ""), strings.ReplaceAll(want, ".", ""))
	}
}

// finding is one of a scrub, with its node.
type finding struct {
	node types.NodeID
	admin.Finding
}

// scrub runs `cluster scrub`, which must exit with a given code.
func (l lab) scrub(code int, flags ...string) (findings []finding) {
	l.t.Helper()
	result := l.Run("", append([]string{"cluster", "scrub", "--format", "json"}, flags...)...)
	var status admin.ScrubStatus
	if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil || result.ExitCode != code {
		l.t.Fatalf("the scrub should exit with %d: %v", code, result)
	}
	for _, n := range status.Nodes {
		if l.Node(n.ID).Running() && (n.State != admin.ScrubDone || n.Checked != n.Replicas) {
			l.t.Fatalf("the scrub did not finish node %d: %v", n.ID, result)
		}
		for _, f := range n.Findings {
			findings = append(findings, finding{n.ID, f})
		}
	}
	return findings
}

func (l lab) expectClean() {
	l.t.Helper()
	if findings := l.scrub(0); findings != nil {
		l.t.Fatalf("the scrub found %+v", findings)
	}
}

// awaitWhole waits until every replica of a topic votes and is in sync, and none reports a problem.
func (l lab) awaitWhole(topic string) {
	l.t.Helper()
	l.awaitPartition(topic, "its replicas to be whole", func(p admin.PartitionStatus) bool {
		for _, r := range p.Replicas {
			if r.Problem != "" || r.Role != admin.RoleLeader && r.Role != admin.RoleFollower {
				return false
			}
		}
		return len(p.ISR) == len(p.Replicas)
	})
	l.WaitInSync(topic)
}

func (l lab) awaitPartition(topic, what string, holds func(admin.PartitionStatus) bool) {
	l.t.Helper()
	testcluster.Eventually(l.t, topic+": "+what, func() error {
		if p := l.Describe(topic).Partitions[0]; !holds(p) {
			status, _ := json.Marshal(p)
			return errors.New(string(status))
		}
		return nil
	})
}

// replaceDisk wipes a node, and waits until it is rebuilt.
func (l lab) replaceDisk(n *testcluster.Node, topic string) {
	l.t.Helper()
	n.Kill()
	n.Wipe()
	l.StartAll()
	l.awaitWhole(topic)
	l.WaitRebuilt()
}

// What nodes log when they repair a replica in place, and when they give it up for a new one.
const (
	mended  = "mended the log"
	rebuilt = "rebuilding the replica from its leader"
)

func logged(n *testcluster.Node, topic, message string) bool {
	for line := range strings.Lines(n.Log()) {
		if strings.Contains(line, message) && strings.Contains(line, "partition="+topic+"-0") {
			return true
		}
	}
	return false
}

func (l lab) awaitLogged(n *testcluster.Node, topic, message string) {
	l.t.Helper()
	testcluster.Eventually(l.t, fmt.Sprintf("node %d to log %q of %s", n.ID, message, topic), func() error {
		if !logged(n, topic, message) {
			return errors.New("it has not")
		}
		return nil
	})
}

func (l lab) expectNoRebuild(topic string) {
	l.t.Helper()
	for _, n := range l.Nodes() {
		if logged(n, topic, rebuilt) {
			l.t.Fatalf("node %d gave up its replica of %s, and its vote", n.ID, topic)
		}
	}
}

// disk is the directory of one replica.
type disk struct {
	t    *testing.T
	path string
}

func (l lab) disk(n *testcluster.Node, topic string) disk {
	return disk{l.t, filepath.Join(n.Dir, topic+"-0")}
}

func (d disk) file(name string) string { return filepath.Join(d.path, name) }

// await returns the files that match a pattern, once there is one.
func (d disk) await(pattern string) (paths []string) {
	d.t.Helper()
	testcluster.Eventually(d.t, d.file(pattern), func() (err error) {
		if paths, err = filepath.Glob(d.file(pattern)); len(paths) == 0 {
			return errors.Join(err, errors.New("there is no such file"))
		}
		return nil
	})
	return paths
}

func (d disk) segments() []string { return d.await("*.log") }

// find returns the segment that holds a record, and the position of its value.
func (d disk) find(offset int) (path string, position int) {
	d.t.Helper()
	for _, path := range d.segments() {
		data, _ := os.ReadFile(path) // A running node may have removed it.
		if position = bytes.Index(data, []byte(value(offset))); position >= 0 {
			return path, position
		}
	}
	return "", -1
}

// frameOf returns the segment that holds a record, and the position of its frame.
func (d disk) frameOf(offset int) (path string, position int) {
	d.t.Helper()
	path, at := d.find(offset)
	data, err := os.ReadFile(path)
	testcluster.Must(d.t, err)
	for next := segmentHeader; next < at; next += frameHeader + int(binary.LittleEndian.Uint32(data[next+4:])) {
		position = next
	}
	return path, position
}

func (d disk) flip(path string, position int) {
	d.t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	testcluster.Must(d.t, err)
	b := make([]byte, 1)
	_, err = f.ReadAt(b, int64(position))
	testcluster.Must(d.t, err)
	b[0] ^= 0x10
	_, err = f.WriteAt(b, int64(position))
	testcluster.Must(d.t, errors.Join(err, f.Close()))
}

func (d disk) flipRecord(offset int) { d.t.Helper(); d.flip(d.find(offset)) }
func (d disk) flipFrame(offset int)  { d.t.Helper(); d.flip(d.frameOf(offset)) }
func (d disk) remove(path string)    { d.t.Helper(); testcluster.Must(d.t, os.RemoveAll(path)) }
