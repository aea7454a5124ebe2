package history

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"highwater/internal/types"
)

func example() *History {
	power := func(at time.Duration, name string, effective bool) Fault {
		return Fault{Span: Span{at, at + 1}, Name: name, Family: PowerFamily, Nodes: []types.NodeID{1, 2}, Effective: effective}
	}
	return &History{
		Setup: Setup{Seed: 7, Nodes: 3, Partitions: []string{"p"}, Policies: map[string]Policy{"p": {Compact: true}}},
		Load:  Span{0, time.Minute},
		Faults: []Fault{
			power(time.Second/2, Blackout, true), power(time.Second/2, "power-majority", true), power(time.Second/2, Blackout, false), power(9*time.Second, Blackout, true),
		},
		Replicas: []Replica{{Node: 1, Partition: "p", HighWatermark: 1, Records: []Record{{0, 1}}}},
		Seen:     map[Mechanism]int{Repair: 2},
		Ops: []*Op{
			{Span: Span{1, 2}, Kind: Send, Partition: "p", Outcome: OK, Value: 1},
			{Span: Span{2, 3}, Kind: Poll, Partition: "p", Outcome: OK, Records: []Record{{0, 1}}},
			{Span: Span{2, 9 * time.Second}, Kind: Send, Partition: "p", Outcome: Unknown, Value: 2, Error: "timeout"},
		},
	}
}

func TestStoredHistoryReadsBackWholeOrNotAtAll(t *testing.T) {
	var file bytes.Buffer
	if err := Write(&file, example()); err != nil {
		t.Fatal(err)
	}
	got, err := Read(bytes.NewReader(file.Bytes()))
	if diff := cmp.Diff(example(), got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	for n := range file.Len() {
		if _, err := Read(bytes.NewReader(file.Bytes()[:n])); err == nil {
			t.Errorf("the first %d of %d bytes passed for a history", n, file.Len())
		}
	}
	if _, err := decode(strings.NewReader(`{"format":2}`)); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a newer format gave %v", err)
	}
}

func TestTotalsCountOnlyEffectivePowerLossesAndBlackoutsUnderLoad(t *testing.T) {
	var totals Totals
	totals.Add(example())
	totals.Add(example())
	if totals.PowerLosses != 6 || totals.Blackouts != 2 || totals.Ops[Send][OK] != 2 || totals.Load != 2*time.Minute {
		t.Errorf("got %+v", totals)
	}
}

func TestOnlyAWriteBegunAfterwardsIsProgress(t *testing.T) {
	r := NewRecorder(Setup{})
	r.End(Op{Span: Span{Start: 5}, Kind: Send, Partition: "p", Outcome: OK})
	r.End(Op{Span: Span{Start: 9}, Kind: Send, Partition: "p", Outcome: Unknown})
	r.End(Op{Span: Span{Start: 9}, Kind: Commit, Partition: "p", Group: "g", Outcome: OK})
	if !r.Progressed([]string{"p", "g"}, 4) || r.Progressed([]string{"p"}, 6) || !r.Progressed([]string{"g"}, 6) {
		t.Errorf("progress is %v", r.progress)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"format":1,"ops":1,"faults":[{"family":"power","effective":true}]}` + "\n" + `{"start":1,"end":2,"kind":"send","outcome":"ok"}`)
	f.Fuzz(func(t *testing.T, text string) {
		h, err := decode(strings.NewReader(text))
		if err != nil {
			return
		}
		new(Totals).Add(h)
		for _, op := range h.Ops {
			if op.End < op.Start || op.String() == "" {
				t.Errorf("accepted %+v", *op)
			}
		}
	})
}
