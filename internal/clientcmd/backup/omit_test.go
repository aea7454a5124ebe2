package backup

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/fsm"
	"highwater/fsm/fsmtest"
	"highwater/internal/admin"
	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

// story is what some producers have written to some logs. Each batch has a time of its own.
type story struct {
	logs         [3][]batch.Batch
	clock        types.Timestamp
	running      map[int64]*toldTransaction
	transactions []*toldTransaction
	plain        []string
}

type toldTransaction struct {
	producer  int64
	firsts    map[int]types.Offset // by log
	values    []string
	committed bool
	ended     types.Timestamp // the time of its last marker
}

func (s *story) append(log int, b batch.Batch) types.Offset {
	b.Assign(types.Offset(len(s.logs[log])), 1)
	s.logs[log], s.clock = append(s.logs[log], b), s.clock+1
	return b.BaseOffset()
}

func (s *story) write(log int, producer int64) {
	spec := batchtest.Spec{Values: []string{fmt.Sprint(s.clock)}, Timestamps: []types.Timestamp{s.clock}}
	if producer == batch.NoProducer {
		s.plain = append(s.plain, spec.Values[0])
		s.append(log, batchtest.Build(spec))
		return
	}
	if s.running[producer] == nil {
		s.running[producer] = &toldTransaction{producer: producer, firsts: map[int]types.Offset{}}
		s.transactions = append(s.transactions, s.running[producer])
	}
	t := s.running[producer]
	spec.Producer = &batchtest.Producer{ID: producer, Transactional: true}
	at := s.append(log, batchtest.Build(spec))
	if _, ok := t.firsts[log]; !ok {
		t.firsts[log] = at
	}
	t.values = append(t.values, spec.Values[0])
}

func (s *story) end(producer int64, commit bool) {
	t := s.running[producer]
	for log := 0; t != nil && log < len(s.logs); log++ {
		if _, ok := t.firsts[log]; ok {
			t.committed, t.ended = commit, s.clock
			s.append(log, batch.Marker{ProducerID: producer, Commit: commit, Number: uint64(slices.Index(s.transactions, t))}.Batch(s.clock))
		}
	}
	delete(s.running, producer)
}

// backUp cuts the story here. If compacted, the open transactions commit and lose their flag before they are copied.
func (s *story) backUp(t testing.TB, compacted bool) *Directory {
	dir := inMemory(memfs.New())
	must(t, vfs.MkdirAll(dir.fs, dir.join(dataName)))
	m := &manifest{Cluster: "lost", Number: 1, NextFile: 1}
	for log, batches := range s.logs {
		p := partition{End: types.Offset(len(batches)), Epoch: 1}
		for producer, open := range s.running {
			if first, ok := open.firsts[log]; ok {
				p.Open = append(p.Open, admin.OpenTransaction{ProducerID: producer, FirstOffset: first})
			}
		}
		for some := range slices.Chunk(batches, 4) {
			w, err := dir.createFile(fileName(m.NextFile, "t", 0))
			must(t, err)
			for _, b := range some {
				if b.Transactional() {
					p.TransactionsEnd = b.NextOffset()
				}
				if compacted && slices.ContainsFunc(p.Open, func(o admin.OpenTransaction) bool {
					return o.ProducerID == b.ProducerID() && o.FirstOffset <= b.BaseOffset()
				}) {
					b = b.Plain()
				}
				must(t, w.write(b, []batch.Batch{b}))
			}
			f, err := w.finish()
			must(t, err)
			p.Files, m.NextFile = append(p.Files, f), m.NextFile+1
		}
		m.Topics = append(m.Topics, &topic{
			Name: fmt.Sprint("t", log), ID: types.TopicID{byte(log + 1)}, ReplicationFactor: 1,
			Settings: map[string]string{"retention.ms": "-1"}, Partitions: []partition{p},
		})
	}
	must(t, dir.writeManifest(manifestName, m))
	return dir
}

