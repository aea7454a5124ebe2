package batch_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
)

func TestAMarkerIsAKafkaControlBatch(t *testing.T) {
	for commit, kind := range map[bool]kmsg.ControlRecordKeyType{false: kmsg.ControlRecordKeyTypeAbort, true: kmsg.ControlRecordKeyTypeCommit} {
		want := batch.Marker{ProducerID: 1 << 40, ProducerEpoch: 3, Commit: commit, CoordinatorEpoch: 12, Number: 1 << 50, Started: 99}
		b, err := batch.ValidateStored(want.Batch(1234), batch.Limits{})
		if got, ok := b.Marker(); err != nil || !ok || got != want || len(b) != batch.MarkerBytes {
			t.Fatalf("%+v came back as %+v in %d bytes, with error %v", want, got, len(b), err)
		}
		var (
			header kmsg.RecordBatch
			record kmsg.Record
			key    kmsg.ControlRecordKey
			value  kmsg.EndTxnMarker
		)
		if err := errors.Join(header.ReadFrom(b), record.ReadFrom(header.Records), key.ReadFrom(record.Key), value.ReadFrom(record.Value)); err != nil {
			t.Fatal(err)
		}
		if header.Attributes != 0x30 || header.FirstSequence != -1 || header.MaxTimestamp != 1234 || key.Type != kind || value.CoordinatorEpoch != 12 {
			t.Errorf("a client reads %+v with key %+v and value %+v", header, key, value)
		}
		if _, err := batch.Validate(b, batch.Limits{}); !errors.Is(err, batch.ErrInvalid) {
			t.Errorf("from a client it gives %v", err)
		}
	}
}

func TestAStoredControlBatchMustHoldAMarker(t *testing.T) {
	b := batchtest.Build(batchtest.Spec{
		Keys: []string{"\x00\x00\x00\x02"}, Values: []string{string(make([]byte, 22))}, Producer: &batchtest.Producer{ID: 7},
		Edit: func(b *kmsg.RecordBatch) { b.Attributes = 0x30 },
	})
	if _, err := batch.ValidateStored(b, batch.Limits{}); !errors.Is(err, batch.ErrInvalid) {
		t.Errorf("a control record of type 2 gives %v", err)
	}
}

func TestAMarkerOfALaterVersionIsUnknown(t *testing.T) {
	b := batch.Marker{ProducerID: 7, Commit: true, Number: 2}.Batch(5)
	if b.UnknownControl() {
		t.Fatal("our own marker is unknown")
	}
	const valueAndHeaders = 22 + 1
	b[len(b)-valueAndHeaders+1] = 1 // the value's version
	if _, ok := b.Marker(); ok || !b.UnknownControl() {
		t.Error("it was read as version 0")
	}
}

func FuzzMarker(f *testing.F) {
	f.Add([]byte(batch.Marker{ProducerID: 7, Commit: true, Number: 2}.Batch(5)))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := batch.Parse(data)
		if err != nil {
			return
		}
		if m, ok := b.Marker(); ok {
			if again, _ := m.Batch(0).Marker(); again != m {
				t.Fatalf("%+v came back as %+v", m, again)
			}
		}
	})
}
