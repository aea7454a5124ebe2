package bench

import (
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"highwater/internal/notify"
	"highwater/internal/types"
)

// memory is a Topic that a test can break.
type memory struct {
	// store decides what becomes of the nth record sent. Without it, each is stored once.
	store func(n int, value []byte) [][]byte
	// acknowledge answers the nth record. Without it, that is done at once.
	acknowledge func(n int, done func(error))

	mu    sync.Mutex
	sent  int
	logs  [][][]byte
	grown notify.Signal
}

func newMemory(partitions int) *memory { return &memory{logs: make([][][]byte, partitions)} }

func (m *memory) Partitions() int { return len(m.logs) }
func (m *memory) Close()          {}

func (m *memory) NewSender(context.Context, Delivery) (Sender, error) { return m, nil }

func (m *memory) Spans(context.Context) (spans []Span, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, log := range m.logs {
		spans = append(spans, Span{End: types.Offset(len(log))})
	}
	return spans, nil
}

func (m *memory) Bind(value []byte, done func(error)) Send {
	return func(p types.PartitionID, _ time.Time) {
		m.mu.Lock()
		n, stored := m.sent, [][]byte{slices.Clone(value)}
		m.sent++
		if m.store != nil {
			stored = m.store(n, stored[0])
		}
		m.logs[p] = append(m.logs[p], stored...)
		m.mu.Unlock()
		m.grown.Notify()
		if m.acknowledge == nil {
			done(nil)
		} else {
			m.acknowledge(n, done)
		}
	}
}

func (m *memory) Read(ctx context.Context, from []Span, each func(Record) bool) error {
	next := slices.Clone(from)
	return m.grown.Await(ctx, func() bool {
		m.mu.Lock()
		logs := slices.Clone(m.logs)
		m.mu.Unlock()
		for p, log := range logs {
			for at := &next[p].Start; int(*at) < len(log); *at++ {
				if !each(Record{Partition: types.PartitionID(p), Offset: *at, Value: log[*at]}) {
					return true
				}
			}
		}
		return false
	})
}

// simulated runs a test on a clock that moves only when all goroutines wait.
func simulated(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		defer func(actual time.Time) { origin = actual }(origin)
		synctest.Test(t, func(t *testing.T) {
			origin = time.Now().Add(-1)
			test(t)
		})
	})
}

