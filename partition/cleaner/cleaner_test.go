package cleaner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/batch"
	"highwater/internal/throttle"
	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
	"highwater/partition/seglog"
)

func TestKeepsTheLastRecordOfEachKeyAtItsOffset(t *testing.T) {
	for codec := batch.None; codec <= batch.Zstd; codec++ {
		f := newFixture(t)
		f.codec = codec
		f.produce("a=1", "b=1", "c=1", "=1")
		f.seal("null=1", "d=1", "null")
		f.produce("a=2", "c", "d=", "=2")
		f.seal()
		f.produce("b=in the active segment")
		f.clean()
		f.want("1:b=1", "4:null=1", "6:null", "7:a=2", "8:c", "9:d=", "10:=2", "11:b=in the active segment")
	}
}

func TestTouchesNothingAboveSettled(t *testing.T) {
	f := newFixture(t)
	f.seal("a=1", "a=2")
	settled := f.scope.Settled
	f.seal("a=3", "a=4")
	f.scope.Settled--
	f.clean()
	f.want("1:a=2", "2:a=3", "3:a=4")
	if floor := f.log.Floor().Index; floor != settled {
		t.Errorf("the floor is %d, want %d", floor, settled)
	}
}

func TestWaitsForTheDirtyRatioUnlessAskedToGetFurther(t *testing.T) {
	f := newFixture(t)
	f.scope.Settings.MinDirtyRatio = 0.5
	f.seal("a=1", "b=1", "c=1")
	f.clean()
	f.seal("a=2")
	f.clean()
	f.want("0:a=1", "1:b=1", "2:c=1", "3:a=2")

	f.produce("b=2")
	if got := f.Compacted(5); got != 3 {
		t.Errorf("compacted up to %d, want 3", got)
	}
	f.must(f.Roll(f.scope))
	f.settle()
	f.clean()
	f.want("2:c=1", "3:a=2", "4:b=2")
}

func TestYoungRecordsNeitherGoNorRemoveOthers(t *testing.T) {
	f := newFixture(t)
	f.scope.Settings.MinCompactionLag, f.scope.Settings.SegmentBytes = time.Hour, 400
	f.seal("a=1", "a=2")
	f.wait(30 * time.Minute)
	f.seal("a=3", "a=4")
	f.wait(29 * time.Minute)
	f.clean()
	f.want("0:a=1", "1:a=2", "2:a=3", "3:a=4")
	f.wait(time.Minute)
	f.clean()
	f.want("1:a=2", "2:a=3", "3:a=4")
	f.wait(time.Hour)
	f.clean()
	f.want("3:a=4")
}

func TestATimestampInTheFutureDoesNotStopCompaction(t *testing.T) {
	f := newFixture(t)
	f.scope.Settings.MinCompactionLag = time.Hour
	f.wait(1000 * time.Hour)
	f.produce("a=1", "a=2")
	f.wait(-1000 * time.Hour)
	f.seal()
	f.wait(time.Hour)
	f.clean()
	f.want("1:a=2")
}

func TestTombstonesStayUntilTheyExpireEvenOnAQuietLog(t *testing.T) {
	f := newFixture(t)
	f.scope.Settings.DeleteRetention, f.scope.Settings.MinDirtyRatio = time.Hour, 0.5
	f.seal("a=1", "b=1", "c=1", "b=", "a")
	f.wait(24 * time.Hour) // Their time starts only when they are compacted.
	f.clean()
	f.wait(59 * time.Minute)
	f = f.on(f.disk.Crash(1))
	if got := f.Expired(f.scope); got != 0 {
		t.Fatalf("too early, the tombstones before offset %d have expired", got)
	}
	f.wait(2 * time.Minute)
	if got := f.Expired(f.scope); got != 5 {
		t.Fatalf("the tombstones before offset %d have expired, want 5", got)
	}
	f.clean()
	f.want("2:c=1", "3:b=", "4:a")

	f.scope.TombstonesBefore = 5
	f.clean()
	f.want("2:c=1", "3:b=") // which also finds a batch that ends at the high watermark
	if got := f.Expired(f.scope); got != 0 {
		t.Errorf("with none left, the tombstones before offset %d have expired", got)
	}

	f.seal("c=2", "b=2", "b=3")
	f.clean()
	if entries := f.entries(); len(entries) != 2 {
		t.Errorf("%d entries are left, so the empty batch is, though it is no longer the last", len(entries))
	}
}

