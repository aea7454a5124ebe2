package check

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/internal/types"
	"highwater/jepsen/history"
)

func describe(v Verdict) string { return strings.Join(v.Lines(), "\n") }

func TestWhatIsAllowedPasses(t *testing.T) {
	for name, tell := range map[string]func(*story){
		"nothing more": func(s *story) { s.end() },
		"an unknown send is kept, after a later one": func(s *story) {
			s.send(4, -1).Outcome = history.Unknown
			s.send(5, 3)
			s.end(5, 4)
		},
		"unknown and failed sends are absent": func(s *story) {
			s.send(4, -1).Outcome = history.Unknown
			s.send(5, -1).Outcome = history.Failed
			s.end()
		},
		"concurrent sends land in any order":   func(s *story) { overlap(s.send(4, 4), s.send(5, 3)); s.end(5, 4) },
		"a watermark misses a concurrent send": func(s *story) { overlap(s.send(4, 3), s.watermark(3)); s.end(4) },
		"a new member reads again":             func(s *story) { s.poll("member.2", 1, 2, 3).Group = "g"; s.end() },
		"a commit goes back":                   func(s *story) { s.commit(1, 101); s.committed(1, 101); s.end() },
		"an unknown commit lands after a later one": func(s *story) {
			s.commit(2, 101).Outcome = history.Unknown
			s.commit(3, 102)
			s.committed(3, 102)
			s.committed(2, 101)
			s.end()
		},
		"replicas differ above the watermark": func(s *story) {
			s.end()
			s.Replicas[0].Records = append(s.Replicas[0].Records, at(3, 8))
			s.Replicas[1].Records = append(s.Replicas[1].Records, at(3, 9))
		},
		"a short calm has no progress": func(s *story) { s.Calms = []history.Span{{Start: time.Second, End: 9 * time.Second}}; s.end() },
		"a long calm has progress":     func(s *story) { s.Calms = []history.Span{{End: time.Minute}}; s.end() },
	} {
		s := cleanStory()
		tell(s)
		if v, _ := History(&s.History); len(v) > 0 {
			t.Errorf("%s:\n%s", name, describe(v))
		}
	}
}

type anomalousStory struct {
	name    string
	want    Anomaly
	witness int // operations
	tell    func(*story)
}

