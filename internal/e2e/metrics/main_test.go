package metrics

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func get(t *testing.T, n *testcluster.Node, path string) (status int, body string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, n.URL(path), nil)
	testcluster.Must(t, err)
	response, err := n.HTTP().Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func expectStatus(t *testing.T, n *testcluster.Node, want map[string]int) {
	t.Helper()
	for path, code := range want {
		if status, body, err := get(t, n, path); status != code {
			t.Errorf("%s of node %d gives %d, want %d: %v %.200s", path, n.ID, status, code, err, body)
		}
	}
}

// scrape is one answer of /metrics.
type scrape struct {
	text     string
	families map[string]*dto.MetricFamily
	samples  model.Vector // as Prometheus would store them, but for job and instance
}

func scrapeOf(t *testing.T, n *testcluster.Node) (s scrape) {
	t.Helper()
	status, text, err := get(t, n, "/metrics")
	if status != http.StatusOK || err != nil {
		t.Fatalf("/metrics of node %d gives %d: %v %s", n.ID, status, err, text)
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	s.text = text
	s.families, err = parser.TextToMetricFamilies(strings.NewReader(text))
	testcluster.Must(t, err)
	seen := map[string]bool{}
	for f := range maps.Values(s.families) {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, f)
		testcluster.Must(t, err)
		for _, sample := range samples {
			if seen[sample.Metric.String()] {
				t.Errorf("node %d gives %s twice", n.ID, sample.Metric)
			}
			seen[sample.Metric.String()] = true
		}
		s.samples = append(s.samples, samples...)
	}
	return s
}

// value returns that of a series, written without "highwater_" and with its labels in order.
func (s scrape) value(series string) (float64, bool) {
	for _, sample := range s.samples {
		if strings.ReplaceAll(sample.Metric.String(), `", `, `",`) == "highwater_"+series {
			return float64(sample.Value), true
		}
	}
	return 0, false
}

func (s scrape) must(t *testing.T, series string) float64 {
	t.Helper()
	v, ok := s.value(series)
	if !ok {
		t.Fatalf("there is no %s", series)
	}
	return v
}

// values are what series should be: a number, or one of the two below.
type values map[string]float64

const (
	absent   = -1
	positive = -2
)

// await returns the first scrape of a node that has all the values.
func await(t *testing.T, n *testcluster.Node, want values) (s scrape) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprint("the metrics of node ", n.ID), func() error {
		s = scrapeOf(t, n)
		for series, v := range want {
			if got, ok := s.value(series); ok == (v == absent) || v == positive && got <= 0 || v >= 0 && got != v {
				return fmt.Errorf("%s is %v (there: %v), want %v", series, got, ok, v)
			}
		}
		return nil
	})
	return s
}

func docs(t *testing.T, name string) string { return filepath.Join(testcluster.Root(t), "docs", name) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testcluster.Must(t, err)
	return string(text)
}

// promtool must succeed. Without it the test is skipped, except in CI.
func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("promtool is not installed; Debian has it in the package prometheus")
	}
	cmd := testcluster.Command("promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}
