package cleaner

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"highwater/fsm"
	"highwater/fsm/fsmtest"
	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/settings"
	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
	"highwater/partition/seglog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testDir = "orders-0"

// fixture is a log and its cleaner on a disk that can crash, with a clock of its own. It remembers
// every record that was ever appended.
type fixture struct {
	*Cleaner
	t        rapid.TB
	disk     *memfs.FS
	scope    Scope
	budget   Budget
	codec    batch.Codec
	produced []record // by offset
	state    *fsm.State
	// owners holds the transaction of each offset that has one, and running that of each producer.
	owners  map[types.Offset]*transaction
	running map[int64]*transaction
}

// record is written KEY=VALUE, or KEY alone for a tombstone. The key "null" stands for none.
type record string

func (r record) key() string     { key, _, _ := strings.Cut(string(r), "="); return key }
func (r record) tombstone() bool { return !strings.Contains(string(r), "=") }

func newFixture(t rapid.TB) *fixture {
	topic := settings.DefaultNode().TopicDefaults
	topic.Compact, topic.Delete, topic.MinDirtyRatio = true, false, 0
	f := &fixture{t: t, disk: memfs.New(), budget: Budget{KeyBytes: 1 << 20}}
	f.state, f.owners, f.running = fsm.NewState(), map[types.Offset]*transaction{}, map[int64]*transaction{}
	f.scope = Scope{Settings: topic, Now: time.UnixMilli(int64(batchtest.DefaultTimestamp))}
	f.must(f.disk.Mkdir(testDir))
	f.must(f.disk.SyncDir("."))
	f.open()
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) open() {
	f.t.Helper()
	log, err := seglog.Open(testDir, seglog.Options{FS: f.disk, Now: func() time.Time { return f.scope.Now }})
	f.must(err)
	f.Cleaner, err = Open(f.disk, testDir, log)
	f.must(err)
}

// on returns the fixture as it would start on another disk.
func (f *fixture) on(disk *memfs.FS) *fixture {
	f.t.Helper()
	other := *f
	other.disk = disk
	other.open()
	return &other
}

func (f *fixture) wait(d time.Duration) { f.scope.Now = f.scope.Now.Add(d) }

func (f *fixture) append(e seglog.Entry) {
	f.t.Helper()
	e.Index, e.Term, e.NextOffset = f.log.Last().Index+1, 1, types.Offset(len(f.produced))
	f.log.SetLimits(seglog.Limits{SegmentBytes: f.scope.Settings.SegmentBytes})
	f.must(f.log.Append([]seglog.Entry{e}))
	f.must(f.log.Sync())
	f.refresh()
}

func (f *fixture) refresh() {
	f.scope.LastStable, f.scope.RecordsEnd, f.scope.Aborted = f.state.LastStableOffset(), f.state.RecordsEnd(), f.state.Aborted()
}

func (f *fixture) apply(c fsm.Command) {
	f.t.Helper()
	f.must(f.state.ApplyCommand(f.state.Applied(), c))
	f.refresh()
}

// produce appends one batch, which has the present time.
func (f *fixture) produce(records ...record) {
	f.t.Helper()
	f.store(f.build(batchtest.Spec{}, records), records...)
}

func (f *fixture) store(b batch.Batch, records ...record) {
	f.t.Helper()
	b.Assign(types.Offset(len(f.produced)), 1)
	f.produced = append(f.produced, records...)
	f.state.ApplyBatch(types.Position{Index: f.log.Last().Index + 1, Term: 1}, b)
	f.append(seglog.Entry{Header: seglog.Header{Kind: seglog.KindRecords, MaxTimestamp: b.MaxTimestamp()}, Data: b})
}

func (f *fixture) build(spec batchtest.Spec, records []record) batch.Batch {
	now := types.Timestamp(f.scope.Now.UnixMilli())
	spec.Codec = f.codec
	for i, r := range records {
		key, value, _ := strings.Cut(string(r), "=")
		spec.Values, spec.Timestamps = append(spec.Values, value), append(spec.Timestamps, now)
		if key != "null" {
			spec.Keys = append(spec.Keys, key)
		}
		if r.tombstone() {
			spec.Tombstones = append(spec.Tombstones, i)
		}
	}
	return batchtest.Build(spec)
}

func (f *fixture) command(size int) {
	f.t.Helper()
	f.append(seglog.Entry{Header: seglog.Header{Kind: seglog.KindCommand}, Data: make([]byte, size)})
}

// settle lets all sealed segments be rewritten.
func (f *fixture) settle() {
	f.t.Helper()
	last := f.log.Last()
	f.must(f.log.SaveCheckpoint(seglog.Checkpoint{Index: last.Index, Term: last.Term, State: []byte("state")}))
	f.scope.Settled = last.Index
}

// seal ends a segment, with a batch for each of the records.
func (f *fixture) seal(records ...record) {
	f.t.Helper()
	for _, r := range records {
		f.produce(r)
	}
	f.must(f.log.Roll())
	f.settle()
}

