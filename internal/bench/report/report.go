package report

import (
	"encoding/json"
	"slices"
)

// Metric names a figure, with its unit. The name is its key in JSON, and its heading in a table.
type Metric string

// Figures are what one run measured.
type Figures map[Metric]float64

// Run is one row, on one system, in one round.
type Run struct {
	Row     string  `json:"row"`
	System  string  `json:"system"`
	Round   int     `json:"round"`
	Figures Figures `json:"figures,omitempty"`
	Error   string  `json:"error,omitempty"`
}

// Workload is a row of the table, before it is measured.
type Workload struct {
	Name    string
	Title   string
	Systems []string
	// Metrics are those shown, if measured. The first is the one that is plotted.
	Metrics []Metric
	Targets []Target
}

// Report is the outcome of all runs.
type Report struct {
	// Conditions say what was measured, and on what.
	Conditions []string `json:"conditions"`
	// Absent says why a system was not run.
	Absent map[string]string `json:"absent,omitempty"`
	Rows   []Row             `json:"rows"`
	Runs   []Run             `json:"runs"`
}

// Row is a workload that was measured.
type Row struct {
	Name    string   `json:"name"`
	Title   string   `json:"title"`
	Verdict Verdict  `json:"verdict,omitempty"`
	Cells   []Cell   `json:"systems"`
	Targets []Result `json:"targets,omitempty"`

	metrics []Metric
}

// Cell is one system's part of a row. One that was not run, or that failed in any round, has no figures.
type Cell struct {
	System  string            `json:"system"`
	Status  Verdict           `json:"status,omitempty"` // NotRun or Failed
	Figures map[Metric]Spread `json:"figures,omitempty"`
}

// Spread sums up the rounds of one figure.
type Spread struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	Rounds int     `json:"rounds"`
}

// spreadOf needs at least one value.
func spreadOf(values []float64) Spread {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return Spread{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1], Rounds: n}
}

// New returns the report on these workloads.
func New(workloads []Workload, runs []Run) *Report {
	r := &Report{Runs: runs}
	for _, w := range workloads {
		row := Row{Name: w.Name, Title: w.Title, metrics: w.Metrics}
		for _, system := range w.Systems {
			row.Cells = append(row.Cells, r.cell(w.Name, system))
		}
		for _, target := range w.Targets {
			result := r.judge(w.Name, target)
			row.Targets = append(row.Targets, result)
			row.Verdict = worse(row.Verdict, result.Verdict)
		}
		if slices.ContainsFunc(row.Targets, func(t Result) bool { return t.Verdict == Holds }) && row.Verdict == NotRun {
			row.Verdict = Partly
		}
		r.Rows = append(r.Rows, row)
	}
	return r
}

// runsOf returns no runs if any failed: the rounds that went well would flatter the system.
func (r *Report) runsOf(row, system string) (runs []Run, status Verdict) {
	for _, run := range r.Runs {
		if run.Row != row || run.System != system {
			continue
		}
		if run.Error != "" {
			return nil, Failed
		}
		runs = append(runs, run)
	}
	if runs == nil {
		return nil, NotRun
	}
	return runs, ""
}

func (r *Report) cell(row, system string) Cell {
	runs, status := r.runsOf(row, system)
	values := map[Metric][]float64{}
	for _, run := range runs {
		for metric, value := range run.Figures {
			values[metric] = append(values[metric], value)
		}
	}
	cell := Cell{System: system, Status: status, Figures: map[Metric]Spread{}}
	for metric, all := range values {
		cell.Figures[metric] = spreadOf(all)
	}
	return cell
}

// JSON returns the whole report, single runs included.
func (r *Report) JSON() ([]byte, error) {
	text, err := json.MarshalIndent(r, "", "  ")
	return append(text, '\n'), err
}
