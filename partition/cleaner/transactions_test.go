package cleaner

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"highwater/fsm"
	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
	"highwater/partition/seglog"
)

const commit, abort = true, false

type transaction struct {
	marker    types.Offset // NoOffset while it is open
	committed bool
}

// transact appends a batch to a producer's transaction.
func (f *fixture) transact(producer int64, records ...record) {
	f.t.Helper()
	if f.running[producer] == nil {
		f.running[producer] = &transaction{marker: types.NoOffset}
	}
	for i := range records {
		f.owners[types.Offset(len(f.produced)+i)] = f.running[producer]
	}
	f.store(f.build(batchtest.Spec{Producer: &batchtest.Producer{ID: producer, Transactional: true}}, records), records...)
}

// end appends a marker, if the producer has a transaction open.
func (f *fixture) end(producer int64, committed bool) {
	f.t.Helper()
	if t := f.running[producer]; t != nil {
		*t = transaction{types.Offset(len(f.produced)), committed}
		f.owners[t.marker], f.running[producer] = t, nil
		f.store(batch.Marker{ProducerID: producer, Commit: committed}.Batch(types.Timestamp(f.scope.Now.UnixMilli())), "marker")
	}
}

func (f *fixture) expire(before types.Offset) {
	f.t.Helper()
	f.scope.TombstonesBefore = before
	f.apply(fsm.ExpireTombstones{Before: before})
}

// transactional returns the batches and markers of transactions, from the log start on.
func (f *fixture) transactional() (found []batch.Batch) {
	f.t.Helper()
	for _, e := range f.entries() {
		if e.Kind == seglog.KindRecords && e.NextOffset > f.scope.LogStart && batch.Batch(e.Data).Transactional() {
			found = append(found, e.Data)
		}
	}
	return found
}

// checkTransactions holds what a peer, a backup and the leader's expiry of markers rely on.
func (f *fixture) checkTransactions() {
	f.t.Helper()
	done, all := f.progress.Load(), f.transactional()
	markers := map[types.Offset]bool{types.NoOffset: true}
	for _, b := range all {
		markers[b.BaseOffset()] = b.Control()
	}
	for _, b := range all {
		switch at := b.BaseOffset(); {
		case !markers[f.owners[at].marker]:
			f.t.Fatalf("the batch at offset %d has outlived its marker", at)
		case !b.Control() && at < done.compacted:
			f.t.Fatalf("the log counts as compacted up to %d, but the batch at %d needs a marker", done.compacted, at)
		case at < done.compacted && at >= f.scope.TombstonesBefore && len(done.within(at, at+1)) == 0:
			f.t.Fatalf("the marker at offset %d is in none of %v", at, done.tombstones)
		}
	}
	for at, t := range f.owners {
		if at == t.marker && at >= max(f.scope.LogStart, f.scope.TombstonesBefore) && !markers[at] {
			f.t.Fatalf("the marker at offset %d is gone before its time", at)
		}
	}
	if done.compacted > f.scope.LastStable {
		f.t.Fatalf("the log is compacted up to %d, and stable up to %d", done.compacted, f.scope.LastStable)
	}
}

// wantNoTransactionsLeft allows the one marker that a consumer needs to reach the end.
func (f *fixture) wantNoTransactionsLeft() {
	f.t.Helper()
	if left := f.transactional(); len(left) > 1 || f.state.Aborted().Len() > 0 {
		f.t.Fatalf("%d batches of transactions are left, and %d aborted ranges", len(left), f.state.Aborted().Len())
	}
}

func TestAnAbortedRecordGoesAndRemovesNothing(t *testing.T) {
	f := newFixture(t)
	f.produce("a=1", "b=1", "c=1")
	f.transact(1, "a=aborted", "b", "null=aborted")
	f.transact(2, "c=2")
	f.end(1, abort)
	f.end(2, commit)
	f.transact(1, "d=1")
	f.end(1, commit)
	f.seal()
	f.clean()
	f.want("0:a=1", "1:b=1", "6:c=2", "9:d=1")
	for _, e := range f.entries() {
		if strings.Contains(string(e.Data), "aborted") {
			t.Errorf("entry %d holds an aborted value", e.Index)
		}
	}
}

