package clientcmd

import (
	"cmp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/access"
	"highwater/internal/cmdline"
)

// subjectFlags say whom and what rules are about.
func subjectFlags() []cli.Flag {
	return []cli.Flag{
		repeatableFlag("user", "the user `NAME`, or * for all"),
		repeatableFlag("topic", "the topic `NAME`, or * for all"),
		repeatableFlag("group", "the group `NAME`, or * for all"),
		repeatableFlag("transactional-id", "the transactional `ID`, or * for all"),
		switchFlag("cluster", "the cluster as a whole"),
		switchFlag("prefixed", "take the names of topics, groups and ids as prefixes"),
	}
}

func ruleFlags() []cli.Flag {
	return append(subjectFlags(),
		repeatableFlag("operation", "the `OPERATION`: read, write, create, delete, alter, describe, describe-configs, alter-configs, cluster-action, idempotent-write or all"),
		switchFlag("producer", "stands for write on the topics and transactional ids"),
		switchFlag("consumer", "stands for read on the topics and groups"),
		repeatableFlag("host", "only for clients at this `IP` address"),
		switchFlag("deny", "deny the operations, whatever other rules allow"),
	)
}

// namedPrincipals takes a user with or without Kafka's prefix.
func namedPrincipals(c *cli.Context) (principals []string) {
	for _, user := range c.StringSlice("user") {
		principals = append(principals, access.UserPrefix+strings.TrimPrefix(user, access.UserPrefix))
	}
	return principals
}

// namedResources returns a filter for the rules that name each resource just so.
func namedResources(c *cli.Context) (filters []access.Filter, err error) {
	pattern := access.Literal
	if c.Bool("prefixed") {
		pattern = access.Prefixed
	}
	for _, kind := range []access.ResourceType{access.TopicType, access.GroupType, access.TransactionalIDType} {
		for _, name := range c.StringSlice(kind.String()) {
			if err := checkName("--"+kind.String(), name); err != nil {
				return nil, err
			}
			filters = append(filters, access.Filter{ResourceType: kind, Pattern: pattern, Name: &name})
		}
	}
	if c.Bool("prefixed") && len(filters) == 0 {
		return nil, cmdline.Usagef("--prefixed needs --topic, --group or --transactional-id")
	}
	if c.Bool("cluster") {
		filters = append(filters, access.Filter{ResourceType: access.ClusterType, Pattern: access.Literal, Name: new(access.ClusterName)})
	}
	return filters, nil
}

// namedOperations returns what the flags name for one type of resource.
func namedOperations(c *cli.Context, kind access.ResourceType) (operations []access.Operation, err error) {
	for _, list := range c.StringSlice("operation") {
		for word := range strings.SplitSeq(list, ",") {
			var op access.Operation
			if err := op.UnmarshalText([]byte(word)); err != nil {
				return nil, cmdline.Usagef("--operation: %w", err)
			}
			if op != access.All && !slices.Contains(kind.Operations(), op) {
				return nil, cmdline.Usagef("--operation %s means nothing for --%s, which has %s and all", op, kind, joined(kind.Operations()))
			}
			operations = append(operations, op)
		}
	}
	if c.Bool("producer") && (kind == access.TopicType || kind == access.TransactionalIDType) {
		operations = append(operations, access.Write)
	}
	if c.Bool("consumer") && (kind == access.TopicType || kind == access.GroupType) {
		operations = append(operations, access.Read)
	}
	if len(operations) == 0 {
		return nil, cmdline.Usagef("say what the rule is about for --%s: give --operation, or --producer for topics and transactional ids, or --consumer for topics and groups", kind)
	}
	return operations, nil
}

// namedRules returns a rule for each combination of what the flags name.
func namedRules(c *cli.Context) (rules []access.Rule, err error) {
	principals, hosts, permission := namedPrincipals(c), c.StringSlice("host"), access.Allow
	if len(hosts) == 0 {
		hosts = []string{access.Wildcard}
	}
	if c.Bool("deny") {
		permission = access.Deny
	}
	resources, err := namedResources(c)
	switch {
	case err != nil:
		return nil, err
	case len(principals) == 0:
		return nil, cmdline.Usagef("--user is required; '*' stands for all users")
	case len(resources) == 0:
		return nil, cmdline.Usagef("name a resource with --topic, --group, --transactional-id or --cluster")
	}
	for _, r := range resources {
		operations, err := namedOperations(c, r.ResourceType)
		if err := cmp.Or(err, checkNoGlob(c, r)); err != nil {
			return nil, err
		}
		for _, principal := range principals {
			for _, host := range hosts {
				for _, op := range operations {
					rule := access.Rule{
						Principal: principal, Host: host, Permission: permission, Operation: op,
						ResourceType: r.ResourceType, Pattern: r.Pattern, Name: *r.Name,
					}
					if err := rule.Validate(); err != nil {
						return nil, cmdline.Usagef("%w", err)
					}
					rules = append(rules, rule)
				}
			}
		}
	}
	slices.SortFunc(rules, access.Rule.Compare)
	return slices.Compact(rules), nil
}

// checkNoGlob refuses to add a rule that would match no topic, and so silently allow or deny nothing.
func checkNoGlob(c *cli.Context, r access.Filter) error {
	all := *r.Name == access.Wildcard
	glob := all && r.Pattern == access.Prefixed || !all && r.ResourceType == access.TopicType && strings.Contains(*r.Name, access.Wildcard)
	if glob && c.Command.Name == "add" {
		return cmdline.Usagef("--%s %q: * stands for all only by itself; for all names that begin alike, give that beginning and --prefixed", r.ResourceType, *r.Name)
	}
	return nil
}

// forPrincipals returns each filter for each principal. None of either means any.
func forPrincipals(filters []access.Filter, principals []string) (all []access.Filter) {
	if len(filters) == 0 {
		filters = []access.Filter{{}}
	}
	if len(principals) == 0 {
		return filters
	}
	for _, f := range filters {
		for _, principal := range principals {
			f.Principal = &principal
			all = append(all, f)
		}
	}
	return all
}

// bearingFilters select the rules that apply to the users and resources that the flags name.
func bearingFilters(c *cli.Context) ([]access.Filter, error) {
	filters, err := namedResources(c)
	for i := range filters {
		if filters[i].Pattern == access.Literal {
			filters[i].Pattern = access.Match
		}
	}
	principals := namedPrincipals(c)
	if len(principals) > 0 {
		principals = append(principals, access.UserPrefix+access.Wildcard)
	}
	return forPrincipals(filters, principals), err
}

// removalFilters never select a rule for * or for a prefix in place of one for a name.
func removalFilters(c *cli.Context) (filters []access.Filter, err error) {
	if !c.Bool("all") {
		rules, err := namedRules(c)
		for _, r := range rules {
			filters = append(filters, access.Filter{
				Principal: &r.Principal, Host: &r.Host, Permission: r.Permission, Operation: r.Operation,
				ResourceType: r.ResourceType, Pattern: r.Pattern, Name: &r.Name,
			})
		}
		return filters, err
	}
	filters, err = namedResources(c)
	if err = cmp.Or(err, exclude(c, "all", "operation", "producer", "consumer", "host", "deny")); err != nil {
		return nil, err
	}
	principals := namedPrincipals(c)
	if len(filters)+len(principals) == 0 {
		return nil, cmdline.Usagef("--all needs --user or a resource")
	}
	return forPrincipals(filters, principals), nil
}
