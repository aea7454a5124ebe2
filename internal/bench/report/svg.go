package report

import (
	"cmp"
	"fmt"
	"html"
	"strings"
)

// The plot's measures, in pixels.
const (
	panelsAcross = 2
	panelWidth   = 450
	labelWidth   = 125
	barsWidth    = 245
	titleHeight  = 46
	lineHeight   = 22
	barHeight    = 14
	margin       = 16
)

// SVG plots the first metric of each row that compares systems. A bar is a median, and its whisker
// the range. The bars of the first system stand out.
func (r *Report) SVG() string {
	var body strings.Builder
	top, bottom, panels := margin, margin, 0
	for _, row := range r.Rows {
		if len(row.Cells) < 2 {
			continue
		}
		column := panels % panelsAcross
		if column == 0 {
			top = bottom
		}
		fmt.Fprintf(&body, "<g transform=\"translate(%d %d)\">\n", margin+column*panelWidth, top)
		row.plot(&body)
		body.WriteString("</g>\n")
		bottom = max(bottom, top+titleHeight+len(row.Cells)*lineHeight+margin)
		panels++
	}
	width := 2*margin + panelsAcross*panelWidth
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#222">
<title>Benchmark: medians, and the range of the rounds</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, bottom, &body)
}

func (row Row) plot(out *strings.Builder) {
	metric := row.metrics[0]
	better := "higher"
	if strings.HasSuffix(string(metric), " ms") {
		better = "lower"
	}
	fmt.Fprintf(out, "<text y=\"14\" font-size=\"13\" font-weight=\"bold\">%s</text>\n", html.EscapeString(row.Title))
	fmt.Fprintf(out, "<text y=\"32\" fill=\"#666\">%s; %s is better</text>\n", html.EscapeString(string(metric)), better)
	var most float64
	for _, cell := range row.Cells {
		most = max(most, cell.Figures[metric].Max)
	}
	x := func(v float64) float64 { return labelWidth + v/cmp.Or(most, 1)*barsWidth }
	for i, cell := range row.Cells {
		y := titleHeight + i*lineHeight
		baseline := y + barHeight - 3
		fmt.Fprintf(out, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>\n", labelWidth-8, baseline, html.EscapeString(cell.System))
		s := cell.Figures[metric]
		if s.Rounds == 0 {
			fmt.Fprintf(out, "<text x=\"%d\" y=\"%d\" fill=\"#666\">%s</text>\n", labelWidth, baseline, cmp.Or(cell.Status, NotRun))
			continue
		}
		color := "#b4bcc4"
		if i == 0 {
			color = "#2a7fc9"
		}
		fmt.Fprintf(out, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", labelWidth, y, x(s.Median)-labelWidth, barHeight, color)
		fmt.Fprintf(out, "<path d=\"M%.1f %dH%.1f\" stroke=\"#222\"/>\n", x(s.Min), y+barHeight/2, x(s.Max))
		fmt.Fprintf(out, "<text x=\"%.1f\" y=\"%d\">%s</text>\n", x(s.Max)+6, baseline, Number(s.Median))
	}
}