var anomalous = []anomalousStory{
	{"the log goes on without an acknowledged record", LostWrite, 2, func(s *story) { s.send(4, 3); s.send(5, 3); s.end(5) }},
	{"the log ends before an acknowledged record", Unseen, 2, func(s *story) { s.send(4, 3); s.end() }},
	{"two acknowledgements of one offset", InconsistentOffset, 2, func(s *story) { s.send(4, 3); s.send(5, 3); s.end(5) }},
	{"two readers disagree", InconsistentOffset, 2, func(s *story) { s.poll("other", 0, 1, 3); s.end() }},
	{"a retry is stored", Duplicate, 2, func(s *story) { s.send(4, 4); s.end(4, 4) }},
	{"a failed send is read", AbortedRead, 2, func(s *story) { s.send(4, -1).Outcome = history.Failed; s.end(4) }},
	{"a record comes from nowhere", AbortedRead, 1, func(s *story) { s.end(77) }},
	{"a failed commit is read", AbortedRead, 2, func(s *story) { s.commit(3, 101).Outcome = history.Failed; s.committed(3, 101); s.end() }},
	{"a record vanishes", UncommittedRead, 2, func(s *story) {
		s.send(4, -1).Outcome = history.Unknown
		s.poll("consumer", 3, 4)
		s.end()
	}},
	{"a record changes", UncommittedRead, 2, func(s *story) {
		s.send(4, -1).Outcome = history.Unknown
		s.poll("consumer", 3, 4)
		s.send(5, 3)
		s.end(5)
	}},
	{"a consumer jumps", Skip, 2, func(s *story) { s.send(4, 3); s.send(5, 4); s.poll("consumer", 4, 5); s.end(4, 5) }},
	{"a consumer starts late", Skip, 1, func(s *story) { s.poll("other", 1, 2); s.end() }},
	{"a fetch starts late", Skip, 1, func(s *story) { s.poll("prober", 1, 2).Kind = history.Fetch; s.end() }},
	{"a group leaves a gap between members", Skip, 2, func(s *story) {
		s.send(4, 3)
		s.send(5, 4)
		s.poll("member.2", 4, 5).Group = "g"
		s.end(4, 5)
	}},
	{"a consumer goes back", Reorder, 2, func(s *story) { s.poll("consumer", 2, 3); s.end() }},
	{"a producer's sends swap", Reorder, 2, func(s *story) { fromProducer(s.send(4, 4), s.send(5, 3)); s.end(5, 4) }},
	{"a producer is stopped", FalseGap, 1, func(s *story) {
		refused := s.send(4, -1)
		refused.Outcome, refused.Error = history.Unknown, "OUT_OF_ORDER_SEQUENCE_NUMBER"
		s.end()
	}},
	{"a later send lies first", RealTimeOrder, 2, func(s *story) { s.send(4, 4); s.send(5, 3); s.end(5, 4) }},
	{"a later send of unknown outcome lies first", RealTimeOrder, 3, func(s *story) {
		s.send(4, 4)
		s.send(5, -1).Outcome = history.Unknown
		s.end(5, 4)
	}},
	{"the watermark is below an acknowledgement", WatermarkRegression, 2, func(s *story) { s.send(4, 3); s.watermark(3); s.end(4) }},
	{"the watermark is below an earlier one", WatermarkRegression, 2, func(s *story) {
		s.send(4, -1).Outcome = history.Unknown
		s.watermark(4)
		s.watermark(3)
		s.end(4)
	}},
	{"the watermark is below a record that was read", WatermarkRegression, 2, func(s *story) {
		s.send(4, -1).Outcome = history.Unknown
		s.poll("consumer", 3, 4)
		s.watermark(3)
		s.end(4)
	}},
	{"an older commit is read", OffsetRegression, 3, func(s *story) { s.commit(3, 101); s.committed(2, 100); s.end() }},
	{"a commit is forgotten", OffsetRegression, 2, func(s *story) { s.committed(-1, history.NoValue); s.end() }},
	{"a commit comes from nowhere", OffsetRegression, 1, func(s *story) { s.committed(3, 555); s.end() }},
	{"an unknown commit shows and goes", OffsetRegression, 4, func(s *story) {
		s.commit(3, 101).Outcome = history.Unknown
		s.committed(3, 101)
		s.committed(2, 100)
		s.end()
	}},
	{"a commit answered in doubt overwrites a later one", OffsetRegression, 3, func(s *story) {
		doubtful := s.commit(2, 101)
		doubtful.Outcome, doubtful.Ordered = history.Unknown, true
		s.commit(3, 102)
		s.committed(2, 101)
		s.end()
	}},
	{"replicas differ", Divergence, 0, func(s *story) { s.end(); s.Replicas[1].Records[1].Value = 9 }},
	{"all replicas differ from what was read", Divergence, 1, func(s *story) { s.end(); s.Replicas[0].Records[1].Value, s.Replicas[1].Records[1].Value = 9, 9 }},
	{"a replica is shorter than it claims", Divergence, 0, func(s *story) { s.end(); s.Replicas[0].Records = nil }},
	{"a partition takes no write", Stuck, 0, func(s *story) { s.Calms = []history.Span{{Start: time.Second, End: 11 * time.Second}}; s.end() }},
	{"a partition takes a write too late", Stuck, 0, func(s *story) {
		s.now, s.Calms = 11500*time.Millisecond, []history.Span{{Start: time.Second, End: 12 * time.Second}}
		s.send(4, 3)
		s.end(4)
	}},
	{"a group does not commit", Stuck, 0, func(s *story) {
		s.now, s.Calms = 2*time.Second, []history.Span{{Start: time.Second, End: 14 * time.Second}}
		s.send(4, 3)
		s.end(4)
	}},
	{"the final read stalls", Stuck, 0, func(s *story) { s.end().Outcome = history.Failed }},
	{"a replica does not catch up", Stuck, 0, incident(history.NotRecovered)},
	{"a node crashes", Crash, 0, incident(history.Crashed)},
	{"files do not verify", Damage, 0, incident(history.Damaged)},
	{"the harness fails", Unfinished, 0, incident(history.Aborted)},
	{"few sends", TooFewOperations, 0, func(s *story) { s.MinSends = 4; s.end() }},
	{"no final read", TooFewOperations, 0, func(*story) {}},
	{"an idle group", TooFewOperations, 0, func(s *story) { s.Groups = append(s.Groups, "idle"); s.end() }},
	{"no fault", NoEffect, 0, func(s *story) { s.Faults = nil; s.end() }},
	{"a fault never works", NoEffect, 0, func(s *story) { s.Faults = append(s.Faults, history.Fault{Name: "power-all"}); s.end() }},
}

