package nemesis

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"highwater/internal/admin"
	"highwater/internal/types"
	"highwater/jepsen/direct"
	"highwater/jepsen/history"
)

// effectTime is how long a fault has to show its effect.
const effectTime = 5 * time.Second

var errNoEffect = errors.New("no effect so far")

// injection is one fault in force. Its Fault's inject fills it in.
type injection struct {
	*Nemesis
	history.Fault
	random *rand.Rand
	// effect returns nil once clients can see the fault. It is nil if injecting was proof enough.
	effect func(context.Context) error
	heal   func(context.Context) error
	// downs says that the Nodes may have ended, and are to be started after healing.
	downs bool
	// destroys says that healing ends with an empty node.
	destroys bool
}

// begin marks the start anew, after preparations that took time.
func (in *injection) begin() { in.Start = in.Recorder.Now() }

func (in *injection) describe() string {
	text := fmt.Sprintf("%s %v", in.Name, in.Nodes)
	if in.Detail != "" {
		text += " " + in.Detail
	}
	if !in.Effective {
		text += " (no effect seen)"
	}
	return text
}

func healsByRestart(context.Context) error { return nil }

// each calls f for the fault's nodes.
func (in *injection) each(ctx context.Context, f func(context.Context, types.NodeID) error) error {
	for _, id := range in.Nodes {
		if err := f(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// victims chooses the nodes for a fault.
type victims func(context.Context, *injection) []types.NodeID

func allNodes(_ context.Context, in *injection) []types.NodeID { return in.Hosts.Info().IDs() }

func aMajority(ctx context.Context, in *injection) []types.NodeID {
	ids := in.leaderFirst(ctx)
	return ids[:len(ids)/2+1]
}

func aLeader(ctx context.Context, in *injection) []types.NodeID { return in.leaderFirst(ctx)[:1] }

// leaderFirst returns all nodes in a random order, but for the leader of a random partition.
// If none is known just now, any node comes first.
func (in *injection) leaderFirst(ctx context.Context) []types.NodeID {
	defer in.begin()
	ids, p := shuffled(in.random, in.Hosts.Info().IDs()), in.Layout[in.random.IntN(len(in.Layout))]
	if status, err := in.topicAt(ctx, ids[0], p.Topic, 250*time.Millisecond); err == nil {
		if i := slices.Index(ids, status.Partitions[p.ID].Leader); i >= 0 {
			ids[0], ids[i] = ids[i], ids[0]
		}
	}
	return ids
}

func (in *injection) topicAt(ctx context.Context, id types.NodeID, topic string, patience time.Duration) (*admin.TopicStatus, error) {
	conn := direct.To(in.Hosts, id, patience)
	defer conn.Close()
	return conn.Topic(ctx, topic)
}

// replicasAt returns what a node can learn of a partition that every node has.
func (in *injection) replicasAt(ctx context.Context, id types.NodeID) ([]admin.ReplicaStatus, error) {
	status, err := in.topicAt(ctx, id, in.Layout[len(in.Layout)-1].Topic, direct.StatusPatience)
	if err != nil {
		return nil, err
	}
	var replicas []admin.ReplicaStatus
	for _, p := range status.Partitions {
		replicas = append(replicas, p.Replicas...)
	}
	return replicas, nil
}
