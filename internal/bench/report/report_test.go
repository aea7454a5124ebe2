package report

import (
	"encoding/json"
	"encoding/xml"
	"strings"
	"testing"
)

func TestSpread(t *testing.T) {
	for want, values := range map[Spread][]float64{
		{7, 7, 7, 1}:     {7},
		{3, 1, 100, 3}:   {100, 1, 3},
		{2.5, 1, 100, 4}: {3, 100, 1, 2},
	} {
		if got := spreadOf(values); got != want {
			t.Errorf("%v: got %+v, want %+v", values, got, want)
		}
	}
}

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.0421: "0.042", 0.8: "0.800", 1.234: "1.23", 56.78: "56.8", 141.4: "141", 123456.7: "123457"} {
		if got := Number(v); got != want {
			t.Errorf("%v: got %s, want %s", v, got, want)
		}
	}
}

const rate Metric = "MB/s"

func rounds(system string, rates ...float64) (runs []Run) {
	for i, r := range rates {
		runs = append(runs, Run{Row: "bulk", System: system, Round: i + 1, Figures: Figures{rate: r}})
	}
	return runs
}

func over(system string, bound float64, atMost bool) Target {
	return Target{Text: "over " + system, Of: Source{System: "ours", Metric: rate}, Over: Source{System: system, Metric: rate}, Bound: bound, AtMost: atMost}
}

func reportOn(targets ...Target) *Report {
	runs := append(rounds("ours", 100, 200, 400), rounds("peer", 25, 400, 100)...)
	runs = append(runs, rounds("flaky", 1, 1)...)
	runs = append(runs, Run{Row: "bulk", System: "flaky", Round: 3, Error: "1 lost\nrecord"})
	return New([]Workload{{
		Name: "bulk", Title: "Bulk <&>", Systems: []string{"ours", "peer", "absent", "flaky"}, Metrics: []Metric{rate, "unmeasured"}, Targets: targets,
	}}, runs)
}

func TestVerdicts(t *testing.T) {
	absolute := Target{Of: Source{Row: "bulk", System: "ours", Metric: rate}, AtMost: true, Bound: 199}
	unmeasured := Target{Of: Source{System: "ours", Metric: "unmeasured"}, AtMost: true, Bound: 1}
	for name, c := range map[string]struct {
		targets []Target
		want    Verdict
	}{
		// The ratios are 4, 0.5 and 4, while that of the medians is only 2.
		"ratios are taken within rounds":  {[]Target{over("peer", 3, false)}, Holds},
		"the bound itself holds":          {[]Target{over("peer", 4, false), over("peer", 4, true)}, Holds},
		"too little":                      {[]Target{over("peer", 4.1, false)}, Missed},
		"too much":                        {[]Target{over("peer", 3.9, true)}, Missed},
		"a figure of its own":             {[]Target{absolute}, Missed},
		"a figure that is not known":      {[]Target{unmeasured}, NotRun},
		"an absent peer":                  {[]Target{over("absent", 1, false)}, NotRun},
		"an absent peer beside a success": {[]Target{over("absent", 1, false), over("peer", 1, false)}, Partly},
		"an absent peer hides no miss":    {[]Target{over("peer", 9, false), over("absent", 1, false)}, Missed},
		"one failed round is no victory":  {[]Target{over("flaky", 1, false), over("peer", 1, false)}, Failed},
	} {
		if row := reportOn(c.targets...).Rows[0]; row.Verdict != c.want {
			t.Errorf("%s: got %q, want %q: %+v", name, row.Verdict, c.want, row.Targets)
		}
	}
}

func TestFormats(t *testing.T) {
	r := reportOn(over("peer", 3, false), over("absent", 2, false))
	r.Absent = map[string]string{"absent": "it has no address"}
	for _, want := range []string{
		"- Not run: absent, as it has no address.\n",
		"| Bulk <&>: **holds where run** | over peer | ≥ 3× | 4.00× (0.500–4.00) | holds |\n|  | over absent | ≥ 2× |  | not run |\n",
		"| System | MB/s |\n|---|---|\n| ours | 200 (100–400) |\n| peer | 100 (25.0–400) |\n| absent: not run |  |\n| flaky: failed |  |\n",
		"- bulk on flaky, round 3: 1 lost record\n",
	} {
		if got := r.Markdown(); !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}

	var decoded Report
	text, err := r.JSON()
	if err != nil || json.Unmarshal(text, &decoded) != nil || len(decoded.Runs) != 9 || decoded.Rows[0].Targets[0].Measured.Median != 4 {
		t.Errorf("%v: %s", err, text)
	}

	var plot struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	if err := xml.Unmarshal([]byte(r.SVG()), &plot); err != nil || len(plot.Bars) != 2 || plot.Bars[0].Width != barsWidth/2.0 {
		t.Errorf("%v: %s", err, r.SVG())
	}
}
