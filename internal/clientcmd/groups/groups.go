package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/clientcmd/position"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/suggest"
	"highwater/internal/types"
)

// Summary is one group in a list.
type Summary struct {
	Name        string       `json:"group"`
	State       string       `json:"state"`
	Coordinator types.NodeID `json:"coordinator"`
}

// List returns all groups by name. It fails rather than leave out those of a node that is down.
func List(ctx context.Context, cluster *remote.Cluster) ([]Summary, error) {
	var listed kadm.ListedGroups
	err := cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) (err error) {
		listed, err = kadm.NewClient(client).ListGroups(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the groups: %w", err)
	}
	summaries := make([]Summary, 0, len(listed))
	for _, g := range listed.Sorted() {
		summaries = append(summaries, Summary{Name: g.Group, State: g.State, Coordinator: types.NodeID(g.Coordinator)})
	}
	return summaries, nil
}

// Delete removes a group that has no members, and its offsets.
func Delete(ctx context.Context, cluster *remote.Cluster, name string) error {
	group, err := lookUp(ctx, cluster, name)
	switch {
	case err != nil:
		return err
	case !exists(group):
		return unknown(ctx, cluster, name)
	case len(group.Members) > 0:
		return active(group)
	}
	err = cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) error {
		_, err := kadm.NewClient(client).DeleteGroup(ctx, name)
		return err
	})
	// The group was there a moment ago, so "not found" means that an earlier try got through.
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("cannot delete group %q: %w", name, err)
	}
	return nil
}

func lookUp(ctx context.Context, cluster *remote.Cluster, name string) (kadm.DescribedGroup, error) {
	var group kadm.DescribedGroup
	err := cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) error {
		described, err := kadm.NewClient(client).DescribeGroups(ctx, name)
		group = described[name]
		return cmp.Or(err, group.Err)
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return group, fmt.Errorf("cannot describe group %q: %w", name, err)
	}
	return group, nil
}

// exists allows for both ways in which Kafka denies a group: an error code, or the state Dead.
func exists(group kadm.DescribedGroup) bool { return group.Err == nil && group.State != "Dead" }

// Committed returns the offsets that a group has committed.
func Committed(ctx context.Context, cluster *remote.Cluster, name string) (position.Offsets, error) {
	var fetched kadm.OffsetResponses
	err := cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) (err error) {
		fetched, err = kadm.NewClient(client).FetchOffsets(ctx, name)
		return cmp.Or(err, fetched.Error())
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the offsets of group %q: %w", name, err)
	}
	offsets := position.Offsets{}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			offsets[position.Partition{Topic: o.Topic, ID: types.PartitionID(o.Partition)}] = types.Offset(o.At)
		}
	})
	return offsets, nil
}

func unknown(ctx context.Context, cluster *remote.Cluster, name string) error {
	all, _ := List(ctx, cluster) // without them there is just no suggestion
	names := make([]string, len(all))
	for i, g := range all {
		names[i] = g.Name
	}
	if nearest, ok := suggest.Nearest(name, names); ok {
		return fmt.Errorf("group %q does not exist; did you mean %q?", name, nearest)
	}
	return fmt.Errorf("group %q does not exist; see `highwater group list`", name)
}

func active(group kadm.DescribedGroup) error {
	member := group.Members[0]
	return fmt.Errorf("group %q is active, with client %q on %s among its members; stop them all first (a killed one leaves after its session timeout)",
		group.Group, member.ClientID, member.ClientHost)
}
