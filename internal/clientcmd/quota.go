package clientcmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/units"
)

func quotaCommand() *cli.Command {
	defaultFlag := func() cli.Flag {
		return switchFlag("default", "in place of a user: the quota of each user who has none of their own")
	}
	rateFlag := func(name, verb string) cli.Flag {
		return &cli.StringFlag{Name: name, Usage: "the `SIZE` that the user may " + verb + " each node in a second, or none to remove it"}
	}
	return &cli.Command{
		Name:        "quota",
		Usage:       "Limit how fast users produce and consume",
		Description: examples("highwater quota set --default --produce 10MiB --consume 20MiB", "highwater quota list"),
		Subcommands: []*cli.Command{
			{
				Name:        "list",
				Usage:       "List the quotas",
				Description: examples("highwater quota list --format json"),
				Flags:       withConnection(formatFlag()),
				Action:      listQuotas,
			},
			{
				Name:      "set",
				Usage:     "Set a user's rates, or the default ones",
				ArgsUsage: "USER",
				Description: "A rate that is not given stays as it is. Without --auth, all clients are the user ANONYMOUS.\n\n" +
					examples("highwater quota set importer --produce 50MiB", "highwater quota set --default --consume none"),
				Flags:  withConnection(defaultFlag(), rateFlag("produce", "send to"), rateFlag("consume", "fetch from"), formatFlag()),
				Action: setQuota,
			},
			{
				Name:        "delete",
				Usage:       "Remove both of a user's rates, so that the default ones apply",
				ArgsUsage:   "USER",
				Description: examples("highwater quota delete importer", "highwater quota delete --default"),
				Flags:       withConnection(defaultFlag(), formatFlag()),
				Action:      deleteQuota,
			},
		},
	}
}

func listQuotas(c *cli.Context) error {
	_, argumentErr := arguments(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(argumentErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		quotas, err := cluster.Quotas(c.Context)
		if err != nil {
			return err
		}
		t := newTable("USER", "PRODUCE", "CONSUME")
		for _, q := range quotas {
			t.add(*cmp.Or(q.User, new("(default)")), orNone(formatRate(q.ProducerRate)), orNone(formatRate(q.ConsumerRate)))
		}
		return show(c, asJSON, quotas, t.String())
	})
}

func formatRate(rate *int64) string {
	if rate == nil {
		return ""
	}
	return units.FormatSize(*rate) + "/s"
}

// quotaUser returns nil for the default.
func quotaUser(c *cli.Context) (*string, error) {
	switch {
	case !c.Bool("default"):
		user, err := argument(c, "user")
		return &user, err
	case c.Args().Present():
		return nil, cmdline.Usagef("name a user or give --default, but not both")
	}
	return nil, nil
}

// byteRate returns nil for a flag that is not given, and 0 for none.
func byteRate(c *cli.Context, flag string) (*int64, error) {
	if !c.IsSet(flag) {
		return nil, nil
	}
	if c.String(flag) == "none" {
		return new(int64), nil
	}
	rate, err := units.ParseSize(strings.TrimSuffix(c.String(flag), "/s"))
	if err != nil {
		return nil, cmdline.Usagef("--%s: %w", flag, err)
	}
	if rate == 0 {
		return nil, cmdline.Usagef("--%s must be at least 1 byte a second; give none to remove the rate", flag)
	}
	return &rate, nil
}

func setQuota(c *cli.Context) error {
	user, userErr := quotaUser(c)
	produce, produceErr := byteRate(c, "produce")
	consume, consumeErr := byteRate(c, "consume")
	if err := cmp.Or(userErr, produceErr, consumeErr); err != nil {
		return err
	}
	if produce == nil && consume == nil {
		return cmdline.Usagef("give --produce, --consume or both")
	}
	return alterQuota(c, remote.Quota{User: user, ProducerRate: produce, ConsumerRate: consume})
}

func deleteQuota(c *cli.Context) error {
	user, err := quotaUser(c)
	if err != nil {
		return err
	}
	return alterQuota(c, remote.Quota{User: user, ProducerRate: new(int64), ConsumerRate: new(int64)})
}

// alterQuota reports the rates that the user has afterwards.
func alterQuota(c *cli.Context, change remote.Quota) error {
	asJSON, err := wantsJSON(c)
	if err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		if err := cluster.AlterQuota(c.Context, change); err != nil {
			return err
		}
		quotas, err := cluster.Quotas(c.Context)
		if err != nil {
			return fmt.Errorf("the quota is changed, but cannot be shown: %w", err)
		}
		after := remote.Quota{User: change.User}
		if i := slices.IndexFunc(quotas, func(q remote.Quota) bool { return quotaName(q) == quotaName(change) }); i >= 0 {
			after = quotas[i]
		}
		return confirm(c, asJSON, after, "%s is now: produce %s, consume %s.", quotaName(after),
			cmp.Or(formatRate(after.ProducerRate), "not set"), cmp.Or(formatRate(after.ConsumerRate), "not set"))
	})
}

func quotaName(q remote.Quota) string {
	if q.User == nil {
		return "The default quota"
	}
	return fmt.Sprintf("The quota of %q", *q.User)
}
