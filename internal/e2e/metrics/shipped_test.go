package metrics

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/model"

	"highwater/internal/pin"
	"highwater/internal/testcluster"
)

func TestTheRulesPassTheirTests(t *testing.T) {
	t.Parallel()
	tests := docs(t, "monitoring/rules_test.yml")
	for _, r := range rules(t) {
		if !strings.Contains(read(t, tests), "alertname: "+r.title+"\n") || !strings.Contains(read(t, docs(t, "metrics.md")), "`"+r.title+"`") {
			t.Errorf("%s has no test, or is not in the manual", r.title)
		}
	}
	promtool(t, "", "check", "rules", "--lint-fatal", docs(t, "monitoring/rules.yml"))
	promtool(t, "", "test", "rules", tests)
}

func checkManual(t *testing.T, scrapes []scrape) {
	rows := map[string]string{}
	var facts []string
	for _, s := range scrapes {
		for name, f := range s.families {
			var labels []string
			for _, l := range f.Metric[0].Label {
				labels = append(labels, "`"+l.GetName()+"`")
			}
			if strings.HasPrefix(name, "highwater_") {
				rows[name] = fmt.Sprintf("| `%s` | %s | %s | %s |", name, strings.ToLower(f.GetType().String()), strings.Join(labels, ", "), f.GetHelp())
				facts = append(facts, fmt.Sprintf("%s %s {%s}", name, strings.ToLower(f.GetType().String()), strings.ReplaceAll(strings.Join(labels, ","), "`", "")))
			}
		}
	}
	pin.Check(t, "metrics", facts)
	listed := regexp.MustCompile("(?m)^\\| `highwater_.*$").FindAllString(read(t, docs(t, "metrics.md")), -1)
	slices.Sort(listed)
	if diff := cmp.Diff(listed, slices.Sorted(maps.Values(rows))); diff != "" {
		t.Errorf("docs/metrics.md (-) differs from the nodes (+):\n%s", diff)
	}
}

// query is one of the rules or the dashboard. Its text is what shows its labels.
type query struct{ title, expr, text string }

func rules(t *testing.T) (all []query) {
	for _, rule := range strings.Split(read(t, docs(t, "monitoring/rules.yml")), "- alert: ")[1:] {
		parts := regexp.MustCompile(`^(\w+)\n +expr: ([^|>].*)\n +\w+:((?s).*)`).FindStringSubmatch(rule)
		if parts == nil {
			t.Fatalf("a rule's expr must follow its name, on one line: %s", rule)
		}
		all = append(all, query{parts[1], parts[2], parts[3]})
	}
	return all
}

// dashboard returns the queries of the panels and variables, with values in place of the variables.
func dashboard(t *testing.T) (all []query) {
	var d struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	text := strings.NewReplacer("$job", "highwater", "$topic", "orders", "$__rate_interval", "5m").Replace(read(t, docs(t, "monitoring/dashboard.json")))
	testcluster.Must(t, json.Unmarshal([]byte(text), &d))
	for _, v := range d.Templating.List {
		if v.Type == "query" {
			all = append(all, query{title: v.Name, expr: regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).ReplaceAllString(v.Query, "count by ($2) ($1)")})
		}
	}
	for _, p := range d.Panels {
		for _, target := range p.Targets {
			all = append(all, query{p.Title, target.Expr, target.LegendFormat})
		}
	}
	if len(all) < len(d.Panels)/2 {
		t.Fatalf("found %d queries in %d panels", len(all), len(d.Panels))
	}
	return all
}

// The parts of PromQL, as far as names go. That a query parses is for promtool to say.
var (
	literals  = regexp.MustCompile(`"[^"]*"|\[\w+\]`)
	groupings = regexp.MustCompile(`\b(?:by|without|on|ignoring) \(([^)]*)\)`)
	operators = regexp.MustCompile(`\b(?:and|or|unless|bool|sum|min|max|count)\b|\w+\(`)
	selectors = regexp.MustCompile(`\b([a-zA-Z_]\w*)(\{[^}]*\})?`)
	templates = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
	words     = regexp.MustCompile(`\w+`)
)

// unknownNames returns the metrics of a query that do not exist, and the labels that its metrics lack.
func unknownNames(q query, exposed map[string][]string) (unknown []string) {
	lacks := func(has []string, list string) {
		unknown = append(unknown, slices.DeleteFunc(words.FindAllString(list, -1), func(l string) bool { return slices.Contains(has, l) })...)
	}
	var ofAny []string
	expr := literals.ReplaceAllString(q.expr, "")
	for _, s := range selectors.FindAllStringSubmatch(operators.ReplaceAllString(groupings.ReplaceAllString(expr, ""), " "), -1) {
		if exposed[s[1]] == nil {
			unknown = append(unknown, s[1])
		}
		lacks(exposed[s[1]], s[2])
		ofAny = append(ofAny, exposed[s[1]]...)
	}
	for _, m := range slices.Concat(groupings.FindAllStringSubmatch(expr, -1), templates.FindAllStringSubmatch(q.text, -1)) {
		lacks(ofAny, m[1])
	}
	return unknown
}

func TestUnknownNamesAreFound(t *testing.T) {
	q := query{expr: `sum by (a, b) (rate(m{a="x", c=~"y|z"}[5m])) > 0.5 and on (d) n`, text: "{{a}} {{e}} {{ $labels.f }}"}
	if got := unknownNames(q, map[string][]string{"m": {"a"}}); !slices.Equal(got, []string{"c", "n", "b", "d", "e", "f"}) {
		t.Errorf("found %q", got)
	}
}

func checkNames(t *testing.T, scrapes []scrape) {
	exposed := map[string][]string{"up": {"job", "instance"}} // Prometheus adds these
	for _, s := range scrapes {
		for _, sample := range s.samples {
			labels := []string{"job", "instance"}
			for name := range sample.Metric {
				labels = append(labels, string(name))
			}
			exposed[string(sample.Metric[model.MetricNameLabel])] = labels
		}
	}
	for _, q := range slices.Concat(rules(t), dashboard(t)) {
		if unknown := unknownNames(q, exposed); unknown != nil {
			t.Errorf("%s names %q, which no node exposes: %s", q.title, unknown, q.expr)
		}
	}
}

// checkPanels has promtool run each query of the dashboard on the real series.
func checkPanels(t *testing.T, scrapes []scrape) {
	type object = map[string]any
	var series, checks []object
	for i, s := range scrapes {
		for _, sample := range s.samples {
			m := sample.Metric.Clone()
			maps.DeleteFunc(m, func(_ model.LabelName, v model.LabelValue) bool { return v == "" })
			m["job"], m["instance"] = "highwater", model.LabelValue(fmt.Sprint(i))
			name := strings.ReplaceAll(m.String(), "\ufffd", `\ufffd`) // PromQL takes this character only as an escape
			series = append(series, object{"series": name, "values": fmt.Sprintf("0 %f", float64(sample.Value))})
		}
	}
	for _, q := range dashboard(t) {
		checks = append(checks, object{"expr": "count(" + q.expr + ") > bool 0", "eval_time": "1m", "exp_samples": []object{{"labels": "{}", "value": 1}}})
	}
	text, err := json.Marshal(object{"tests": []object{{"interval": "1m", "input_series": series, "promql_expr_test": checks}}}) // which is YAML too
	testcluster.Must(t, err)
	path := filepath.Join(t.TempDir(), "dashboard_test.yml")
	testcluster.Must(t, os.WriteFile(path, text, 0o600))
	promtool(t, "", "test", "rules", path)
}
