package clientcmd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"highwater/internal/access"
	"highwater/internal/clientcmd/remote"
)

func aclCommand() *cli.Command {
	return &cli.Command{
		Name:  "acl",
		Usage: "Say who may do what to topics, groups, transactional ids and the cluster",
		Description: "What no rule allows is denied, and a rule that denies wins over any that allows.\n\n" +
			examples("highwater acl add --user shop --producer --topic orders", "highwater acl list --topic orders"),
		Subcommands: []*cli.Command{
			{
				Name:  "add",
				Usage: "Allow or deny users some operations on some resources",
				Description: "There is a rule for each combination of user, host, operation and resource.\n\n" + examples(
					"highwater acl add --user shop --producer --topic orders",
					"highwater acl add --user billing --consumer --topic orders --group billing",
					"highwater acl add --user ops --operation all --topic logs. --prefixed",
					"highwater acl add --user '*' --deny --operation delete --topic '*'",
				),
				Flags:  withConnection(append(ruleFlags(), formatFlag())...),
				Action: addRules,
			},
			{
				Name:  "list",
				Usage: "List the rules, or those that bear on some users or resources",
				Description: "Rules for * and for a prefix are listed with each name that they cover.\n\n" +
					examples("highwater acl list --user shop", "highwater acl list --topic orders --format json"),
				Flags:  withConnection(append(subjectFlags(), formatFlag())...),
				Action: listRules,
			},
			{
				Name:  "remove",
				Usage: "Remove the rules that the same flags would add",
				Description: "It prints what it has removed, and fails if that is nothing.\n\n" + examples(
					"highwater acl remove --user shop --producer --topic orders",
					"highwater acl remove --user shop --all",
				),
				Flags: withConnection(append(ruleFlags(),
					switchFlag("all", "remove every rule that names these users and resources, whatever it allows or denies"),
					switchFlag("if-exists", "succeed if there is no such rule"),
					formatFlag(),
				)...),
				Action: removeRules,
			},
		},
	}
}

func addRules(c *cli.Context) error {
	_, argumentErr := arguments(c)
	rules, rulesErr := namedRules(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(argumentErr, rulesErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		if err := cluster.AddRules(c.Context, rules); err != nil {
			return fmt.Errorf("cannot add the rules: %w", err)
		}
		if status, err := cluster.Describe(c.Context); err == nil && !status.Auth {
			say(c, "Warning: node %d runs without --auth, so it holds nobody to these rules yet.", status.AnsweredBy)
		}
		return show(c, asJSON, rules, renderRules(rules))
	})
}

func listRules(c *cli.Context) error {
	_, argumentErr := arguments(c)
	filters, filterErr := bearingFilters(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(argumentErr, filterErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		rules, err := cluster.Rules(c.Context)
		if err != nil {
			return fmt.Errorf("cannot list the rules: %w", err)
		}
		rules = slices.DeleteFunc(rules, func(r access.Rule) bool {
			return !slices.ContainsFunc(filters, func(f access.Filter) bool { return f.Selects(r) })
		})
		return show(c, asJSON, rules, renderRules(rules))
	})
}

func removeRules(c *cli.Context) error {
	_, argumentErr := arguments(c)
	filters, filterErr := removalFilters(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(argumentErr, filterErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		removed, err := cluster.DeleteRules(c.Context, filters)
		switch {
		case err != nil:
			return fmt.Errorf("cannot remove the rules: %w", err)
		case len(removed) == 0 && !c.Bool("if-exists"):
			// Whoever means to take a right away must not think that it is done.
			return errors.New("there is no such rule; see `highwater acl list`, and give --prefixed, --host and --deny as the rule has them")
		case len(removed) > 0 && len(removed) < len(filters) && !c.Bool("all"):
			say(c, "Warning: of the %d rules, only these existed.", len(filters))
		}
		return show(c, asJSON, removed, renderRules(removed))
	})
}

func renderRules(rules []access.Rule) string {
	t := newTable("RESOURCE", "NAME", "PATTERN", "PRINCIPAL", "HOST", "PERMISSION", "OPERATION")
	for _, r := range rules {
		t.add(r.ResourceType, r.Name, r.Pattern, r.Principal, r.Host, r.Permission, r.Operation)
	}
	return t.String()
}
