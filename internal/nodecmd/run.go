package nodecmd

import (
	"context"
	"io"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/hashicorp/go-hclog"
	"github.com/urfave/cli/v2"

	"highwater/internal/cmdline"
	"highwater/internal/node"
)

const variablePrefix = "HIGHWATER_"

// lifelineFlag makes a node stop when its standard input ends. `dev` holds the other end, so the
// node stops however `dev` dies, on any Unix.
const lifelineFlag = "stop-with-stdin"

func variable(flag string) string {
	if strings.HasPrefix(flag, "tls-") { // The client has flags of these names, for a user's certificate.
		flag = "node-" + flag
	}
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func textFlag(name, initial, usage string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Value: initial, Usage: usage, EnvVars: []string{variable(name)}}
}

func switchFlag(name, usage string) *cli.BoolFlag {
	return &cli.BoolFlag{Name: name, Usage: usage, EnvVars: []string{variable(name)}}
}

func setFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "set", Usage: "a node setting, as `KEY=VALUE`; repeat it for more", EnvVars: []string{variable("set")}}
}

func logLevelFlag() cli.Flag {
	return textFlag("log-level", "info", "the least `LEVEL` that is logged: trace, debug, info, warn or error")
}

// fileFlags returns the flags of `run` that the configuration file can give too.
func fileFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("id", "", "this node's `ID`, unique in the cluster; 1 in a cluster of one unless given"),
		textFlag("data-dir", "", "the `DIR` that holds this node's data, made if missing; required"),
		textFlag("listen", "127.0.0.1:9092", "the `HOST:PORT` to serve Kafka clients on"),
		textFlag("peer-listen", "127.0.0.1:9192", "the `HOST:PORT` to serve other nodes on"),
		textFlag("http-listen", "127.0.0.1:9292", "the `HOST:PORT` to serve HTTP on"),
		textFlag("peers", "", "the nodes that form the cluster, this one included, as `ID=HOST:PORT,...` with their peer ports"),
		textFlag("join", "", "members of a running cluster to join, as `HOST:PORT,...` with their peer ports; any one will do"),
		textFlag("advertise", "", "the `HOST:PORT` that clients are told to connect to, if not that of --listen"),
		textFlag("peer-advertise", "", "the `HOST:PORT` that other nodes are told to connect to, if not that of --peer-listen"),
		textFlag("rack", "", "the `NAME` of this node's rack or zone; a partition's replicas are spread over racks"),
		textFlag("tls-dir", "", "a `DIR` with ca.crt, node-ID.crt and node-ID.key, as the certs command writes them; puts TLS on all ports"),
		textFlag("tls-cert", "", "the `FILE` of this node's certificate and any intermediates, if not in --tls-dir"),
		textFlag("tls-key", "", "the `FILE` of that certificate's key, if not in --tls-dir"),
		textFlag("tls-ca", "", "the `FILE` of the authorities that sign nodes and users, if not in --tls-dir"),
		textFlag("tls-user-ca", "", "a `FILE` of further authorities, which sign users only"),
		switchFlag("auth", "make clients prove who they are, and deny what no access rule allows"),
		textFlag("admin-password-file", "", "a `FILE` whose password makes the user admin a super user on this node; for the first login, or when locked out"),
		switchFlag("insecure", "listen beyond loopback even without TLS or --auth"),
		logLevelFlag(),
		textFlag("log-format", "text", "the `FORMAT` of the log on standard error: text or json"),
	}
}

func runCommand() *cli.Command {
	return &cli.Command{
		Name:  "run",
		Usage: "Run one node",
		Description: `Without --peers or --join the node is a cluster of one. SIGTERM or Ctrl-C hands its
leadership over and stops it. A flag overrides its variable, and both override --config.

Example, the first node of three:
  highwater-node run --id 1 --data-dir data/1 \
    --peers 1=127.0.0.1:9192,2=127.0.0.1:9193,3=127.0.0.1:9194

Example, a fourth that comes later:
  highwater-node run --id 4 --data-dir data/4 --join 127.0.0.1:9192 \
    --listen 127.0.0.1:9095 --peer-listen 127.0.0.1:9195 --http-listen 127.0.0.1:9295`,
		Flags: append(fileFlags(),
			textFlag("config", "", "a `FILE` of KEY=VALUE lines, each a node setting or a flag without its dashes"),
			setFlag(),
			&cli.BoolFlag{Name: lifelineFlag, Hidden: true},
		),
		Before: noArguments,
		Action: run,
	}
}

func run(c *cli.Context) error {
	config, err := readConfig(c)
	if err != nil {
		return err
	}
	limitMemory(memlimit.FromCgroup, config.Logger)
	ctx, cancel := context.WithCancel(c.Context)
	defer cancel()
	if c.Bool(lifelineFlag) {
		go func() { // ends with the process, since a read of standard input cannot be cancelled
			_, _ = io.Copy(io.Discard, c.App.Reader)
			cancel()
		}()
	}
	return node.Run(ctx, config)
}

func logLevel(name string) (hclog.Level, error) {
	level := hclog.LevelFromString(name)
	if level == hclog.NoLevel {
		return level, cmdline.Usagef("%q is not a log level; use trace, debug, info, warn or error", name)
	}
	return level, nil
}
