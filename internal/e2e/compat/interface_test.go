package compat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"highwater/internal/admin"
	"highwater/internal/clientcmd"
	"highwater/internal/kafka"
	"highwater/internal/nodecmd"
	"highwater/internal/pin"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
)

// commands returns those of both programs, by their whole names.
func commands() map[string]*cli.Command {
	all := map[string]*cli.Command{}
	var walk func(string, []*cli.Command)
	walk = func(parent string, commands []*cli.Command) {
		for _, c := range commands {
			if !c.Hidden {
				all[parent+" "+c.Name] = c
				walk(parent+" "+c.Name, c.Subcommands)
			}
		}
	}
	for _, app := range []*cli.App{clientcmd.App(), nodecmd.App()} {
		walk(app.Name, app.Commands)
	}
	return all
}

func TestCommandsArePinned(t *testing.T) {
	var facts []string
	for name, c := range commands() {
		facts = append(facts, name)
		for _, alias := range c.Aliases {
			facts = append(facts, name+" is also "+alias)
		}
		for _, f := range c.VisibleFlags() {
			// The flags of the connection are the same everywhere, so they are spelled out once.
			subject := name
			if category := f.(cli.CategorizableFlag).GetCategory(); category == "Connection:" {
				subject, facts = "[connection]", append(facts, name+" [connection]")
			}
			facts = append(facts, flagFacts(subject, f.(cli.DocGenerationFlag))...)
		}
	}
	for _, match := range inSource(t, `"(HIGHWATER_\w+)"`, "internal/clientcmd", "internal/nodecmd") { // some stand for no flag
		facts = append(facts, "$"+match.groups[0])
	}
	pin.Check(t, "commands", facts)
}

func flagFacts(command string, f cli.DocGenerationFlag) []string {
	subject := command + " --" + f.Names()[0]
	facts := []string{subject + " " + strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(fmt.Sprintf("%T", f), "*cli."), "Flag"))}
	if value := f.GetValue(); value != "" && value != "0" {
		facts = append(facts, subject+" defaults to "+value)
	}
	for _, alias := range f.Names()[1:] {
		facts = append(facts, subject+" is also -"+alias)
	}
	for _, variable := range f.GetEnvVars() {
		facts = append(facts, subject+" is also $"+variable)
	}
	return facts
}

// The defaults of a node's own settings are tuning. Those of topics decide what is kept.
func TestSettingsArePinned(t *testing.T) {
	var facts []string
	node := settings.DefaultNode()
	for _, s := range node.Describe() {
		facts = append(facts, fmt.Sprintf("node %s %s", s.Key, s.Kind))
	}
	for _, s := range node.TopicDefaults.Describe(nil) {
		facts = append(facts, fmt.Sprintf("topic %s %s", s.Key, s.Kind), fmt.Sprintf("topic %s defaults to %q", s.Key, s.Default))
	}
	pin.Check(t, "settings", facts)
}

func checkAPIVersions(t *testing.T, c *testcluster.Cluster) {
	served, err := testcluster.Ask[*kmsg.ApiVersionsResponse](c.Node(1), kmsg.NewPtrApiVersionsRequest())
	testcluster.Must(t, err)
	var facts []string
	for _, api := range served.ApiKeys {
		name := kmsg.NameForKey(api.ApiKey)
		if api.ApiKey == admin.Key {
			name = "Highwater"
		}
		for v := api.MinVersion; v <= api.MaxVersion; v++ {
			facts = append(facts, fmt.Sprintf("%s (%d) version %d", name, api.ApiKey, v))
		}
	}
	pin.Check(t, "kafka", facts)
}

func call[Args, Result any](c admin.Call[Args, Result]) []string {
	return slices.Concat(pin.JSON[Args](string(c.Method)+" args"), pin.JSON[Result](string(c.Method)+" result"))
}

// Several commands print these results as they are, so this also pins the fields that only trouble brings out.
func TestOurOwnCallsArePinned(t *testing.T) {
	facts := slices.Concat(
		pin.JSON[admin.Request]("request"), pin.JSON[admin.Response]("response"),
		[]string{string(admin.DescribeTopic), string(admin.DescribeCluster)},
		call(admin.FindLeader), call(admin.DescribeLog), call(admin.DescribeLogs), call(admin.ReadPositions), call(admin.ConfirmTopics),
		call(admin.BeginRestore), call(admin.RestoreBatches), call(admin.EndLogRestore), call(admin.EndRestore),
		call(admin.ListMoves), call(admin.SetReplicationFactor), call(admin.Drain), call(admin.Remove), call(admin.Rebalance), call(admin.Recover),
		call(admin.AbortTransaction), call(admin.HoldCommits), call(admin.ReleaseCommits), call(admin.Scrub), call(admin.CheckHealth),
		call(admin.MaxBatchBytes),
	)
	for _, kind := range admin.AlertKinds {
		facts = append(facts, "alert kind "+string(kind))
	}
	pin.Check(t, "admin", facts)

	for _, method := range kafka.AdminMethods() {
		if !slices.ContainsFunc(facts, func(fact string) bool { return strings.Fields(fact)[0] == string(method) }) {
			t.Errorf("this test lacks the call %s", method)
		}
	}
}
