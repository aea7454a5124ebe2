package clientcmd

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/urfave/cli/v2"

	"highwater/internal/access"
)

// need is a right that a command takes, on what its line names.
type need struct {
	op access.Operation
	on func(*cli.Context) []access.Resource
}

// needs holds what commands take whose requests a node may deny without saying why, as most replies
// of the Kafka protocol have no room for a message.
var needs = map[string][]need{
	"produce":              {{access.Write, topicArguments}, {access.Write, named("transactional-id", access.TransactionalID)}},
	"consume":              {{access.Read, topicArguments}, {access.Read, named("group", access.Group)}},
	"topic describe":       {{access.Describe, topicArguments}},
	"topic alter":          {{access.Alter, topicArguments}, {access.AlterConfigs, topicArguments}},
	"topic trim":           {{access.Delete, topicArguments}},
	"topic delete":         {{access.Delete, topicArguments}},
	"topic move":           {{access.Describe, topicArguments}, {access.Alter, theCluster}},
	"group describe":       {{access.Describe, given(access.Group)}},
	"group reset":          {{access.Read, given(access.Group)}, {access.Read, named("topic", access.Topic)}},
	"group delete":         {{access.Delete, given(access.Group)}},
	"transaction describe": {{access.Describe, given(access.TransactionalID)}},
	"transaction abort":    {{access.Write, given(access.TransactionalID)}},
	"bench produce":        {{access.Write, topicArguments}, {access.Read, topicArguments}},
	"bench latency":        {{access.Write, topicArguments}, {access.Read, topicArguments}},
	"bench consume":        {{access.Read, topicArguments}},
	"backup": {
		{access.Read, chosenTopics}, {access.DescribeConfigs, chosenTopics}, {access.Describe, everyGroup},
		{access.Describe, theCluster}, {access.ClusterAction, theCluster},
	},
	"restore": {
		{access.Create, chosenTopics}, {access.Write, chosenTopics}, {access.Read, chosenTopics}, {access.DescribeConfigs, chosenTopics},
		{access.Read, everyGroup}, {access.Describe, theCluster},
	},
}

var topicArguments = given(access.Topic)

func theCluster(*cli.Context) []access.Resource { return []access.Resource{access.Cluster()} }

func everyGroup(*cli.Context) []access.Resource {
	return []access.Resource{access.Group(access.Wildcard)}
}

// chosenTopics is for a --topic that may be repeated, or left out for all.
func chosenTopics(c *cli.Context) (all []access.Resource) {
	for _, name := range c.StringSlice("topic") {
		all = append(all, access.Topic(name))
	}
	if all == nil {
		return []access.Resource{access.Topic(access.Wildcard)}
	}
	return all
}

func given(resource func(string) access.Resource) func(*cli.Context) []access.Resource {
	return func(c *cli.Context) (all []access.Resource) {
		for _, name := range c.Args().Slice() {
			all = append(all, resource(name))
		}
		return all
	}
}

func named(flag string, resource func(string) access.Resource) func(*cli.Context) []access.Resource {
	return func(c *cli.Context) []access.Resource {
		if !c.IsSet(flag) {
			return nil
		}
		return []access.Resource{resource(c.String(flag))}
	}
}

var denialCodes = []error{
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed,
}

// explainDenial adds to a denial the commands that would allow all that this one needs, so that
// the user does not meet the missing rights one by one. Other errors pass unchanged.
func explainDenial(c *cli.Context, user string, err error) error {
	if user == "" || !slices.ContainsFunc(denialCodes, func(code error) bool { return errors.Is(err, code) }) {
		return err
	}
	var wanted []access.DeniedError
	_, command, _ := strings.Cut(c.Command.HelpName, " ")
	for _, n := range needs[command] {
		for _, resource := range n.on(c) {
			wanted = append(wanted, access.DeniedError{Operation: n.op, Resource: resource})
		}
	}
	if told, ok := access.ParseDenial(err.Error()); ok && !slices.ContainsFunc(wanted, func(w access.DeniedError) bool {
		covers := w.Resource == told.Resource || w.Resource == access.Resource{Type: told.Resource.Type, Name: access.Wildcard}
		return covers && (w.Operation == told.Operation || told.Operation == access.Describe)
	}) {
		wanted = []access.DeniedError{told}
	}
	if len(wanted) == 0 {
		return fmt.Errorf("%w\nan administrator sees what was denied in the node's log, and can allow it with `highwater acl`", err)
	}
	var lines strings.Builder
	for _, w := range wanted {
		w.Principal.Name = user
		lines.WriteString("\n  " + w.Remedy())
	}
	return fmt.Errorf("%w\nunless a rule denies it, an administrator can allow it with:%s", err, &lines)
}
