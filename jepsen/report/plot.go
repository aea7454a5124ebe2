package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"highwater/jepsen/history"
)

// The area of a plot that holds data, in SVG units. The page's template adds the margins.
const (
	plotWidth  = 1000
	plotHeight = 150
)

type point struct {
	at    time.Duration
	value float64
}

// series is a line. It is broken wherever there is no point for longer than gap.
type series struct {
	label, class string
	points       []point
	gap          time.Duration
}

// plot is a chart over the time of a run, ready for the template.
type plot struct {
	Title          string
	Lines          []line
	Shades         []shade
	XTicks, YTicks []tick
}

type line struct{ Label, Class, Path string }

type shade struct {
	X, Width      float64
	Family, Title string
}

type tick struct {
	At    float64
	Label string
}

// axis maps a value to a share of the plot's height.
type axis struct {
	share func(float64) float64
	ticks []float64
}

func linearAxis(most float64) axis {
	step := roundStep(max(most, 4) / 4)
	top := math.Ceil(max(most, 1)/step) * step
	a := axis{share: func(v float64) float64 { return v / top }}
	for v := 0.0; v <= top; v += step {
		a.ticks = append(a.ticks, v)
	}
	return a
}

// logAxis starts at 1.
func logAxis(most float64) axis {
	decades := math.Ceil(math.Log10(max(most, 10)))
	a := axis{share: func(v float64) float64 { return math.Log10(max(v, 1)) / decades }}
	for d := range int(decades) + 1 {
		a.ticks = append(a.ticks, math.Pow10(d))
	}
	return a
}

// roundStep returns the least of 1, 2, 5, 10, 20 and so on that is at least x.
func roundStep(x float64) float64 {
	for decade := 1.0; ; decade *= 10 {
		for _, digit := range []float64{1, 2, 5} {
			if digit*decade >= x {
				return digit * decade
			}
		}
	}
}

func newPlot(h *history.History, title string, scale func(most float64) axis, all []series) plot {
	length, most := max(h.Load.End, time.Second).Seconds(), 0.0
	for _, s := range all {
		for _, p := range s.points {
			most = max(most, p.value)
		}
	}
	y := scale(most)
	toX := func(at time.Duration) float64 { return tenths(min(at.Seconds()/length, 1) * plotWidth) }
	toY := func(v float64) float64 { return tenths((1 - y.share(v)) * plotHeight) }

	p := plot{Title: title}
	for _, v := range y.ticks {
		p.YTicks = append(p.YTicks, tick{toY(v), strconv.FormatFloat(v, 'f', -1, 64)})
	}
	for s, step := 0.0, roundStep(length/12); s <= length; s += step {
		p.XTicks = append(p.XTicks, tick{tenths(s / length * plotWidth), fmt.Sprintf("%.0f s", s)})
	}
	for _, f := range h.Faults {
		p.Shades = append(p.Shades, shade{toX(f.Start), tenths(toX(f.End) - toX(f.Start)), f.Family, fmt.Sprintf("%s %v %s", f.Name, f.Nodes, f.Detail)})
	}
	for _, s := range all {
		var path strings.Builder
		for i, pt := range s.points {
			if i == 0 || pt.at-s.points[i-1].at > s.gap {
				fmt.Fprintf(&path, "M%g %gh0", toX(pt.at), toY(pt.value)) // h0 makes a lone point a dot
			} else {
				fmt.Fprintf(&path, "L%g %g", toX(pt.at), toY(pt.value))
			}
		}
		p.Lines = append(p.Lines, line{s.label, s.class, path.String()})
	}
	return p
}

func tenths(x float64) float64 { return math.Round(x*10) / 10 }
