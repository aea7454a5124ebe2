package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/urfave/cli/v2"

	"highwater/internal/admin"
	"highwater/internal/pin"
	"highwater/internal/testcluster"
)

// outputs collects the shapes of what commands print with --format json.
type outputs struct {
	*testing.T
	cluster  *testcluster.Cluster
	profiles string
	facts    []string
	ran      map[string]bool
}

// run runs a command of either program, whose arguments are split at spaces. Whether it succeeds is
// for other tests, as some print their result and then exit with 1.
func (o *outputs) run(command, arguments string, more ...string) {
	o.Helper()
	program, words, _ := strings.Cut(command, " ")
	args := slices.Concat(strings.Fields(words), strings.Fields(arguments), more, []string{"--format", "json"})
	cmd := o.cluster.Command(args...)
	if cmd.Env = append(cmd.Env, "HIGHWATER_PROFILE_FILE="+o.profiles); program == "highwater-node" {
		cmd = testcluster.NodeCommand(o, args...)
	}
	result := testcluster.Run(o, cmd)
	if result.Stdout == "" {
		o.Errorf("%s %s printed nothing: %v", command, arguments, result)
	}
	o.facts, o.ran[command] = append(o.facts, pin.Shape(o, command, result.Stdout)...), true
}

// checkOutputs runs every command that prints JSON on a fixture's cluster, and uses that up.
func checkOutputs(t *testing.T, c *testcluster.Cluster) {
	o := &outputs{T: t, cluster: c, profiles: filepath.Join(t.TempDir(), profilesFile), ran: map[string]bool{}}
	o.topics()
	o.groupsAndTransactions()
	o.access()
	o.tools()
	o.nodes()
	for name, command := range commands() {
		prints := slices.ContainsFunc(command.Flags, func(f cli.Flag) bool { return f.Names()[0] == "format" })
		if prints && !o.ran[name] && name != "highwater produce" { // which reads what consume prints
			t.Errorf("this test does not run %s", name)
		}
	}
	pin.Check(t, "output", slices.DeleteFunc(o.facts, varying.MatchString))
}

// varying matches what depends on the timing of a run. It is printed as our own calls give it, and pinned with them.
var varying = regexp.MustCompile(`\.(moves|alerts|cleared|nodes_down)\[\]|\.reason `)

func (o *outputs) topics() {
	o.run("highwater topic create", "new --partitions 1 --replicas 1 --set retention.ms=1h")
	o.run("highwater topic alter", "new --partitions 2 --set segment.ms=1h --unset retention.ms")
	o.run("highwater topic list", "")
	o.run("highwater topic describe", "plain")
	o.cluster.MustRun(o, `{"key_base64":"/w==","value_base64":"/w==","headers":[{"key":"h","value":"v"}]}`, "produce", "new", "--format", "json")
	o.run("highwater consume", "plain new --until-end")
	o.run("highwater topic trim", "trimmed --partition 0 --before 7")
	backup := o.TempDir()
	o.run("highwater backup", "--topic new", backup)
	o.run("highwater topic delete", "new")
	o.run("highwater restore", "--verify-only", backup)
	o.run("highwater restore", "--set retention.ms=-1", backup)
}

func (o *outputs) groupsAndTransactions() {
	member := testcluster.Spawn(o, o.cluster.Command("consume", "plain", "--group", "live"))
	member.WaitFor("Keyboard")
	o.run("highwater group list", "")
	o.run("highwater group describe", "")
	member.Kill()
	o.run("highwater group reset", "billing --topic plain --to beginning")
	o.run("highwater group delete", "audit")

	o.cluster.CreateTopic("young", 1, 3) // In time, the cleaner takes Raft's entries from the fixture's topics.
	testcluster.Must(o, o.cluster.Transactor("live").Write(o.Context(), record("young", 0, "k", "v")))
	o.run("highwater topic describe", "young")
	o.run("highwater transaction list", "")
	o.run("highwater transaction describe", "live")
	o.run("highwater transaction abort", "live")
	o.cluster.WaitInSync("young")
}

func (o *outputs) access() {
	secret := filepath.Join(o.TempDir(), "password")
	testcluster.Must(o, os.WriteFile(secret, []byte(password), 0o600))
	o.run("highwater user add", "bob --password-file", secret)
	o.run("highwater user password", "bob --password-file", secret)
	o.run("highwater user list", "")
	o.run("highwater acl add", "--user bob --producer --topic t")
	o.run("highwater acl list", "")
	o.run("highwater acl remove", "--user bob --all")
	o.run("highwater user delete", "bob")
	o.run("highwater quota set", "bob --produce 1MiB --consume 1MiB")
	o.run("highwater quota list", "")
	o.run("highwater quota delete", "bob")
}

func (o *outputs) tools() {
	o.run("highwater bench produce", "load --count 10 --verify --commit-every 1s")
	o.run("highwater bench consume", "load --verify")
	o.run("highwater bench latency", "--count 10 --rate 1000")
	runProfileCommand(o.T, o.profiles, "set", "p", "--brokers", o.cluster.Node(1).Addr, "--timeout", "1m", "--client-id", "c")
	o.run("highwater profile list", "")
	o.run("highwater-node settings", "")
	certs := o.TempDir()
	for _, c := range [][2]string{{"ca", ""}, {"node", "1 localhost 127.0.0.1"}, {"user", "bob"}, {"renew", "node-1"}, {"list", ""}} {
		o.run("highwater-node certs "+c[0], c[1], "--dir", certs)
	}
}

// nodes ends with one down, so that there is something to recover, and a move that waits for it.
func (o *outputs) nodes() {
	o.run("highwater cluster status", "")
	o.run("highwater cluster health", "")
	o.run("highwater cluster scrub", "--topic plain")
	o.run("highwater topic alter", "load --replicas 2")
	down := o.cluster.Leader("moved", 0)
	down.Stop()
	other := o.cluster.Others(down)[0]
	testcluster.Eventually(o, "the node to be missed", func() error {
		_, err := other.Sees(func(s *admin.ClusterStatus) bool {
			return !s.Nodes[down.ID-1].Up && s.Controller > 0 && s.Controller != down.ID
		})
		return err
	})
	o.run("highwater cluster recover", "--topic moved")
	o.run("highwater topic move", "moved --partition 0 --no-wait --to", fmt.Sprint(other.ID))
	o.run("highwater cluster moves", "")
	o.run("highwater cluster rebalance", "--dry-run")
	o.run("highwater-node inspect", "--records", filepath.Join(down.Dir, "young-0"))
	o.run("highwater-node inspect", "--records", filepath.Join(down.Dir, "compacted-0"))
	o.run("highwater-node verify", "", down.Dir)
	o.run("highwater-node recover", "--data-dir", down.Dir)

	added := o.cluster.Join(other)
	o.run("highwater cluster drain", fmt.Sprint(added.ID))
	o.run("highwater cluster remove", fmt.Sprint(added.ID))
	added.WaitRemoved()
}

// Whatever a later client adds to a call, such as a dry run, this release must not go on without it.
func checkANewerArgument(t *testing.T, c *testcluster.Cluster) {
	response, err := testcluster.Ask[*admin.Response](c.Node(1), &admin.Request{Method: admin.Drain.Method, Args: json.RawMessage(`{"node":1,"dry_run":true}`)})
	if err != nil || response.ErrorCode != kerr.InvalidRequest.Code || !strings.Contains(response.ErrorMessage, "dry_run") {
		t.Errorf("got %+v, %v", response, err)
	}
}
