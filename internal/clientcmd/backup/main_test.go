package backup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/admin"
	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/testcluster"
	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// smallFiles is a file size that a few records fill.
const smallFiles = 512

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func holds(t testing.TB, text any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(text), part) {
			t.Fatalf("no %q in: %v", part, text)
		}
	}
}

func same[T comparable](t testing.TB, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %.2000s\nwant %.2000s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func inMemory(fs *memfs.FS) *Directory { return &Directory{fs: fs, path: "/"} }

// watcher is an Observer that can act in the middle of a phase, while the workers wait.
type watcher struct {
	notices []string
	at      func(Progress) bool
	act     func()
}

func (w *watcher) Notice(message string) { w.notices = append(w.notices, message) }

func (w *watcher) Progress(p Progress) {
	if w.at != nil && w.at(p) {
		w.at = nil
		w.act()
	}
}

// after acts once a phase has moved so many bytes.
func after(phase Phase, bytes int64, act func()) *watcher {
	return &watcher{at: func(p Progress) bool { return p.Phase == phase && p.Bytes >= bytes }, act: act}
}

// site is a real cluster, and a connection to it.
type site struct {
	*testcluster.Cluster
	t      *testing.T
	remote *remote.Cluster
	client *kgo.Client
}

func startSite(t *testing.T, nodes int, opts ...testcluster.Option) *site {
	c := testcluster.Start(t, append(opts, testcluster.Nodes(nodes), testcluster.Set("log.cleaner.backoff.ms", "50"))...)
	connection, err := remote.Connect(t.Context(), remote.Config{Brokers: c.Brokers(), Timeout: testcluster.Patience, Patient: true})
	must(t, err)
	t.Cleanup(connection.Close)
	client := c.Kafka(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	return &site{c, t, connection, client}
}

// write produces a batch for each KEY=VALUE, or for a bare key a tombstone.
func (s *site) write(topic string, partition int32, records ...string) {
	s.t.Helper()
	for _, text := range records {
		r := &kgo.Record{Topic: topic, Partition: partition}
		key, value, found := strings.Cut(text, "=")
		if r.Key = []byte(key); found {
			r.Value = []byte(value)
		}
		must(s.t, s.client.ProduceSync(s.t.Context(), r).FirstErr())
	}
}

// keyed returns n records of a size, with keys that start with a prefix.
func keyed(prefix string, n, size int) []string {
	records := make([]string, n)
	for i := range records {
		records[i] = fmt.Sprintf("%s%d=%s", prefix, i, strings.Repeat("v", size))
	}
	return records
}

func (s *site) trim(topic string, partition int32, before int64) {
	s.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, before, -1)
	results, err := kadm.NewClient(s.client).DeleteRecords(s.t.Context(), offsets)
	must(s.t, err)
	must(s.t, results.Error())
}

func (s *site) delete(topic string) {
	s.t.Helper()
	_, err := kadm.NewClient(s.client).DeleteTopic(s.t.Context(), topic)
	must(s.t, err)
	s.client.PurgeTopicsFromClient(topic)
}

func (s *site) take(dir *Directory, o Options) (Summary, []string) {
	s.t.Helper()
	var w watcher
	o.fileBytes = smallFiles
	summary, err := Take(s.t.Context(), s.remote, dir, o, &w)
	must(s.t, err)
	return summary, w.notices
}

func (s *site) restore(dir *Directory, o RestoreOptions) (Summary, []string) {
	s.t.Helper()
	var w watcher
	summary, err := Restore(s.t.Context(), s.remote, dir, o, &w)
	must(s.t, err)
	return summary, w.notices
}

// withLog runs use on each of a topic's logs.
func (s *site) withLog(topic string, use func(context.Context, *link, admin.Log, admin.LogState)) {
	s.t.Helper()
	ctx := s.t.Context()
	listed, err := s.remote.Topic(ctx, topic)
	must(s.t, err)
	client, err := s.remote.NewClient()
	must(s.t, err)
	defer client.Close()
	l := &link{cluster: s.remote, client: client, leader: types.NoNode}
	for id := range types.PartitionID(listed.Partitions) {
		log := admin.Log{TopicID: listed.ID, Partition: id}
		state, err := l.describe(ctx, log, types.NoLeaderEpoch)
		must(s.t, err)
		use(ctx, l, log, state)
	}
}

// contents returns a line for the bounds of each partition of a topic, and one for each record.
func (s *site) contents(topic string) (lines []string) {
	s.t.Helper()
	s.withLog(topic, func(ctx context.Context, l *link, log admin.Log, state admin.LogState) {
		lines = append(lines, boundsLine(state.Start, state.HighWatermark))
		for next := state.Start; next < state.HighWatermark; {
			data, err := l.fetch(ctx, log, topic, next, 1<<20)
			must(s.t, err)
			batches, err := splitBatches(data)
			must(s.t, err)
			lines = append(lines, recordLines(s.t, batches, next)...)
			next = batches[len(batches)-1].NextOffset()
		}
	})
	return lines
}

// contentsOf is site.contents for the last finished backup.
func contentsOf(t testing.TB, dir *Directory, topic string) (lines []string) {
	t.Helper()
	m, err := dir.finished()
	must(t, err)
	found, err := m.find(topic)
	must(t, err)
	for _, p := range found.Partitions {
		lines = append(lines, boundsLine(p.Start, p.End))
		for _, f := range p.Files {
			batches, err := new(fileReader).read(dir, f)
			must(t, err)
			lines = append(lines, recordLines(t, batches, p.Start)...)
		}
	}
	return lines
}

func boundsLine(start, end types.Offset) string { return fmt.Sprintf("from %d to %d", start, end) }

func recordLines(t testing.TB, batches []batch.Batch, from types.Offset) (lines []string) {
	for _, b := range batches {
		for r, err := range b.Records() {
			if must(t, err); r.Offset >= from {
				lines = append(lines, fmt.Sprintf("%d epoch %d time %d key <%s> %.20q null %t", r.Offset, b.LeaderEpoch(), r.Timestamp, r.Key, r.Value, r.Value == nil))
			}
		}
	}
	return lines
}

func hasKey(lines []string, key string) bool {
	return slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, "<"+key+">") })
}