func TestAnOpenTransactionStopsCompactionAndNoConsumerBeforeIt(t *testing.T) {
	f := newFixture(t)
	f.produce("a=1", "a=2")
	f.transact(1, "b=1")
	f.seal()
	f.transact(2, "a=3")
	f.end(1, abort)
	f.seal("a=4")
	f.clean()
	f.want("1:a=2") // and an empty batch leads up to the last stable offset
	if got := f.Compacted(0); got != 3 {
		t.Errorf("it is compacted up to offset %d, want 3", got)
	}
	f.end(2, commit)
	f.clean()
	f.want("5:a=4")
}

// A replica that is catching up can have compacted batches before it has their marker. If the
// partition is then recovered from it, the transaction may be ended anew, and the other way.
func TestWhatCompactionHasSettledOutlastsALostMarker(t *testing.T) {
	for _, outcome := range []bool{commit, abort} {
		f := newFixture(t)
		f.transact(1, "a=1")
		lagging, err := fsm.Restore(f.state.Checkpoint())
		f.must(err)
		f.end(1, outcome)
		f.seal()
		f.clean()

		contrary := batch.Marker{ProducerID: 1, Commit: !outcome}.Batch(0)
		contrary.Assign(1, 1)
		lagging.ApplyBatch(types.Position{Index: 2, Term: 1}, contrary)
		hidden, visible := abortedBefore(Scope{Aborted: lagging.Aborted()}, 2), false
		for _, e := range f.entries() {
			if b := batch.Batch(e.Data); e.Kind == seglog.KindRecords && !b.Control() && b.RecordCount() > 0 && !hidden.has(b) {
				visible = true
			}
		}
		if visible != outcome {
			t.Errorf("the transaction committed: %t; its record is visible: %t", outcome, visible)
		}
	}
}

func TestAMarkersKeyIsNoneOfTheTopics(t *testing.T) {
	const likeACommit = "\x00\x00\x00\x01"
	f := newFixture(t)
	f.transact(1, likeACommit+"=1")
	f.end(1, commit)
	f.transact(1, "a=1")
	f.end(1, commit)
	f.seal()
	f.clean()
	f.want("0:"+likeACommit+"=1", "2:a=1")
	f.seal(likeACommit)
	f.clean() // whose check would miss a marker
}

func TestMarkersAndAbortedRangesExpireAsTombstonesDo(t *testing.T) {
	f := newFixture(t)
	f.scope.Settings.DeleteRetention = time.Hour
	for round := range 3 {
		for i := range 20 {
			f.transact(1, record(fmt.Sprintf("%d.%d=x", round, i)))
			f.end(1, i%2 == 0)
		}
		f.seal()
		f.clean()
		if got := f.Expired(f.scope); got != 0 || f.state.Aborted().Len() != 10 {
			t.Fatalf("too early, the markers before offset %d have expired, and %d aborted ranges are left", got, f.state.Aborted().Len())
		}
		f.wait(61 * time.Minute)
		f.expire(f.Expired(f.scope))
		f.clean()
		f.wantNoTransactionsLeft()
	}
	if got := len(f.stored()); got != 30 {
		t.Errorf("%d records are left, want 30", got)
	}
}

func TestPowerLossAtEveryCallWithTransactions(t *testing.T) {
	f := newFixture(t)
	f.scope.Settings.SegmentBytes = 500
	f.transact(1, "a=1", "b=1")
	f.transact(2, "a=2")
	f.seal()
	f.end(1, commit)
	f.end(2, abort)
	f.seal()
	f.clean()
	f.transact(2, "b=2", "c=1")
	f.transact(1, "c=2")
	f.seal()
	f.end(2, commit)
	f.end(1, abort)
	f.seal()
	f.expire(5)
	var crashed []*memfs.FS
	f.disk.SetHook(func(op memfs.Op) error {
		if op.Mutates() {
			crashed = append(crashed, f.disk.Crash(uint64(len(crashed))))
		}
		return nil
	})
	f.clean()
	for _, disk := range crashed {
		after := f.on(disk)
		after.check()
		after.clean()
		after.want("0:a=1", "5:b=2", "6:c=1")
	}
}

func TestASegmentThatStaysForItsMarkersLosesItsRecords(t *testing.T) {
	f := newFixture(t)
	f.scope.Settings.Compact = false
	f.transact(1, "a=1", "b=1")
	f.transact(1, "c=1")
	f.end(1, commit)
	f.seal()
	f.scope.LogStart = 2
	if _, segments := f.clean(); segments > 0 {
		t.Error("a segment with a record to be read was rewritten")
	}
	f.scope.LogStart = 3
	f.clean()
	if left := f.entries(); len(left) != 1 || !batch.Batch(left[0].Data).Control() {
		t.Errorf("the log holds %+v", left)
	}
}