func incident(kind history.IncidentKind) func(*story) {
	return func(s *story) { s.Incidents = []history.Incident{{Kind: kind}}; s.end() }
}

func TestEachAnomalyIsFoundWithASmallWitness(t *testing.T) {
	for _, c := range slices.Concat(anomalous, anomalousCleanup) {
		s := cleanStory()
		c.tell(s)
		v, _ := History(&s.History)
		f := v.Find(c.want)
		if f == nil || len(f.Witness) != c.witness || slices.ContainsFunc(f.Witness, func(op *history.Op) bool { return len(op.Records) > 1 }) {
			t.Errorf("%s: want %s with %d operations of one record each, got:\n%s", c.name, c.want, c.witness, describe(v))
		}
	}
}

// The stale answers come at each distance from a cut between pieces.
func TestLongHistoriesShrinkToTheSameWitness(t *testing.T) {
	for staleAt := pieceSize - 8; staleAt < pieceSize; staleAt++ {
		s := cleanStory()
		var values []history.Value
		for i := range 2 * pieceSize {
			value, end := history.Value(1000+i), types.Offset(4+i)
			values = append(values, value)
			s.send(value, end-1)
			s.commit(end, value+5000)
			if i == staleAt {
				value, end = value-1, end-1
			}
			s.watermark(end)
			s.committed(end, value+5000)
		}
		s.end(values...)
		v, _ := History(&s.History)
		if len(v) != 2 || len(v[0].Witness) != 2 || len(v[1].Witness) > 3 || v[0].Count+v[1].Count != 2 {
			t.Fatalf("stale at %d:\n%s", staleAt, describe(v))
		}
	}
}

// The model and its thinning of proofs must agree with the plain definition.
func TestWatermarkCheckerMatchesItsDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := &partition{}
		for range rapid.IntRange(1, 8).Draw(t, "operations") {
			start := time.Duration(rapid.IntRange(0, 20).Draw(t, "start"))
			p.ops = append(p.ops, &history.Op{
				Span:    history.Span{Start: start, End: start + time.Duration(rapid.IntRange(0, 8).Draw(t, "length"))},
				Kind:    rapid.SampledFrom([]history.Kind{history.Send, history.Watermark}).Draw(t, "kind"),
				Offset:  types.Offset(rapid.IntRange(0, 4).Draw(t, "offset")),
				Outcome: history.OK,
			})
		}
		slices.SortFunc(p.ops, func(a, b *history.Op) int { return int(a.End - b.End) })
		regressed := false
		for _, before := range p.ops {
			for _, read := range p.ops {
				regressed = regressed || read.Kind == history.Watermark && before.End < read.Start && read.Offset < max(before.Offset, reached(before))
			}
		}
		var v Verdict
		if p.checkWatermark(&v); (len(v) > 0) != regressed {
			t.Fatalf("regressed is %v for %v, and the verdict:\n%s", regressed, p.ops, describe(v))
		}
	})
}
