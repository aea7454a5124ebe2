package clientsuite

import (
	"strings"
	"testing"

	"highwater/internal/testcluster"
)

// TestUpstreamGroupETL runs franz-go's own test, from its module: chains of groups that copy records
// between topics while members come and go. Its chaos mode drops connections at random.
func TestUpstreamGroupETL(t *testing.T) {
	for name, extra := range map[string][]string{"plain": nil, "chaos": {"KGO_TEST_CHAOS=1"}} {
		t.Run(name, func(t *testing.T) {
			brokers := strings.Join(testcluster.Start(t).Brokers(), ",")
			cmd := testcluster.Command("go", "test", "-count=1", "-timeout=8m", "-v", "-run=^TestGroupETL$", "github.com/twmb/franz-go/pkg/kgo")
			cmd.Env = append(append(cmd.Env, "KGO_SEEDS="+brokers, "KGO_TEST_RF=3", "KGO_TEST_RECORDS=20000"), extra...)
			out, err := cmd.CombinedOutput()
			if err != nil || !strings.Contains(string(out), "--- PASS: TestGroupETL/") {
				t.Errorf("%v\n%s", err, out[max(0, len(out)-20000):])
			}
			for line := range strings.Lines(string(out)) {
				if strings.Contains(line, "--- ") {
					t.Log(strings.TrimSpace(line))
				}
			}
		})
	}
}
