package consumer

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"time"

	"highwater/consumer/membership"
	"highwater/fsm"
	"highwater/internal/coordination"
	"highwater/internal/types"
	"highwater/internal/wire"
)

const (
	// keyPrefix sets groups apart from what other coordinators keep in a shard's table.
	keyPrefix     = "group/"
	recordVersion = 3

	// What a group and one of its partitions count for against maxShardBytes.
	groupOverhead     = 512
	partitionOverhead = 16
)

// group is a group at its coordinator. The shard's mutex guards it.
type group struct {
	name string

	// The stored record.
	members     *membership.Group
	partitions  map[types.RaftGroup]struct{} // all that may hold an offset; by Raft group, which a re-made topic does not share
	activeUntil time.Time                    // not before the last commit, nor before the last member left
	deleting    bool                         // the group counts as gone, and its offsets are being removed
	// transactional is set for good by the first staged offset, so that expiry looks for such offsets.
	transactional bool
	// metadataBytes is at least the longest metadata that the group has committed. It only grows.
	metadataBytes int

	coordination.Versions
	loaded  bool // an earlier term stored the record
	removed bool // the record is to be removed; the shard no longer has this group
	counted int  // the group's part of shard.bytes
	timer   *time.Timer
	// lastActive is the exact time, of which activeUntil is only a bound.
	lastActive time.Time

	// The membership when the shard last looked at it.
	seenRevision uint64
	seenState    membership.State

	// unresolved holds the sequence of the last command for each partition where one may still
	// take effect. Until that is ruled out, even an unchanged commit must be written to fence it.
	unresolved map[types.RaftGroup]uint64
	// committing holds the commits in progress, each with its generation. A channel closes when its commit ends.
	committing map[chan struct{}]membership.Generation
}

func newGroup(name string, members *membership.Group) *group {
	return &group{
		name: name, members: members, seenState: members.State(),
		partitions: map[types.RaftGroup]struct{}{},
		unresolved: map[types.RaftGroup]uint64{},
		committing: map[chan struct{}]membership.Generation{},
	}
}

// blank reports whether there is nothing to the group but its name.
func (g *group) blank() bool { return !g.loaded && g.Unchanged() && g.members.Vacant() }

// exists reports whether clients see the group.
func (g *group) exists() bool { return !g.blank() && !g.deleting }

func (g *group) size() int {
	return groupOverhead + len(g.name) + g.members.Bytes() + len(g.partitions)*g.offsetBytes(g.metadataBytes)
}

// offsetBytes is what one offset counts for. Its partition's replicas keep it, with the group's name,
// but only here can a total be known.
func (g *group) offsetBytes(metadataBytes int) int {
	return partitionOverhead + len(g.name) + metadataBytes
}

// roomFor rounds a length of metadata up to a power of two, so that a group's record seldom changes for it.
func roomFor(metadata string) int {
	if metadata == "" {
		return 0
	}
	return 1 << bits.Len(uint(len(metadata)-1))
}

func (g *group) has(p types.RaftGroup) bool {
	_, ok := g.partitions[p]
	return ok
}

func (g *group) stopTimer() {
	if g.timer != nil {
		g.timer.Stop()
	}
}

// send notes a command for a partition, and reports whether an earlier one is unresolved.
func (g *group) send(p types.RaftGroup, sequence uint64) bool {
	_, earlier := g.unresolved[p]
	g.unresolved[p] = sequence
	return earlier
}

// resolve notes that a command succeeded, which fences all before it. It reports whether that was
// the last one sent to the partition.
func (g *group) resolve(p types.RaftGroup, sequence uint64) bool {
	last := g.unresolved[p] == sequence
	if last {
		delete(g.unresolved, p)
	}
	return last
}

// receipt names a version of a group's record.
type receipt struct {
	group *group
	coordination.Receipt
}

func (g *group) receipt() receipt { return receipt{g, g.Receipt()} }

// Command stores the group's record.
func (g *group) Command() fsm.Command {
	if g.removed {
		return fsm.Remove{Key: keyPrefix + g.name}
	}
	return fsm.Put{Key: keyPrefix + g.name, Value: g.encode()}
}

func (g *group) encode() []byte {
	var w wire.Writer
	w.Byte(recordVersion)
	w.Bool(g.deleting)
	w.Bool(g.transactional)
	w.Int(int64(g.metadataBytes))
	w.Int(max(g.activeUntil.UnixMilli(), g.lastActive.UnixMilli()))
	coordination.EncodePartitions(&w, slices.Sorted(maps.Keys(g.partitions)))
	g.members.Encode(&w)
	return w.Encoded()
}

func decodeGroup(name string, record []byte, config membership.Config, now time.Time) (*group, error) {
	r := wire.NewReader(record)
	if version := r.Byte(); version != recordVersion {
		return nil, fmt.Errorf("it has format %d, and this version of Highwater reads %d", version, recordVersion)
	}
	deleting, transactional, metadataBytes, activeUntil := r.Bool(), r.Bool(), int(r.Int32()), time.UnixMilli(r.Int())
	partitions := map[types.RaftGroup]struct{}{}
	for _, p := range coordination.DecodePartitions(r) {
		partitions[p] = struct{}{}
	}
	members := membership.Restore(config, r, now)
	if err := r.Finish(); err != nil {
		return nil, err
	}
	g := newGroup(name, members)
	g.deleting, g.activeUntil, g.partitions = deleting, activeUntil, partitions
	g.loaded, g.transactional, g.metadataBytes = true, transactional, metadataBytes
	if g.lastActive = now; activeUntil.Before(now) {
		g.lastActive = activeUntil
	}
	return g, nil
}
