package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/profile"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
)

const connectionCategory = "Connection:"

// connectionFlag is a flag of every command that contacts a cluster, which a profile can keep.
type connectionFlag struct {
	name, fallback, usage string
	aliases               []string
	isSwitch, isPath      bool
}

var connectionFlags = []connectionFlag{
	{name: "brokers", aliases: []string{"b"}, fallback: "127.0.0.1:9092", usage: "reach the cluster through any of `HOST:PORT,...`"},
	{name: "timeout", fallback: "30s", usage: "give up after `DURATION` without progress"},
	{name: "client-id", fallback: "highwater", usage: "the `NAME` that the cluster knows this client by"},
	{name: "tls", isSwitch: true, usage: "use TLS, and trust this system's CAs; --tls-ca and --tls-cert imply TLS"},
	{name: "tls-ca", isPath: true, usage: "use TLS, and trust only the CAs in `FILE`"},
	{name: "tls-cert", isPath: true, usage: "sign in with the user's certificate in `FILE`"},
	{name: "tls-key", isPath: true, usage: "the `FILE` with the key of --tls-cert"},
	{name: "sasl-user", usage: "sign in as `NAME`, with a password"},
	{name: "sasl-password-file", isPath: true, usage: "the `FILE` with the password, unless " + passwordVariable + " holds it"},
	{name: "sasl-mechanism", fallback: "SCRAM-SHA-512", usage: "prove the password by `NAME`: SCRAM-SHA-256, SCRAM-SHA-512 or PLAIN"},
}

func (f connectionFlag) variable() string {
	return "HIGHWATER_" + strings.ToUpper(strings.ReplaceAll(f.name, "-", "_"))
}

func (f connectionFlag) flag(category, fallback string, variables ...string) cli.Flag {
	if f.isSwitch {
		return &cli.BoolFlag{Name: f.name, Usage: f.usage, Category: category, EnvVars: variables, DisableDefaultText: true}
	}
	return &cli.StringFlag{
		Name: f.name, Aliases: f.aliases, Usage: f.usage, Category: category, Value: fallback, EnvVars: variables, TakesFile: f.isPath,
	}
}

// withConnection adds the flags of every command that contacts a cluster.
func withConnection(flags ...cli.Flag) []cli.Flag {
	for _, f := range connectionFlags {
		flags = append(flags, f.flag(connectionCategory, f.fallback, f.variable()))
	}
	return append(flags, &cli.StringFlag{
		Name: "profile", EnvVars: []string{"HIGHWATER_PROFILE"},
		Category: connectionCategory, Usage: "take the other connection flags from the profile `NAME`",
	})
}

// typedConnection returns the flags that take another command in this shell to the same cluster.
func typedConnection(c *cli.Context) (words []string) {
	for _, f := range append([]connectionFlag{{name: "profile"}}, connectionFlags...) {
		switch value := c.String(f.name); {
		case !c.IsSet(f.name) || value == os.Getenv(f.variable()):
		case f.isSwitch:
			words = append(words, "--"+f.name+"="+value)
		default:
			words = append(words, "--"+f.name, value)
		}
	}
	return words
}

// connectionValues holds the value of each connection flag, by its name.
type connectionValues map[string]string

// resolveConnection takes each value from its flag, else its variable, else the profile, else the default.
func resolveConnection(c *cli.Context, saved profile.Profile) connectionValues {
	values := connectionValues{}
	for _, f := range connectionFlags {
		if values[f.name] = cmp.Or(saved[f.name], f.fallback); c.IsSet(f.name) {
			values[f.name] = c.String(f.name)
		}
	}
	if !c.IsSet("sasl-password-file") && os.Getenv(passwordVariable) != "" {
		values["sasl-password-file"] = ""
	}
	return values
}

func connectionConfig(c *cli.Context) (remote.Config, error) {
	saved, err := chosenProfile(c)
	if err != nil {
		return remote.Config{}, err
	}
	// To pass over a key could mean to connect with less protection than the profile asks for.
	for key := range saved {
		if !slices.ContainsFunc(connectionFlags, func(f connectionFlag) bool { return f.name == key }) {
			return remote.Config{}, fmt.Errorf("the profile holds %q, which is no connection flag of this version; use a newer highwater, or delete the profile and set it again", key)
		}
	}
	values := resolveConnection(c, saved)
	config, err := values.parse()
	if err != nil {
		return config, err
	}
	config.Patient = c.IsSet("timeout")
	config.Security, err = values.loadSecurity()
	return config, err
}

// parse checks the values, and reads no file.
func (v connectionValues) parse() (config remote.Config, err error) {
	config.ClientID = v["client-id"]
	if config.Timeout, err = parseDuration("timeout", v["timeout"], 100*time.Millisecond); err != nil {
		return config, err
	}
	if config.Brokers, err = remote.ParseBrokers(v["brokers"]); err != nil {
		return config, cmdline.Usagef("--brokers: %w", err)
	}
	return config, v.checkSecurity()
}

// withCluster runs use while connected.
func withCluster(c *cli.Context, use func(*remote.Cluster) error) error {
	config, err := connectionConfig(c)
	if err != nil {
		return err
	}
	cluster, err := remote.Connect(c.Context, config)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return explainDenial(c, config.Security.User, use(cluster))
}

// completeWith offers a shell the names that list finds. A shell cannot wait, and has no use for errors.
func completeWith(list func(context.Context, *remote.Cluster) []string) cli.BashCompleteFunc {
	return func(c *cli.Context) {
		var cancel context.CancelFunc
		c.Context, cancel = context.WithTimeout(c.Context, 500*time.Millisecond)
		defer cancel()
		_ = withCluster(c, func(cluster *remote.Cluster) error {
			for _, name := range list(c.Context, cluster) {
				fmt.Fprintln(c.App.Writer, cmdline.Printable(name))
			}
			return nil
		})
	}
}

func topicNames(ctx context.Context, cluster *remote.Cluster) []string {
	topics, _ := cluster.Topics(ctx)
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	return names
}
