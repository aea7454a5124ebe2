package clientcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/units"
)

func topicCommand() *cli.Command {
	return &cli.Command{
		Name:        "topic",
		Usage:       "Create, inspect, change and delete topics",
		Description: examples("highwater topic create orders --partitions 3", "highwater topic describe orders"),
		Subcommands: []*cli.Command{
			{
				Name:        "create",
				Usage:       "Create a topic",
				ArgsUsage:   "NAME",
				Description: examples("highwater topic create orders --partitions 3 --set min.insync.replicas=2"),
				Flags: withConnection(
					&cli.StringFlag{Name: "partitions", Usage: "split the topic into `N` partitions", DefaultText: "the cluster's, normally 1"},
					&cli.StringFlag{Name: "replicas", Usage: "keep `N` copies of each partition", DefaultText: "the cluster's, normally 3"},
					setFlag(),
					switchFlag("if-not-exists", "succeed, and change nothing, if the topic exists"),
					formatFlag(),
				),
				Action: createTopic,
			},
			{
				Name:        "list",
				Usage:       "List the topics",
				Description: examples("highwater topic list --format json"),
				Flags:       withConnection(formatFlag()),
				Action:      listTopics,
			},
			describeTopicCommand(),
			{
				Name:      "alter",
				Usage:     "Add partitions to a topic, or change its settings or its number of replicas",
				ArgsUsage: "NAME",
				Description: examples(
					"highwater topic alter orders --partitions 6",
					"highwater topic alter orders --replicas 5",
					"highwater topic alter orders --set max.message.bytes=4MiB --unset segment.ms",
				),
				Flags: withConnection(
					&cli.StringFlag{Name: "partitions", Usage: "grow the topic to `N` partitions in all"},
					&cli.StringFlag{Name: "replicas", Usage: "keep `N` copies of each partition, and wait until they are made"},
					noWaitFlag(),
					setFlag(),
					repeatableFlag("unset", "return the setting `KEY` to its default"),
					formatFlag(),
				),
				BashComplete: completeWith(topicNames),
				Action:       alterTopic,
			},
			moveTopicCommand(),
			trimTopicCommand(),
			{
				Name:        "delete",
				Usage:       "Delete a topic and all its records, without asking",
				ArgsUsage:   "NAME",
				Description: examples("highwater topic delete orders"),
				Flags: withConnection(
					switchFlag("if-exists", "succeed if there is no such topic"),
					formatFlag(),
				),
				BashComplete: completeWith(topicNames),
				Action:       deleteTopic,
			},
		},
	}
}

func setFlag() cli.Flag {
	return repeatableFlag("set", "set a topic setting, as `KEY=VALUE`")
}

// settingsToSet reads --set. The node checks keys and values, since it may know more than this client.
func settingsToSet(c *cli.Context) (map[string]string, error) {
	given, err := pairs(c, "set")
	set := map[string]string{}
	for _, p := range given {
		if earlier, twice := set[p.key]; twice && earlier != p.value {
			return nil, cmdline.Usagef("--set gives %s two values, %q and %q", p.key, earlier, p.value)
		}
		set[p.key] = p.value
	}
	return set, err
}

// timeoutMillis is a little short of the client's own timeout, so that the node can say what it waited for.
func timeoutMillis(cluster *remote.Cluster) int32 {
	return int32(min(cluster.Timeout().Milliseconds()*4/5, math.MaxInt32))
}

var errNoResult = errors.New("the node's reply holds no result")