func TestRewindRemovesAPeersOlderValuesBeforeTheirTombstone(t *testing.T) {
	f := newFixture(t)
	f.seal("a=1", "b=1")
	peers := f.entries()
	f.seal("a", "c=1")
	f.scope.Settings.SegmentBytes = 300 // The two stay apart.
	f.clean()
	f.want("1:b=1", "2:a", "3:c=1")

	f.must(Rewind(f.disk, testDir, 0))
	draft, err := seglog.NewDraft(f.disk, testDir, seglog.Boundary{First: 1})
	f.must(err)
	for _, e := range peers {
		f.must(draft.Add(e))
	}
	f.must(f.log.Replace(draft, 3))
	f = f.on(f.disk.Crash(1))
	if got := f.Compacted(0); got != 0 {
		t.Errorf("it claims to be compacted up to %d", got)
	}
	f.scope.TombstonesBefore = 3
	f.clean()
	f.want("1:b=1", "3:c=1")
}

func TestKeysThatDoNotFitTakeSeveralPassesWithinOneBatch(t *testing.T) {
	f := newFixture(t)
	f.budget.KeyBytes, f.scope.Settings.MinDirtyRatio = 25*slotSize, 0.9
	var records []record
	for i := range 200 {
		records = append(records, record(fmt.Sprintf("%d=%d", i%100, i)))
	}
	f.produce(records...)
	f.seal()
	if steps, _ := f.clean(); steps != 10 || len(f.stored()) != 100 {
		t.Errorf("%d passes of 20 keys left %d of 200 records", steps, len(f.stored()))
	}
}

func TestASegmentThatLosesNoRecordIsNotRewritten(t *testing.T) {
	f := newFixture(t)
	f.seal(record("large=" + strings.Repeat("x", 2*smallSegment)))
	for i := range 5 {
		f.command(10)
		f.seal(record(fmt.Sprint("small=", i)))
		f.clean()
	}
	if run, err := f.log.Stored(1, 1, 1); err != nil || !run.Dense || len(f.log.Segments()) != 3 {
		t.Errorf("the large segment is as it was: %t; segments %+v; error %v", run.Dense, f.log.Segments(), err)
	}
}

func TestSmallSegmentsMergeUpToSegmentBytes(t *testing.T) {
	f := newFixture(t)
	f.scope.Settings.SegmentBytes = 2000
	for i := range 60 {
		f.seal(record(fmt.Sprintf("%d=x", i)))
	}
	f.clean()
	segments := f.log.Segments()
	if len(segments) > 6 || slices.ContainsFunc(segments, func(s seglog.Segment) bool { return s.Size > 2000 }) {
		t.Errorf("segments: %+v", segments)
	}
}

func TestALogThatIsAlwaysDirtyIsMergedToo(t *testing.T) {
	f := newFixture(t)
	for i := range 20 {
		f.seal(record(fmt.Sprintf("%d=x", i)))
		_, err := f.Clean(t.Context(), f.scope, f.budget)
		f.must(err)
	}
	if segments := f.log.Segments(); len(segments) != 2 {
		t.Errorf("segments: %+v", segments)
	}
}

func TestMergingDoesNotKeepOldRecordsFromExpiring(t *testing.T) {
	f := newFixture(t)
	f.scope.Settings.Delete, f.scope.Settings.Retention = true, 10*time.Hour
	for i := range 100 {
		f.seal(record(fmt.Sprintf("%d=x", i)), "same=x")
		f.clean()
		f.wait(6 * time.Minute)
	}
	segments := f.log.Segments()
	for _, s := range segments[:len(segments)-1] {
		contents, err := f.log.Contents(s.First)
		f.must(err)
		oldest, err := f.log.Stored(s.First, s.Next-1, 1)
		f.must(err)
		if span := time.Duration(contents.MaxTimestamp-oldest.Entries[0].MaxTimestamp) * time.Millisecond; span >= time.Hour {
			t.Errorf("the segment at offset %d spans %v", s.Base, span)
		}
	}
	if len(segments) > 12 {
		t.Errorf("%d segments for ten hours", len(segments))
	}
}

func TestBatchesBelowTheLogStartGo(t *testing.T) {
	f := newFixture(t)
	f.produce("a=1")
	f.produce("b=1", "c=1")
	f.seal("d=1", "d=2")
	f.scope.LogStart = 2
	f.clean()
	f.want("2:c=1", "4:d=2")
	if first := f.entries()[0]; first.NextOffset != 3 {
		t.Errorf("the first batch ends at offset %d", first.NextOffset)
	}
}

