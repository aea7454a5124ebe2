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
	"highwater/internal/types"
)

// Target is where a reset puts a group: at To, or if that is nil, Shift records from where it is.
type Target struct {
	To    *position.Position
	Shift int64
}

// Move is the change to one partition's offset.
type Move struct {
	Topic      string            `json:"topic"`
	Partition  types.PartitionID `json:"partition"`
	Old        *types.Offset     `json:"old_offset"`
	New        types.Offset      `json:"new_offset"`
	LagRecords int64             `json:"lag_records"`
	// Clamped says that the target lies outside the log, and New is the nearer end instead.
	Clamped bool `json:"clamped"`
}

// Reset is a planned change to a group's offsets.
type Reset struct {
	Group string `json:"group"`
	// NewGroup says that the group does not exist yet.
	NewGroup bool   `json:"new_group"`
	Moves    []Move `json:"partitions"`
}

// PlanReset works out a reset, and changes nothing. It refuses a group that has members.
func PlanReset(ctx context.Context, cluster *remote.Cluster, name string, partitions []position.Partition, target Target) (Reset, error) {
	group, err := lookUp(ctx, cluster, name)
	if err != nil {
		return Reset{}, err
	}
	if len(group.Members) > 0 {
		return Reset{}, active(group)
	}
	if !exists(group) && target.To == nil {
		return Reset{}, unknown(ctx, cluster, name)
	}
	committed, err := Committed(ctx, cluster, name)
	if err != nil {
		return Reset{}, err
	}
	wanted := shifted(committed, partitions, target.Shift)
	if target.To != nil {
		if wanted, err = target.To.Resolve(ctx, cluster, partitions); err != nil {
			return Reset{}, err
		}
	}
	if len(wanted) == 0 {
		return Reset{}, fmt.Errorf("group %q has no offset in topic %q to shift; set one with --to", name, partitions[0].Topic)
	}
	starts, ends, err := position.Bounds(ctx, cluster, wanted.Partitions())
	if err != nil {
		return Reset{}, err
	}

	reset := Reset{Group: name, NewGroup: !exists(group)}
	fits := false
	for _, p := range wanted.Partitions() {
		move := Move{Topic: p.Topic, Partition: p.ID, New: min(max(wanted[p], starts[p]), ends[p])}
		move.LagRecords, move.Clamped = int64(ends[p]-move.New), move.New != wanted[p]
		if old, found := committed[p]; found {
			move.Old = &old
		}
		fits = fits || !move.Clamped
		reset.Moves = append(reset.Moves, move)
	}
	// Partitions differ in length, so an offset need not fit all. One that fits none is a mistake.
	if !fits && target.To != nil && target.To.Kind == position.AtOffset {
		p := ends.Highest()
		return Reset{}, fmt.Errorf("offset %d is out of range: %v %s; use --to beginning or --to latest for the ends",
			target.To.Offset, p, position.Holds(starts[p], ends[p]))
	}
	return reset, nil
}

func shifted(committed position.Offsets, partitions []position.Partition, shift int64) position.Offsets {
	offsets := position.Offsets{}
	for _, p := range partitions {
		if offset, found := committed[p]; found {
			offsets[p] = offset + types.Offset(shift)
		}
	}
	return offsets
}

// Apply commits the new offsets. The coordinator refuses them if a member has joined since the plan.
func (r Reset) Apply(ctx context.Context, cluster *remote.Cluster) error {
	var offsets kadm.Offsets
	for _, m := range r.Moves {
		offsets.AddOffset(m.Topic, int32(m.Partition), int64(m.New), int32(types.NoLeaderEpoch))
	}
	err := cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) error {
		results, err := kadm.NewClient(client).CommitOffsets(ctx, r.Group, offsets)
		return cmp.Or(err, results.Error())
	})
	switch {
	case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.RebalanceInProgress):
		return fmt.Errorf("a member has just joined group %q; stop it, and reset again", r.Group)
	case err != nil:
		return fmt.Errorf("the reset of group %q may be incomplete, so check `highwater group describe`: %w", r.Group, err)
	}
	return nil
}
