package clientcmd

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
)

const connectionCategory = "Connection:"

// withConnection adds the flags of every command that contacts a cluster.
func withConnection(flags ...cli.Flag) []cli.Flag {
	return append(flags,
		&cli.StringFlag{
			Name: "brokers", Aliases: []string{"b"}, Value: "127.0.0.1:9092", EnvVars: []string{"HIGHWATER_BROKERS"},
			Category: connectionCategory, Usage: "reach the cluster through any of `HOST:PORT,...`",
		},
		&cli.StringFlag{
			Name: "timeout", Value: "30s", EnvVars: []string{"HIGHWATER_TIMEOUT"},
			Category: connectionCategory, Usage: "give up after `DURATION` without progress",
		},
		&cli.StringFlag{
			Name: "client-id", Value: "highwater", EnvVars: []string{"HIGHWATER_CLIENT_ID"},
			Category: connectionCategory, Usage: "the `NAME` that the cluster knows this client by",
		},
	)
}

func connectionConfig(c *cli.Context) (remote.Config, error) {
	config := remote.Config{ClientID: c.String("client-id"), Patient: c.IsSet("timeout")}
	var err error
	if config.Timeout, err = duration(c, "timeout", 100*time.Millisecond); err != nil {
		return config, err
	}
	if config.Brokers, err = remote.ParseBrokers(c.String("brokers")); err != nil {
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
