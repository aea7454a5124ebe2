package clientcmd

import (
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"highwater/internal/testcluster"
)

func TestWrongUsageIsRefusedBeforeConnecting(t *testing.T) {
	t.Setenv("HIGHWATER_BROKERS", testcluster.Address(testcluster.Ports(t)))
	for line, want := range map[string]string{
		"topic create":                                   "name the topic",
		"topic create a b":                               `unexpected argument "b"`,
		"topic create a --partitions 0":                  "from 1 to",
		"topic create a --replicas three":                "whole number",
		"topic create a --set retention":                 "KEY=VALUE",
		"topic create a --set k=1 --set k=2":             "two values",
		"topic alter a":                                  "say what to change",
		"topic alter a --set k=1 --unset k":              "both --set and --unset",
		"topic trim a --before 5":                        "one of --partition and --all-partitions",
		"topic trim a --partition 0":                     "--before is required",
		"topic trim a --partition 0 --before -1":         "--before latest",
		"topic alter a --replicas 0":                     "from 1 to",
		"topic alter a --replicas 2 --set k=1":           "cannot be used together",
		"topic move a --to 1,2":                          "--partition is required",
		"topic move a --partition 0":                     "one of --to and --cancel",
		"topic move a --partition 0 --to 1,,2":           "whole number",
		"topic move a --partition 0 --to 1,2,1":          "node 1 twice",
		"cluster drain":                                  "name the node",
		"cluster remove node2":                           "a node's id is a whole number",
		"cluster rebalance --dry-run --no-wait":          "cannot be used together",
		"cluster recover --partition 0":                  "needs --topic",
		"cluster recover --topic= --confirm":             "--topic is empty",
		"acl add --topic a --producer":                   "--user is required",
		"acl add --user u --producer":                    "name a resource",
		"acl add --user u --topic a":                     "give --operation",
		"acl add --user u --producer --group g":          "for --group",
		"acl add --user u --operation read --cluster":    "means nothing",
		"acl add --user u --operation raed --topic a":    "unknown operation",
		"acl add --user u --consumer --topic a*":         "--prefixed",
		"acl add --user= --consumer --topic a":           "cannot be empty",
		"acl add --user u --consumer --topic a --host h": "not an IP address",
		"acl list --prefixed":                            "needs --topic",
		"acl remove --all":                               "needs --user",
		"acl remove --all --topic=":                      "is empty",
		"acl remove --all --user u --deny":               "cannot be used together",
		"topic list --format yaml":                       "text or json",
		"topic list --brokers 9092":                      "has no host",
		"topic list --timeout 30":                        "--timeout",
		"produce a orders.txt":                           "stdin or --file",
		"produce a --acks leeder":                        "did you mean leader?",
		"produce a --compression brotli":                 "none, gzip, snappy, lz4 or zstd",
		"produce a --partition -1":                       "from 0 to",
		"produce a --raw --key-separator :":              "cannot be used together",
		"produce a --raw --format json":                  "cannot be used with",
		"produce a --key-separator=":                     "is empty",
		"produce a --keep-partition":                     "needs --format json",
		"produce a --transactional-id=":                  "is empty",
		"produce a --transactional-id t --acks leader":   "needs --acks all",
		"produce a --transaction-timeout 5s":             "needs --transactional-id",
		"consume a --isolation comnitted":                "did you mean committed?",
		"transaction abort":                              "name the transaction",
		"consume":                                        "name the topic",
		"consume a --from yesterday":                     "not a position",
		"consume a --from -5":                            "--last 5",
		"consume a --from 5 --until 2":                   "comes before",
		"consume a --from 1h --until 2h":                 "comes before",
		"consume a --last 5 --from 2":                    "cannot be used together",
		"consume a --max 0":                              "at least 1",
		"consume a --raw --print-key":                    "cannot be used together",
		"consume a --template %z":                        "a layout looks like",
		"consume a --format %v":                          "--template",
		"consume a --commit manual":                      "needs --group",
		"consume a --group g --partition 0":              "a group chooses",
		"consume a --group=":                             "--group is empty",
		"topic describe " + strings.Repeat("x", 1<<15):   "too long",
		"group reset g --to latest":                      "--topic is required",
		"group reset g --topic a":                        "one of --to and --shift",
		"group reset g --topic a --to +5":                "--shift +5",
		"cluster status --watch --interval 1ms":          "at least 50ms",
	} {
		if got := runHere(strings.Fields(line)...); got.ExitCode != 2 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: want exit code 2 and %q, got %v", line, want, got)
		}
	}
}

func TestFailuresWithoutACluster(t *testing.T) {
	closed := testcluster.Address(testcluster.Ports(t))
	t.Setenv("HIGHWATER_BROKERS", closed)
	for want, words := range map[string][]string{
		"no broker is reachable: " + closed + " refuses connections": {"topic", "list"},
		"no such file":   {"produce", "a", "--file", t.TempDir() + "/absent"},
		"is a directory": {"produce", "a", "--file", t.TempDir()},
	} {
		if got := runHere(words...); got.ExitCode != 1 || !strings.Contains(got.Stderr, want) || strings.Count(got.Stderr, "\n") != 1 {
			t.Errorf("%s: want exit code 1 and one line with %q, got %v", words, want, got)
		}
	}
}

func TestEveryHelpShowsAnExample(t *testing.T) {
	var visit func(path []string, commands []*cli.Command)
	visit = func(path []string, commands []*cli.Command) {
		holds(t, runHere(append(path, "--help")...).Stdout, "Example", strings.Join(append([]string{"highwater"}, path...), " ")+" ")
		for _, c := range commands {
			visit(append(path, c.Name), c.Subcommands)
		}
	}
	visit(nil, App().Commands)
}