// committedBefore is the reference: the plain records before a time, and the transactions that had all their markers by then.
func (s *story) committedBefore(until types.Timestamp) (values []string) {
	for at := range until {
		if slices.Contains(s.plain, fmt.Sprint(at)) {
			values = append(values, fmt.Sprint(at))
		}
	}
	for _, t := range s.transactions {
		if t.committed && t.ended < until {
			values = append(values, t.values...)
		}
	}
	slices.Sort(values)
	return values
}

// replay gives what a restore would send to state machines, and returns what consumers then see.
func replay(t *testing.T, dir *Directory, until time.Time) (values []string, hanging int) {
	report := &reporter{observer: &watcher{}}
	_, topics, err := Selection{}.choose(dir, report)
	must(t, err)
	must(t, omitLate(t.Context(), dir, topics, until))
	must(t, scanAll(t.Context(), dir, topics, until, report))
	for _, plan := range topics {
		p, state := plan.logs[0], fsm.NewState()
		var sent []batch.Batch
		for _, f := range p.Files {
			must(t, new(fileReader).visit(dir, f, func(stored batch.Batch) error {
				b, err := p.clip(stored)
				if b != nil {
					sent = append(sent, b)
					state.ApplyBatch(types.Position{Index: types.Index(len(sent)), Term: 1}, b)
				}
				return err
			}))
		}
		hanging += len(state.OpenTransactions())
		reader := fsmtest.NewReader(state.Aborted().Overlapping(0, state.HighWatermark()))
		for _, b := range sent {
			if reader.Sees(b) {
				for r, err := range b.Records() {
					must(t, err)
					values = append(values, string(r.Value))
				}
			}
		}
	}
	slices.Sort(values)
	return values, hanging
}

func TestARestoreToAnyTimeHasWholeTransactionsOnly(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		s := &story{clock: 1, running: map[int64]*toldTransaction{}}
		for range rapid.IntRange(1, 50).Draw(r, "steps") {
			if producer := rapid.Int64Range(batch.NoProducer, 2).Draw(r, "producer"); rapid.IntRange(0, 2).Draw(r, "action") > 0 {
				s.write(rapid.IntRange(0, len(s.logs)-1).Draw(r, "log"), producer)
			} else {
				s.end(producer, rapid.IntRange(0, 2).Draw(r, "outcome") > 0)
			}
		}
		dir := s.backUp(t, rapid.Bool().Draw(r, "compacted"))
		at := types.Timestamp(rapid.Int64Range(1, int64(s.clock)).Draw(r, "until"))
		for until, want := range map[time.Time][]string{{}: s.committedBefore(s.clock), time.UnixMilli(int64(at)): s.committedBefore(at)} {
			if got, hanging := replay(t, dir, until); !slices.Equal(got, want) || hanging > 0 {
				r.Fatalf("until %d, with %d transactions left open:\n got %v\nwant %v", until.UnixMilli(), hanging, got, want)
			}
		}
	})
}

func TestARestoreOfTransactionsIsResumedOnlyForTheSameTopics(t *testing.T) {
	tale := &story{clock: 1, running: map[int64]*toldTransaction{}}
	tale.write(0, 1)
	tale.write(1, 1)
	tale.end(1, true)
	s, dir := startSite(t, 1), tale.backUp(t, false)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	o := RestoreOptions{Selection: Selection{Until: time.UnixMilli(4)}} // between the two markers
	_, err := Restore(ctx, s.remote, dir, o, after(Restoring, 0, interrupt))
	holds(t, err, "interrupted")
	_, err = Restore(t.Context(), s.remote, dir, RestoreOptions{Selection: Selection{Until: o.Until, Topics: []string{"t0"}}}, &watcher{})
	holds(t, err, "half restored", "for the same topics")
	s.restore(dir, o)
	same(t, "the topics", slices.Concat(s.contents("t0"), s.contents("t1")), []string{boundsLine(0, 2), boundsLine(0, 1)})

	// A node does not take the manifest's word for it that nothing is open.
	tale.write(2, 1)
	clear(tale.running)
	s.delete("t2")
	_, err = Restore(t.Context(), s.remote, tale.backUp(t, false), RestoreOptions{Selection: Selection{Topics: []string{"t2"}}}, &watcher{})
	holds(t, err, "producer 1 from offset 0 has no marker")
}
