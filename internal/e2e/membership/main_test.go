package membership

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// operator runs the client against a cluster.
type operator struct {
	*testing.T
	*testcluster.Cluster
}

func start(t *testing.T, opts ...testcluster.Option) operator {
	return operator{t, testcluster.Start(t, opts...)}
}

// ends checks a result's exit code, and that its output holds each of the texts, however it is padded.
func (o operator) ends(result testcluster.Result, code int, texts ...string) testcluster.Result {
	o.Helper()
	if missing := lacks(result, texts); result.ExitCode != code || missing != "" {
		o.Fatalf("want exit code %d and %q, got %v", code, missing, result)
	}
	return result
}

func lacks(result testcluster.Result, texts []string) string {
	printed := strings.Join(strings.Fields(result.Stdout+" "+result.Stderr), " ")
	for _, text := range texts {
		if !strings.Contains(printed, text) {
			return text
		}
	}
	return ""
}

func (o operator) run(line string) testcluster.Result {
	o.Helper()
	return o.Cluster.Run("", strings.Fields(line)...)
}

func (o operator) ok(line string, texts ...string) testcluster.Result {
	o.Helper()
	return o.ends(o.run(line), 0, texts...)
}

func (o operator) fails(line string, texts ...string) {
	o.Helper()
	o.ends(o.run(line), 1, texts...)
}

func (o operator) spawn(line string) *testcluster.Process {
	return testcluster.Spawn(o.T, o.Command(strings.Fields(line)...))
}

// shows waits until a command prints each of the texts.
func (o operator) shows(line string, texts ...string) (result testcluster.Result) {
	o.Helper()
	testcluster.Eventually(o.T, line, func() error {
		result = o.run(line)
		if missing := lacks(result, texts); missing != "" {
			return fmt.Errorf("no %q in %v", missing, result)
		}
		return nil
	})
	return result
}

func (o operator) decode(line string, into any) {
	o.Helper()
	if err := json.Unmarshal([]byte(o.ok(line+" --format json").Stdout), into); err != nil {
		o.Fatalf("%s: %v", line, err)
	}
}

// replicasByNode returns how many replicas of users' topics each node holds, as "1:4 2:4".
func (o operator) replicasByNode() string {
	o.Helper()
	var status admin.ClusterStatus
	o.decode("cluster status", &status)
	var counts []string
	for _, n := range status.Nodes {
		counts = append(counts, fmt.Sprintf("%d:%d", n.ID, n.Replicas))
	}
	return strings.Join(counts, " ")
}

func (o operator) wantReplicas(want string) {
	o.Helper()
	if got := o.replicasByNode(); got != want {
		o.Fatalf("the nodes hold %s replicas, want %s", got, want)
	}
}

func records() []string {
	lines := make([]string, 200)
	for i := range lines {
		lines[i] = fmt.Sprintf("%03d:record\n", i)
	}
	return lines
}

// fill makes a topic that holds records, and waits until every replica has them.
func (o operator) fill(topic string, partitions, replicas int, settings ...string) {
	o.Helper()
	o.CreateTopic(topic, partitions, replicas, settings...)
	o.ends(o.Cluster.Run(strings.Join(records(), ""), "produce", topic, "--key-separator", ":"), 0)
	o.WaitInSync(topic)
}

// wantFilled checks that a topic holds just what fill put there.
func (o operator) wantFilled(topic string) {
	o.Helper()
	printed := o.ok("consume " + topic + " --until-end --key-separator :").Stdout
	if got := slices.Sorted(strings.Lines(printed)); !slices.Equal(got, records()) {
		o.Fatalf("topic %s holds %d records: %.300q", topic, len(got), printed)
	}
}