func TestCommandsAloneDoNotGrowALog(t *testing.T) {
	for _, segmentBytes := range []int64{1 << 10, 1 << 30} {
		f := newFixture(t)
		f.scope.Settings.Compact, f.scope.Settings.Delete, f.scope.Settings.SegmentBytes = false, true, segmentBytes
		f.produce("a=1", "a=2")
		for range 40 {
			f.command(1 << 20)
			f.must(f.Roll(f.scope))
			f.settle()
			f.clean()
			if size, segments := f.log.Size(), len(f.log.Segments()); size > rollCommandBytes+1<<10 || segments > 2 {
				t.Fatalf("the log has %d bytes in %d segments", size, segments)
			}
		}
		f.want("0:a=1", "1:a=2")
	}
}

func TestRecordsAreNotRewrittenForAFewCommands(t *testing.T) {
	f := newFixture(t)
	f.scope.Settings.Compact, f.scope.Settings.Delete = false, true
	large := record("a=" + strings.Repeat("x", 2*smallSegment))
	f.command(smallSegment)
	f.seal(large)
	f.command(smallSegment)
	f.seal()
	f.seal(large)
	f.seal("small=1")
	f.seal("small=2")
	if _, segments := f.clean(); segments != 1 {
		t.Errorf("%d segments were rewritten, want only the one without records", segments)
	}
}

func TestDroppingCommandsDoesNotKeepOldRecordsFromBeingCompacted(t *testing.T) {
	f := newFixture(t)
	f.scope.Settings.MinCompactionLag = time.Hour
	for range 20 {
		f.command(1000)
		f.seal("a=1")
		f.wait(10 * time.Minute)
		f.clean()
	}
	if left := f.stored(); len(left) != 6 {
		t.Errorf("the records at %v are left, want five young ones and one that is old", left)
	}
}

func TestAnIdleLogCostsNoIO(t *testing.T) {
	f := newFixture(t)
	f.seal("a=1", "a=2", "b")
	f.produce("c=1")
	f.clean()
	f.disk.SetHook(func(op memfs.Op) error { return fmt.Errorf("unexpected %+v", op) })
	f.must(f.Roll(f.scope))
	if need, err := f.Need(f.scope); need != 0 || err != nil {
		t.Errorf("need %v, error %v", need, err)
	}
}

func TestADirtierLogHasTheGreaterNeed(t *testing.T) {
	f := newFixture(t)
	f.seal("a=1", "b=1", "c=1", "d=1")
	f.clean()
	var needs []float64
	for range 2 {
		f.seal("a=2")
		need, err := f.Need(f.scope)
		f.must(err)
		needs = append(needs, need)
	}
	if needs[0] <= 0 || needs[1] <= needs[0] || needs[1] >= 1 {
		t.Errorf("needs: %v", needs)
	}
}

func TestAPassGetsThroughWhileRetentionRemovesSegments(t *testing.T) {
	for when := 1; when <= 6; when++ {
		f := newFixture(t)
		f.scope.Settings.SegmentBytes = 600
		for range 4 {
			f.seal("a=1", "b=1", "c=1")
		}
		second, opened := f.log.Segments()[1], 0
		f.disk.SetHook(func(op memfs.Op) error {
			if op.Name == "open" && strings.HasSuffix(op.Path, ".log") {
				if opened++; opened == when {
					f.must(f.log.DropBefore(second.First))
				}
			}
			return nil
		})
		_, err := f.Need(f.scope)
		f.must(err)
		_, err = f.Clean(t.Context(), f.scope, f.budget)
		f.must(err)
		f.scope.LogStart = second.Base
		f.want("9:a=1", "10:b=1", "11:c=1")
	}
}

func TestAPassWaitsForItsRateAndCanBeCancelledThere(t *testing.T) {
	f := newFixture(t)
	f.seal("a=1", "a=2")
	f.budget.IO = throttle.New(1) // The pass would take minutes.
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, _, err := f.tryClean(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("error %v", err)
	}
	f.want("0:a=1", "1:a=2")
}

func TestKeyMapEndsAPassBeforeItsOffsetsOverflow(t *testing.T) {
	m, err := newKeyMap(1<<40, 1<<10)
	if err != nil {
		t.Fatal(err)
	}
	defer m.release()
	const first, last types.Offset = 1 << 50, 1<<50 + 1<<32 - 2
	if key := []byte("a"); !m.put(key, first) || !m.put(key, last) || m.put(key, last+1) ||
		!m.supersedes(key, last-1) || m.supersedes(key, last) || m.supersedes([]byte("b"), 0) {
		t.Error("the map is wrong at the end of its range")
	}
}
