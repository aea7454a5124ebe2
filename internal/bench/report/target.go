package report

import (
	"cmp"
	"slices"
)

// Verdict says whether a target is met.
type Verdict string

// The verdicts.
const (
	Holds Verdict = "holds"
	// Partly is for a row of which some targets hold, and the others were not run.
	Partly Verdict = "holds where run"
	NotRun Verdict = "not run"
	Missed Verdict = "missed"
	// Failed is for a run that ended with an error, or that read back something else than it wrote.
	Failed Verdict = "failed"
)

func worse(a, b Verdict) Verdict {
	order := []Verdict{Holds, NotRun, Missed, Failed}
	if slices.Index(order, a) > slices.Index(order, b) {
		return a
	}
	return b
}

// Source says where a figure is. An empty Row is the target's own.
type Source struct {
	Row, System string
	Metric      Metric
}

// Target bounds a figure, or with Over its ratio to another of the same round.
type Target struct {
	Text     string
	Of, Over Source
	AtMost   bool // else at least
	Bound    float64
}

// Result is a target, judged by the median of its rounds.
type Result struct {
	Text     string  `json:"target"`
	AtMost   bool    `json:"at_most"`
	Bound    float64 `json:"bound"`
	Ratio    bool    `json:"is_ratio"`
	Measured Spread  `json:"measured,omitzero"`
	Verdict  Verdict `json:"verdict"`
}

func (r *Report) judge(row string, t Target) Result {
	result := Result{Text: t.Text, AtMost: t.AtMost, Bound: t.Bound, Ratio: t.Over != Source{}}
	figures, status := r.byRound(row, t.Of)
	var divisors map[int]float64
	if result.Ratio {
		var other Verdict
		divisors, other = r.byRound(row, t.Over)
		status = worse(status, other)
	}
	var values []float64
	for round, figure := range figures {
		if !result.Ratio {
			values = append(values, figure)
		} else if divisor := divisors[round]; divisor > 0 {
			values = append(values, figure/divisor)
		}
	}
	if len(values) == 0 {
		result.Verdict = cmp.Or(status, NotRun)
		return result
	}
	result.Measured, result.Verdict = spreadOf(values), Missed
	if median := result.Measured.Median; median == t.Bound || (median < t.Bound) == t.AtMost {
		result.Verdict = Holds
	}
	return result
}

func (r *Report) byRound(ownRow string, s Source) (map[int]float64, Verdict) {
	runs, status := r.runsOf(cmp.Or(s.Row, ownRow), s.System)
	figures := map[int]float64{}
	for _, run := range runs {
		if figure, measured := run.Figures[s.Metric]; measured {
			figures[run.Round] = figure
		}
	}
	return figures, status
}