func createTopic(c *cli.Context) error {
	name, nameErr := argument(c, "topic")
	partitions, partitionsErr := number(c, "partitions", 1, math.MaxInt32, -1)
	replicas, replicasErr := number(c, "replicas", 1, math.MaxInt16, -1)
	set, setErr := settingsToSet(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(nameErr, partitionsErr, replicasErr, setErr, formatErr); err != nil {
		return err
	}
	wanted := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: int16(replicas)}
	for _, key := range slices.Sorted(maps.Keys(set)) {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(set[key])})
	}

	return withCluster(c, func(cluster *remote.Cluster) error {
		var made kmsg.CreateTopicsResponseTopic
		err := cluster.Change(c.Context, func(ctx context.Context, node kmsg.Requestor) error {
			request := kmsg.NewPtrCreateTopicsRequest()
			request.Topics, request.TimeoutMillis = []kmsg.CreateTopicsRequestTopic{wanted}, timeoutMillis(cluster)
			reply, err := request.RequestWith(ctx, node)
			if err != nil || len(reply.Topics) == 0 {
				return cmp.Or(err, errNoResult)
			}
			made = reply.Topics[0]
			return remote.Refused(made.ErrorCode, made.ErrorMessage)
		})
		type result struct {
			Topic             string `json:"topic"`
			Created           bool   `json:"created"`
			Partitions        int    `json:"partitions"`
			ReplicationFactor int    `json:"replication_factor"`
		}
		if errors.Is(err, kerr.TopicAlreadyExists) {
			existing, lookupErr := cluster.Topic(c.Context, name)
			switch _, hidden := errors.AsType[*remote.UnknownTopicError](lookupErr); {
			case hidden: // as while it is being restored, which the node's refusal says
			case !c.Bool("if-not-exists"):
				return fmt.Errorf("topic %q already exists; change it with `highwater topic alter`, or pass --if-not-exists", name)
			case lookupErr != nil:
				return lookupErr
			default:
				return confirm(c, asJSON, result{name, false, existing.Partitions, existing.Replicas}, "Topic %q already exists.", name)
			}
		}
		if err != nil {
			return fmt.Errorf("cannot create topic %q: %w", name, err)
		}
		if strings.ContainsAny(name, "._") {
			say(c, "Warning: '.' and '_' look the same in metric names, so topics whose names differ only in these collide. Use one or the other throughout.")
		}
		if made.ConfigErrorCode != 0 { // Its size is told only to those who may describe its settings.
			return confirm(c, asJSON, result{name, true, int(partitions), int(replicas)}, "Created topic %q.", name)
		}
		return confirm(c, asJSON, result{name, true, int(made.NumPartitions), int(made.ReplicationFactor)},
			"Created topic %q with %s and %s of each.", name, units.Count(made.NumPartitions, "partition"), units.Count(made.ReplicationFactor, "replica"))
	})
}

func listTopics(c *cli.Context) error {
	_, argumentErr := arguments(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(argumentErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		topics, err := cluster.Topics(c.Context)
		if err != nil {
			return err
		}
		if len(topics) == 0 && !asJSON {
			say(c, "There are no topics. Make one with `highwater topic create NAME`.")
			return nil
		}
		t := newTable("TOPIC", "PARTITIONS", "REPLICAS", "STATE")
		for _, topic := range topics {
			t.add(topic.Name, topic.Partitions, topic.Replicas, partitionHealth(topic.Leaderless, topic.UnderReplicated))
		}
		return show(c, asJSON, topics, t.String())
	})
}

func partitionHealth(leaderless, underReplicated int) string {
	var problems []string
	if leaderless > 0 {
		problems = append(problems, fmt.Sprintf("%d without a leader", leaderless))
	}
	if underReplicated > 0 {
		problems = append(problems, fmt.Sprintf("%d under-replicated", underReplicated))
	}
	if len(problems) == 0 {
		return "healthy"
	}
	return strings.Join(problems, ", ")
}

func deleteTopic(c *cli.Context) error {
	name, nameErr := argument(c, "topic")
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(nameErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		err := cluster.Change(c.Context, func(ctx context.Context, node kmsg.Requestor) error {
			request := kmsg.NewPtrDeleteTopicsRequest()
			request.TopicNames, request.Topics = []string{name}, []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
			request.TimeoutMillis = timeoutMillis(cluster)
			reply, err := request.RequestWith(ctx, node)
			if err != nil || len(reply.Topics) == 0 {
				return cmp.Or(err, errNoResult)
			}
			return remote.Refused(reply.Topics[0].ErrorCode, reply.Topics[0].ErrorMessage)
		})
		result := struct {
			Topic   string `json:"topic"`
			Deleted bool   `json:"deleted"`
		}{name, err == nil}
		switch unknown := errors.Is(err, kerr.UnknownTopicOrPartition); {
		case unknown && c.Bool("if-exists"):
			return confirm(c, asJSON, result, "Topic %q does not exist.", name)
		case unknown:
			return cluster.TopicError(c.Context, name, err)
		case err != nil:
			return fmt.Errorf("cannot delete topic %q: %w", name, err)
		}
		return confirm(c, asJSON, result, "Deleted topic %q.", name)
	})
}
