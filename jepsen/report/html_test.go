package report

import (
	"strings"
	"testing"
	"time"

	"highwater/jepsen/check"
	"highwater/jepsen/history"
)

func render(t *testing.T, h *history.History, verdict check.Verdict) string {
	t.Helper()
	var page strings.Builder
	if err := HTML(&page, h, verdict, nil); err != nil {
		t.Fatal(err)
	}
	if text := page.String(); strings.Contains(text, "NaN") || strings.Contains(text, "Inf") {
		t.Errorf("a plot has a coordinate that is no number:\n%s", text)
	}
	return page.String()
}

func TestTextStaysText(t *testing.T) {
	const hostile = `"><script>alert(1)</script>`
	op := &history.Op{Span: history.Span{End: time.Second}, Kind: history.Send, Outcome: history.OK, Process: hostile, Partition: hostile}
	page := render(t, &history.History{
		Setup:   history.Setup{Hosts: hostile, Partitions: []string{hostile}},
		Load:    history.Span{End: 10 * time.Second},
		Faults:  []history.Fault{{Span: history.Span{Start: time.Second, End: 3 * time.Second}, Name: hostile, Family: hostile, Detail: hostile}},
		Samples: []history.Sample{{At: 5 * time.Second, Node: 1, Partition: hostile, HighWatermark: 4, LogEnd: 8}},
		Ops:     []*history.Op{op},
	}, check.Verdict{{Anomaly: check.LostWrite, Count: 1, Summary: hostile, Witness: []*history.Op{op}}})
	if strings.Contains(page, "<script") {
		t.Error("the page has a script")
	}
	for _, want := range []string{">Failed</h1>", "lost write (1)", `x="100" width="200"`, `class="c1" d="M500 75h0"`, `class="c1 leo" d="M500 0h0"`} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
}

func TestAnEmptyHistoryHasAReport(t *testing.T) {
	h := new(history.History)
	if verdict, _ := check.History(h); !strings.Contains(render(t, h, verdict), string(check.TooFewOperations)) {
		t.Error("the report does not say why the run failed")
	}
}