func producerFor(t testing.TB, topic Topic, writers int, window int64) *Producer {
	t.Helper()
	p, err := NewProducer(t.Context(), topic, Load{RecordSize: 100, Writers: writers, Window: window, Patience: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestChecksCatchEachKindOfDifference(t *testing.T) {
	const records = 30
	var held []byte
	at := func(victim int, change func([]byte) [][]byte) func(int, []byte) [][]byte {
		return func(n int, value []byte) [][]byte {
			if n == victim {
				return change(value)
			}
			return [][]byte{value}
		}
	}
	lose := func([]byte) [][]byte { return nil }
	flip := func(i int) func([]byte) [][]byte {
		return func(v []byte) [][]byte { v[i] ^= 1; return [][]byte{v} }
	}
	for name, c := range map[string]struct {
		store func(int, []byte) [][]byte
		want  Check
	}{
		"nothing":        {nil, Check{Records: 30}},
		"first lost":     {at(0, lose), Check{Records: 29, Lost: 1, First: "at offset 0 of partition 0"}},
		"middle lost":    {at(13, lose), Check{Records: 29, Lost: 1, First: "at offset 4 of partition 1"}},
		"last lost":      {at(29, lose), Check{Records: 29, Lost: 1, First: "at the end of partition 2"}},
		"all lost":       {func(int, []byte) [][]byte { return nil }, Check{Lost: 30, First: "at the end of partition 0"}},
		"repeated":       {at(13, func(v []byte) [][]byte { return [][]byte{v, v} }), Check{Records: 31, Repeated: 1, First: "at offset 5 of partition 1"}},
		"body altered":   {at(13, flip(0)), Check{Records: 30, Lost: 1, Altered: 1, First: "at offset 4 of partition 1"}},
		"stamp altered":  {at(13, flip(85)), Check{Records: 30, Lost: 1, Altered: 1, First: "at offset 4 of partition 1"}},
		"cut to nothing": {at(13, func([]byte) [][]byte { return [][]byte{nil} }), Check{Records: 30, Lost: 1, Altered: 1, First: "at offset 4 of partition 1"}},
		"swapped": {func(n int, v []byte) [][]byte {
			switch n {
			case 3:
				held = v
				return nil
			case 6:
				return [][]byte{v, held}
			}
			return [][]byte{v}
		}, Check{Records: 30, Lost: 1, Repeated: 1, First: "at offset 1 of partition 0"}},
	} {
		for how, check := range map[string]func(context.Context, *Producer) (Check, error){
			"afterwards": func(ctx context.Context, p *Producer) (Check, error) {
				if _, err := p.Run(ctx, Plan{Records: records}); err != nil {
					return Check{}, err
				}
				return p.Verify(ctx)
			},
			"meanwhile": func(ctx context.Context, p *Producer) (Check, error) {
				_, check, err := p.Relay(ctx, 0, Plan{Records: records, Rate: 100})
				return check, err
			},
		} {
			simulated(t, name+" "+how, func(t *testing.T) {
				topic := newMemory(3)
				topic.store = c.store
				got, err := check(t.Context(), producerFor(t, topic, 1, 1000))
				if err != nil || got != c.want || (got.Err() == nil) != (c.store == nil) {
					t.Errorf("got %+v, %v (%v); want %+v", got, err, got.Err(), c.want)
				}
			})
		}
	}
}

func TestAConsumerChecksFromWhereTheLogStarts(t *testing.T) {
	topic := newMemory(1)
	for range 2 {
		if err := producerFor(t, topic, 1, 0).Send(t.Context(), 10); err != nil {
			t.Fatal(err)
		}
	}
	topic.logs[0] = slices.Delete(topic.logs[0][3:], 12, 14) // retention, and a loss
	read, check, err := ConsumeChecked(t.Context(), topic, time.Minute)
	if want := (Check{Records: 15, Lost: 2, First: "at offset 12 of partition 0"}); err != nil || check != want || read.Bytes != 1500 {
		t.Errorf("got %+v, %+v, %v; want %+v", read, check, err, want)
	}
}

func TestRuns(t *testing.T) {
	simulated(t, "a stall counts against every record that it holds up", func(t *testing.T) {
		topic := newMemory(1)
		topic.acknowledge = func(n int, done func(error)) {
			if n == 0 {
				time.AfterFunc(time.Second, func() { done(nil) })
			} else {
				done(nil)
			}
		}
		// All are due within the second for which the first one blocks the writer.
		got, err := producerFor(t, topic, 1, 0).Run(t.Context(), Plan{Rate: 100, Duration: time.Second})
		if l := got.Acknowledged; err != nil || got.Records != 100 || l.Max != 1000 || l.P50 < 500 || l.P50 > 505 || got.Late.Max != 990 {
			t.Errorf("got %+v, %v", got, err)
		}
	})
	simulated(t, "writers share the rate and the partitions", func(t *testing.T) {
		topic := newMemory(4)
		got, check, err := producerFor(t, topic, 4, 0).Relay(t.Context(), 16, Plan{Rate: 200, Duration: 2 * time.Second})
		if err != nil || check != (Check{Records: 416}) || got.RecordsPerSecond != 200 || got.Delivered.Samples != 400 {
			t.Errorf("got %+v, %+v, %v", got, check, err)
		}
		for p, log := range topic.logs {
			if len(log) != 104 {
				t.Errorf("partition %d has %d records", p, len(log))
			}
		}
	})
	for window, want := range map[int64]int64{0: 300, 3000: 3000} {
		simulated(t, "the window bounds what is in flight", func(t *testing.T) {
			topic := newMemory(2)
			topic.acknowledge = func(_ int, done func(error)) { time.AfterFunc(10*time.Millisecond, func() { done(nil) }) }
			got, err := producerFor(t, topic, 3, window).Run(t.Context(), Plan{Records: want})
			if err != nil || got.Records != want || got.Seconds != 1 || got.Acknowledged.P50 != 10 {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
	refused := errors.New("refused")
	for want, acknowledge := range map[error]func(int, func(error)){
		refused:    func(_ int, done func(error)) { done(refused) },
		ErrStalled: func(int, func(error)) {},
	} {
		simulated(t, want.Error(), func(t *testing.T) {
			topic := newMemory(1)
			topic.acknowledge = acknowledge
			if _, err := producerFor(t, topic, 2, 1000).Run(t.Context(), Plan{Records: 5}); !errors.Is(err, want) {
				t.Errorf("got %v", err)
			}
		})
	}
	simulated(t, "a read that stalls", func(t *testing.T) {
		if _, err := readSpans(t.Context(), newMemory(1), []Span{{End: 1}}, time.Minute, nil); !errors.Is(err, ErrStalled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestValuesDoNotCompress(t *testing.T) {
	topic := newMemory(1)
	p, err := NewProducer(t.Context(), topic, Load{RecordSize: 1024, Writers: 1, Window: 1 << 20, Patience: time.Minute})
	if err != nil || p.Send(t.Context(), 200) != nil {
		t.Fatal(err)
	}
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestCompression)
	if _, err := w.Write(slices.Concat(topic.logs[0]...)); err != nil || w.Close() != nil || packed.Len() < 200*1000 {
		t.Errorf("200 KiB shrank to %d bytes: %v", packed.Len(), err)
	}
}

func FuzzStamp(f *testing.F) {
	f.Add(make([]byte, MinRecordSize), uint32(1), uint64(2), int64(3), uint(4))
	f.Fuzz(func(t *testing.T, value []byte, writer uint32, sequence uint64, due int64, bit uint) {
		if _, intact := readStamp(value); len(value) < MinRecordSize {
			if intact {
				t.Fatal("found a stamp that has no room")
			}
			return
		}
		value = slices.Clone(value)
		want := stamp{writerID(writer), sequence, instant(due)}
		want.put(value, sumBody(value))
		if got, intact := readStamp(value); !intact || got != want {
			t.Fatalf("put %+v, read %+v, %v", want, got, intact)
		}
		value[bit/8%uint(len(value))] ^= 1 << (bit % 8)
		if _, intact := readStamp(value); intact {
			t.Fatal("missed a flipped bit")
		}
	})
}

// sink acknowledges at once, and keeps nothing.
type sink struct{ *memory }

func (s sink) NewSender(context.Context, Delivery) (Sender, error) { return s, nil }

func (sink) Bind(_ []byte, done func(error)) Send {
	return func(types.PartitionID, time.Time) { done(nil) }
}

// BenchmarkWriter is what a record costs apart from the client library.
func BenchmarkWriter(b *testing.B) {
	p := producerFor(b, sink{newMemory(12)}, 1, 1<<20)
	b.ReportAllocs()
	b.ResetTimer()
	if _, err := p.Run(b.Context(), Plan{Records: int64(b.N)}); err != nil {
		b.Fatal(err)
	}
}
