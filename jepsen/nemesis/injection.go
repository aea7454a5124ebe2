package nemesis

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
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
	// heal ends the fault. It is nil if there is nothing to undo.
	heal func(context.Context) error
	// settle, if set, finishes what the fault has begun, once all are healed. No episode follows
	// until every replica is in sync again.
	settle func(context.Context) error
	// downs says that the Nodes may have ended, and are to be started after healing.
	downs bool
}

// begin marks the start anew, after preparations that took time.
func (in *injection) begin() { in.Start = in.Recorder.Now() }

func (in *injection) describe() string {
	text := in.Name
	if len(in.Nodes) > 0 {
		text += fmt.Sprint(" ", in.Nodes)
	}
	if in.Detail != "" {
		text += " " + in.Detail
	}
	if !in.Effective {
		text += " (no effect seen so far)"
	}
	return text
}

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

func allNodes(_ context.Context, in *injection) []types.NodeID { return slices.Clone(in.members) }

func aMajority(ctx context.Context, in *injection) []types.NodeID {
	ids := in.leaderFirst(ctx)
	return ids[:len(ids)/2+1]
}

func aLeader(ctx context.Context, in *injection) []types.NodeID { return in.leaderFirst(ctx)[:1] }

// leaderFirst returns the members in a random order, but for the leader of a random partition.
// If none is known just now, any node comes first.
func (in *injection) leaderFirst(ctx context.Context) []types.NodeID {
	defer in.begin()
	ids, p := shuffled(in.random, in.members), in.Layout[in.random.IntN(len(in.Layout))]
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

// replicasAt returns what a node can learn of the replicas. Another fault may have ended it.
func (in *injection) replicasAt(ctx context.Context, id types.NodeID) []admin.ReplicaStatus {
	topics := in.Layout.Topics()
	replicas := make([][]admin.ReplicaStatus, len(topics))
	var asking sync.WaitGroup
	for i, topic := range topics {
		asking.Go(func() {
			if status, err := in.topicAt(ctx, id, topic, direct.StatusPatience); err == nil {
				for _, p := range status.Partitions {
					replicas[i] = append(replicas[i], p.Replicas...)
				}
			}
		})
	}
	asking.Wait()
	return slices.Concat(replicas...)
}