// tryClean goes on until nothing is due, and returns the number of steps and of rewritten segments.
func (f *fixture) tryClean(ctx context.Context) (steps, segments int, err error) {
	for ; steps < 1000; steps++ {
		if need, err := f.Need(f.scope); need == 0 || err != nil {
			return steps, segments, err
		}
		result, err := f.Clean(ctx, f.scope, f.budget)
		if segments += result.Segments; err != nil {
			return steps, segments, err
		}
	}
	f.t.Fatal("the cleaner never finishes")
	return
}

func (f *fixture) clean() (steps, segments int) {
	f.t.Helper()
	steps, segments, err := f.tryClean(context.Background())
	f.must(err)
	f.check()
	return steps, segments
}

// entries returns all that is stored.
func (f *fixture) entries() (all []seglog.Entry) {
	f.t.Helper()
	for next, _ := f.log.Start(); next <= f.log.Last().Index; {
		run, err := f.log.Stored(next, f.log.Last().Index, math.MaxInt32)
		f.must(err)
		all, next = append(all, run.Entries...), run.Next
	}
	return all
}

// stored reads the log as a consumer of committed transactions does, and returns the offsets of its records.
func (f *fixture) stored() (offsets []types.Offset) {
	f.t.Helper()
	reader := fsmtest.NewReader(f.scope.Aborted.Overlapping(f.scope.LogStart, f.scope.LastStable))
	for at := f.scope.LogStart; at < f.scope.LastStable; {
		entries, err := f.log.Read(at, f.log.Last().Index, 1, true)
		if f.must(err); len(entries) == 0 {
			f.t.Fatalf("a consumer is stuck at offset %d of %d", at, f.scope.LastStable)
		}
		b, err := batch.ValidateStored(entries[0].Data, batch.Limits{})
		if f.must(err); b.NextOffset() != entries[0].NextOffset || b.MaxTimestamp() != entries[0].MaxTimestamp {
			f.t.Fatalf("the batch before offset %d, with time %d, is in the entry %+v", b.NextOffset(), b.MaxTimestamp(), entries[0].Header)
		}
		if !reader.Sees(b) {
			at = b.NextOffset()
			continue
		}
		for r, err := range b.Records() {
			f.must(err)
			text := "null"
			if r.Key != nil {
				text = string(r.Key)
			}
			if r.Value != nil {
				text += "=" + string(r.Value)
			}
			if want := f.produced[r.Offset]; record(text) != want {
				f.t.Fatalf("offset %d holds %q, and %q was produced", r.Offset, text, want)
			}
			if r.Offset >= at {
				offsets = append(offsets, r.Offset)
			}
		}
		at = b.NextOffset()
	}
	return offsets
}

// want compares the log with records written OFFSET:RECORD.
func (f *fixture) want(records ...string) {
	f.t.Helper()
	var got []string
	for _, offset := range f.stored() {
		got = append(got, fmt.Sprintf("%d:%s", offset, f.produced[offset]))
	}
	if diff := cmp.Diff(records, got); diff != "" {
		f.t.Fatalf("the log (-want +got):\n%s", diff)
	}
}

// check holds the log to what must be true at any instant.
func (f *fixture) check() {
	f.t.Helper()
	f.checkTransactions()
	stored, done := f.stored(), f.progress.Load()
	type fate struct {
		offset types.Offset
		gone   bool // as an expired tombstone, which no older record may outlast
	}
	later := map[string]fate{} // the next record with each key
	for offset := f.scope.LastStable - 1; offset >= f.scope.LogStart; offset-- {
		r := f.produced[offset]
		_, held := slices.BinarySearch(stored, offset)
		if owner := f.owners[offset]; owner != nil && (!owner.committed || owner.marker == offset) {
			if held {
				f.t.Fatalf("a consumer sees offset %d, which is aborted or a marker", offset)
			}
			continue
		}
		next, superseded := later[r.key()]
		superseded = superseded && r.key() != "null"
		expired := r.tombstone() && r.key() != "null" && offset < f.scope.TombstonesBefore
		switch {
		case !held && !superseded && !expired:
			f.t.Fatalf("%q at offset %d is lost", r, offset)
		case held && superseded && next.gone:
			f.t.Fatalf("%q at offset %d has outlasted its tombstone", r, offset)
		case held && superseded && next.offset < done.compacted:
			f.t.Fatalf("the log counts as compacted up to %d, but offset %d has the key of %d", done.compacted, offset, next.offset)
		case held && r.tombstone() && r.key() != "null" && offset < done.compacted && len(done.within(offset, offset+1)) == 0:
			f.t.Fatalf("the tombstone at offset %d is in none of %v", offset, done.tombstones)
		}
		later[r.key()] = fate{offset, next.gone || !held && !superseded}
	}
}

// wantFullyCompacted checks that only what must stay has.
func (f *fixture) wantFullyCompacted() {
	f.t.Helper()
	seen := map[string]bool{}
	for _, offset := range f.stored() {
		r := f.produced[offset]
		if r.key() != "null" && (seen[r.key()] || r.tombstone() && offset < f.scope.TombstonesBefore) {
			f.t.Fatalf("%q at offset %d is expired, or not the first with its key", r, offset)
		}
		seen[r.key()] = true
	}
}