func hasValue(value string) func(line string) bool {
	return func(line string) bool { return strings.Contains(line, `"`+value+`"`) }
}

// dataFiles lists the directory's data files, and checks that they are those which the manifest names.
func dataFiles(t testing.TB, dir *Directory) []string {
	t.Helper()
	m, err := dir.finished()
	must(t, err)
	named := map[string]bool{}
	m.addFileNames(named)
	names, err := dir.fs.ReadDir(dir.join(dataName))
	if must(t, err); len(names) != len(named) {
		t.Fatalf("the directory holds %v, and the manifest names %v", names, named)
	}
	return names
}

// stored builds a batch as a log holds it, with a record for each timestamp.
func stored(base types.Offset, epoch types.LeaderEpoch, codec batch.Codec, times ...types.Timestamp) batch.Batch {
	spec := batchtest.Spec{Timestamps: times, Codec: codec, Producer: &batchtest.Producer{ID: 7}}
	for i := range times {
		spec.Values = append(spec.Values, fmt.Sprint("at ", base+types.Offset(i)))
	}
	b := batchtest.Build(spec)
	b.Assign(base, epoch)
	return b
}

// compose writes a backup of the topic "t" with one partition, and a file for each batch.
func compose(t testing.TB, dir *Directory, p partition, batches ...batch.Batch) *manifest {
	t.Helper()
	must(t, vfs.MkdirAll(dir.fs, dir.join(dataName)))
	for i, b := range batches {
		w, err := dir.createFile(fileName(int64(i+1), "t", 0))
		must(t, err)
		must(t, w.write(b, []batch.Batch{b}))
		f, err := w.finish()
		must(t, err)
		p.Files = append(p.Files, f)
	}
	m := &manifest{Cluster: "lost", Number: 1, NextFile: int64(len(batches) + 1), Topics: []*topic{
		{Name: "t", ID: types.TopicID{1}, ReplicationFactor: 1, Settings: map[string]string{"retention.ms": "-1"}, Partitions: []partition{p}},
	}}
	must(t, dir.writeManifest(manifestName, m))
	return m
}
