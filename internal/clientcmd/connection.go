package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
)

const (
	connectionCategory = "Connection:"
	defaultTimeout     = "30s"
)

// withConnection adds the flags of every command that contacts a cluster.
func withConnection(flags ...cli.Flag) []cli.Flag {
	return append(flags,
		&cli.StringFlag{
			Name: "brokers", Aliases: []string{"b"}, Value: "127.0.0.1:9092", EnvVars: []string{"HIGHWATER_BROKERS"},
			Category: connectionCategory, Usage: "reach the cluster through any of `HOST:PORT,...`",
		},
		&cli.StringFlag{
			Name: "timeout", Value: defaultTimeout, EnvVars: []string{"HIGHWATER_TIMEOUT"},
			Category: connectionCategory, Usage: "give up after `DURATION` without progress",
		},
		&cli.StringFlag{
			Name: "client-id", Value: "highwater", EnvVars: []string{"HIGHWATER_CLIENT_ID"},
			Category: connectionCategory, Usage: "the `NAME` that the cluster knows this client by",
		},
		&cli.StringFlag{
			Name: "profile", EnvVars: []string{"HIGHWATER_PROFILE"},
			Category: connectionCategory, Usage: "take the other connection flags from the profile `NAME`",
		},
	)
}

// connectionConfig takes each value from its flag, else its variable, else the profile, else the default.
func connectionConfig(c *cli.Context) (remote.Config, error) {
	saved, err := chosenProfile(c)
	if err != nil {
		return remote.Config{}, err
	}
	value := func(flag string) string {
		if c.IsSet(flag) {
			return c.String(flag)
		}
		return cmp.Or(saved[flag], c.String(flag))
	}
	config, err := parseConnection(value("brokers"), value("timeout"))
	config.ClientID, config.Patient = value("client-id"), c.IsSet("timeout")
	return config, err
}

func parseConnection(brokers, timeout string) (config remote.Config, err error) {
	if config.Timeout, err = parseDuration("timeout", timeout, 100*time.Millisecond); err != nil {
		return config, err
	}
	if config.Brokers, err = remote.ParseBrokers(brokers); err != nil {
		return config, cmdline.Usagef("--brokers: %w", err)
	}
	return config, nil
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
	return use(cluster)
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
