package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/check"
	"highwater/jepsen/history"
)

//go:embed page.html
var pageText string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"seconds": func(d time.Duration) string { return fmt.Sprintf("%.1f", d.Seconds()) },
	"sum":     history.Sum[string],
}).Parse(pageText))

// buckets is into how many steps latency and throughput divide a run.
const buckets = 400

type opCounts struct {
	Kind                history.Kind
	OK, Failed, Unknown int
}

// HTML writes the report of a run.
func HTML(w io.Writer, h *history.History, verdict check.Verdict, uses check.Uses) error {
	var totals history.Totals
	totals.Add(h)
	var counts []opCounts
	for _, kind := range slices.Sorted(maps.Keys(totals.Ops)) {
		n := totals.Ops[kind]
		counts = append(counts, opCounts{kind, n[history.OK], n[history.Failed], n[history.Unknown]})
	}
	families := map[string]bool{}
	for _, f := range h.Faults {
		families[f.Family] = true
	}
	plots := []plot{latency(h), throughput(h)}
	for _, name := range h.Partitions {
		plots = append(plots, offsets(h, name))
	}
	return page.Execute(w, map[string]any{
		"History": h, "Verdict": verdict, "Totals": totals, "Counts": counts, "Plots": plots, "Families": families,
		"Acknowledged": totals.Ops[history.Send][history.OK], "Uses": listUses(uses),
	})
}

// byBucket groups the sends by when they ended.
func byBucket(h *history.History) (sends [][]*history.Op, width time.Duration) {
	width = max(h.Load.End/buckets, 250*time.Millisecond)
	sends = make([][]*history.Op, max(0, h.Load.End/width))
	for _, op := range h.Ops {
		if i := int(op.End / width); op.Kind == history.Send && i >= 0 && i < len(sends) {
			sends[i] = append(sends[i], op)
		}
	}
	return sends, width
}

func latency(h *history.History) plot {
	sends, width := byBucket(h)
	median, worst := series{"median", "c1", nil, width}, series{"maximum", "c2", nil, width}
	for i, bucket := range sends {
		var times []float64
		for _, op := range bucket {
			if op.Outcome == history.OK {
				times = append(times, (op.End-op.Start).Seconds()*1000)
			}
		}
		if slices.Sort(times); len(times) > 0 {
			at := time.Duration(i)*width + width/2
			median.points = append(median.points, point{at, times[len(times)/2]})
			worst.points = append(worst.points, point{at, times[len(times)-1]})
		}
	}
	return newPlot(h, "Latency of acknowledged sends, in milliseconds", logAxis, []series{worst, median})
}

func throughput(h *history.History) plot {
	sends, width := byBucket(h)
	var all []series
	for n, outcome := range []history.Outcome{history.OK, history.Failed, history.Unknown} {
		s := series{string(outcome), fmt.Sprint("c", n+1), nil, width}
		for i, bucket := range sends {
			count := 0
			for _, op := range bucket {
				if op.Outcome == outcome {
					count++
				}
			}
			s.points = append(s.points, point{time.Duration(i)*width + width/2, float64(count) / width.Seconds()})
		}
		all = append(all, s)
	}
	return newPlot(h, "Sends per second", linearAxis, all)
}

func offsets(h *history.History, partition string) plot {
	starts, watermarks, ends := map[types.NodeID][]point{}, map[types.NodeID][]point{}, map[types.NodeID][]point{}
	for _, s := range slices.SortedStableFunc(slices.Values(h.Samples), func(a, b history.Sample) int { return cmp.Compare(a.At, b.At) }) {
		if s.Partition == partition {
			starts[s.Node] = append(starts[s.Node], point{s.At, float64(s.LogStart)})
			watermarks[s.Node] = append(watermarks[s.Node], point{s.At, float64(s.HighWatermark)})
			ends[s.Node] = append(ends[s.Node], point{s.At, float64(s.LogEnd)})
		}
	}
	var all []series
	gap := h.PartitionLimit / 5 // longer than a sample takes, at any time scale
	for _, id := range slices.Sorted(maps.Keys(watermarks)) {
		class := fmt.Sprint("c", id)
		all = append(all, series{fmt.Sprint("node ", id), class, watermarks[id], gap}, series{"", class + " leo", ends[id], gap})
		if h.Policies[partition].Deletes() {
			all = append(all, series{"", class + " start", starts[id], gap})
		}
	}
	return newPlot(h, partition+": each replica's high watermark (solid), log end offset (dashed) and log start (dotted)", linearAxis, all)
}
