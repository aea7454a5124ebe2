package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Number writes a figure with three significant digits, or with all those before the point.
func Number(v float64) string {
	if v == 0 {
		return "0"
	}
	decimals := min(max(2-int(math.Floor(math.Log10(math.Abs(v)))), 0), 3)
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

func (s Spread) text(unit string) string {
	switch {
	case s.Rounds == 0:
		return ""
	case Number(s.Min) == Number(s.Max):
		return Number(s.Median) + unit
	}
	return fmt.Sprintf("%s%s (%s–%s)", Number(s.Median), unit, Number(s.Min), Number(s.Max))
}

func line(out *strings.Builder, cells ...string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}

func header(out *strings.Builder, cells ...string) {
	out.WriteString("\n")
	line(out, cells...)
	out.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
}

// Markdown returns the verdicts, and then the figures of each row.
func (r *Report) Markdown() string {
	var out strings.Builder
	out.WriteString("# Benchmark\n\n")
	for _, condition := range r.Conditions {
		fmt.Fprintf(&out, "- %s\n", condition)
	}
	for _, system := range slices.Sorted(maps.Keys(r.Absent)) {
		fmt.Fprintf(&out, "- Not run: %s, as %s.\n", system, r.Absent[system])
	}
	out.WriteString("\nFigures are medians, with the range of the rounds in parentheses. Ratios are taken within each round.\n" +
		"CPU is that of all nodes for each GB of values, and memory the resident peak of the largest node.\n\n## Targets\n")
	header(&out, "Workload", "Target", "Needs", "Measured", "Verdict")
	for _, row := range r.Rows {
		row.writeTargets(&out)
	}
	for _, row := range r.Rows {
		row.writeFigures(&out)
	}
	if slices.ContainsFunc(r.Runs, func(run Run) bool { return run.Error != "" }) {
		out.WriteString("\n## Failures\n\n")
	}
	for _, run := range r.Runs {
		if run.Error != "" {
			fmt.Fprintf(&out, "- %s on %s, round %d: %s\n", run.Row, run.System, run.Round, strings.Join(strings.Fields(run.Error), " "))
		}
	}
	return out.String()
}

func (row Row) writeTargets(out *strings.Builder) {
	title := fmt.Sprintf("%s: **%s**", row.Title, row.Verdict)
	for _, t := range row.Targets {
		sign, unit := "≥", ""
		if t.AtMost {
			sign = "≤"
		}
		if t.Ratio {
			unit = "×"
		}
		line(out, title, t.Text, fmt.Sprint(sign, " ", t.Bound, unit), t.Measured.text(unit), string(t.Verdict))
		title = ""
	}
}

func (row Row) writeFigures(out *strings.Builder) {
	fmt.Fprintf(out, "\n## %s (`%s`)\n", row.Title, row.Name)
	headings := []string{"System"}
	var shown []Metric
	for _, metric := range row.metrics {
		if slices.ContainsFunc(row.Cells, func(c Cell) bool { return c.Figures[metric].Rounds > 0 }) {
			shown, headings = append(shown, metric), append(headings, string(metric))
		}
	}
	header(out, headings...)
	for _, cell := range row.Cells {
		texts := []string{cell.System}
		if cell.Status != "" {
			texts[0] += ": " + string(cell.Status)
		}
		for _, metric := range shown {
			texts = append(texts, cell.Figures[metric].text(""))
		}
		line(out, texts...)
	}
}
