package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/units"
)

// alteration is what `topic alter` does, and its JSON.
type alteration struct {
	Topic      string            `json:"topic"`
	Partitions int               `json:"partitions"`
	Set        map[string]string `json:"set"`
	Unset      []string          `json:"unset"`
	replicas   int               // which changes alone, and has its own JSON
}

func parseAlteration(c *cli.Context) (alteration, error) {
	name, nameErr := argument(c, "topic")
	partitions, partitionsErr := number(c, "partitions", 1, math.MaxInt32, 0)
	replicas, replicasErr := number(c, "replicas", 1, math.MaxInt16, 0)
	set, setErr := settingsToSet(c)
	// Whether a factor is allowed depends on the settings, and no request tries one out. Apart, a refusal leaves nothing half done.
	if err := cmp.Or(nameErr, partitionsErr, replicasErr, setErr, exclude(c, "replicas", "partitions", "set", "unset")); err != nil {
		return alteration{}, err
	}
	unset := append([]string{}, c.StringSlice("unset")...)
	slices.Sort(unset)
	for _, key := range unset {
		if _, both := set[key]; both {
			return alteration{}, cmdline.Usagef("%s is given to both --set and --unset", key)
		}
	}
	if partitions+replicas == 0 && len(set)+len(unset) == 0 {
		return alteration{}, cmdline.Usagef("say what to change, with --partitions, --replicas, --set or --unset")
	}
	return alteration{Topic: name, Partitions: int(partitions), Set: set, Unset: slices.Compact(unset), replicas: int(replicas)}, nil
}

func alterTopic(c *cli.Context) error {
	a, parseErr := parseAlteration(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(parseErr, formatErr); err != nil {
		return err
	}
	if a.replicas > 0 {
		return setReplicas(c, asJSON, admin.FactorArgs{Topic: a.Topic, ReplicationFactor: a.replicas})
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		topic, err := cluster.Topic(c.Context, a.Topic)
		if err != nil {
			return err
		}
		a.Partitions = cmp.Or(a.Partitions, topic.Partitions)
		if a.Partitions < topic.Partitions {
			return fmt.Errorf("topic %q has %d partitions and cannot shrink to %d; copy its records to a new topic instead", a.Topic, topic.Partitions, a.Partitions)
		}
		grows := a.Partitions > topic.Partitions
		changes := len(a.Set)+len(a.Unset) > 0

		// These are two requests. A trial of the second keeps a mistake in it from leaving half done.
		if grows && changes {
			if err := a.grow(c.Context, cluster, true); err != nil {
				return err
			}
		}
		if changes {
			if err := a.configure(c.Context, cluster); err != nil {
				return err
			}
			for _, key := range slices.Sorted(maps.Keys(a.Set)) {
				say(c, "Set %s=%s on topic %q.", key, a.Set[key], a.Topic)
			}
			for _, key := range a.Unset {
				say(c, "Returned %s to its default on topic %q.", key, a.Topic)
			}
		}
		if grows {
			if err := a.grow(c.Context, cluster, false); err != nil {
				return err
			}
			say(c, "Topic %q has grown from %d to %d partitions. A key's new records may go to another partition than its old ones.", a.Topic, topic.Partitions, a.Partitions)
		}
		if !grows && !changes {
			say(c, "Topic %q already has %s.", a.Topic, units.Count(a.Partitions, "partition"))
		}
		return show(c, asJSON, a, "")
	})
}

func (a alteration) grow(ctx context.Context, cluster *remote.Cluster, trial bool) error {
	err := cluster.Change(ctx, func(ctx context.Context, node kmsg.Requestor) error {
		request := kmsg.NewPtrCreatePartitionsRequest()
		request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: a.Topic, Count: int32(a.Partitions)}}
		request.ValidateOnly, request.TimeoutMillis = trial, timeoutMillis(cluster)
		reply, err := request.RequestWith(ctx, node)
		if err != nil || len(reply.Topics) == 0 {
			return cmp.Or(err, errNoResult)
		}
		return remote.Refused(reply.Topics[0].ErrorCode, reply.Topics[0].ErrorMessage)
	})
	if err != nil {
		return fmt.Errorf("cannot add partitions to topic %q: %w", a.Topic, err)
	}
	return nil
}

func (a alteration) configure(ctx context.Context, cluster *remote.Cluster) error {
	type config = kmsg.IncrementalAlterConfigsRequestResourceConfig
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: a.Topic}
	for _, key := range slices.Sorted(maps.Keys(a.Set)) {
		resource.Configs = append(resource.Configs, config{Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: new(a.Set[key])})
	}
	for _, key := range a.Unset {
		resource.Configs = append(resource.Configs, config{Name: key, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	err := cluster.Change(ctx, func(ctx context.Context, node kmsg.Requestor) error {
		request := kmsg.NewPtrIncrementalAlterConfigsRequest()
		request.Resources = append(request.Resources, resource)
		reply, err := request.RequestWith(ctx, node)
		if err != nil || len(reply.Resources) == 0 {
			return cmp.Or(err, errNoResult)
		}
		return remote.Refused(reply.Resources[0].ErrorCode, reply.Resources[0].ErrorMessage)
	})
	if err != nil {
		return fmt.Errorf("cannot change the settings of topic %q: %w", a.Topic, err)
	}
	return nil
}

func setReplicas(c *cli.Context, asJSON bool, args admin.FactorArgs) error {
	return withMovingCluster(c, func(cluster *remote.Cluster) error {
		if _, err := cluster.Topic(c.Context, args.Topic); err != nil {
			return err
		}
		if _, err := remote.Send(c.Context, cluster.Insist, admin.SetReplicationFactor, args); err != nil {
			return fmt.Errorf("cannot give topic %q %s: %w", args.Topic, units.Count(args.ReplicationFactor, "replica"), err)
		}
		moved, err := followMoves(c, cluster, func(m admin.Move) bool { return m.Topic == args.Topic })
		if err != nil {
			return err
		}
		result := struct {
			admin.FactorArgs
			moving
		}{args, moved}
		if !moved.Done {
			return show(c, asJSON, result, "")
		}
		status, err := cluster.DescribeTopic(c.Context, args.Topic)
		if err != nil {
			return err
		}
		for _, p := range status.Partitions {
			if len(p.Replicas) != args.ReplicationFactor {
				return fmt.Errorf("the change was cancelled or replaced meanwhile, and partition %d has %s", p.Partition, units.Count(len(p.Replicas), "replica"))
			}
		}
		return confirm(c, asJSON, result, "Topic %q has %s of each partition.", args.Topic, units.Count(args.ReplicationFactor, "replica"))
	})
}
