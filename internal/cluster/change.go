package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/fsm/metadata"
	"highwater/internal/notify"
	"highwater/internal/types"
	"highwater/internal/units"
	"highwater/transport"
)

const (
	methodCommit transport.Method = "metadata.commit"
	methodSettle transport.Method = "metadata.settle"

	// maxChangeTime bounds a change whose context has no earlier deadline.
	maxChangeTime = 30 * time.Second
	// maxPlans is how often a change is planned, if others keep overtaking it.
	maxPlans = 5
	// maxChangeBytes lets a command fit in a call to the controller.
	maxChangeBytes = 8 << 20
)

// errNoChange is for a plan to say that all is as it should be.
var errNoChange = errors.New("nothing to change")

// changePlacement is change for plans that others may overtake, or that may find nothing to do.
func (c *Cluster) changePlacement(ctx context.Context, dryRun bool, plan func(*metadata.State) (metadata.Command, error)) error {
	for attempt := 1; ; attempt++ {
		_, err := c.change(ctx, dryRun, plan)
		if errors.Is(err, errNoChange) {
			return nil
		}
		if !errors.Is(err, metadata.ErrOutdated) || attempt == maxPlans {
			return err
		}
	}
}

// change plans a command against this node's state, has the controller commit it, and waits for the
// cluster to act on it. With dryRun it only checks it. It returns the state with the change in it.
func (c *Cluster) change(ctx context.Context, dryRun bool, plan func(*metadata.State) (metadata.Command, error)) (*metadata.State, error) {
	ctx, cancel := context.WithTimeout(ctx, maxChangeTime)
	defer cancel()
	// One at a time, so that each placement sees the load of the one before.
	if c.changing.Acquire(ctx, 1) != nil {
		return nil, ErrNoController
	}
	release := sync.OnceFunc(func() { c.changing.Release(1) })
	defer release()

	command, err := plan(c.State())
	if err != nil {
		return nil, err
	}
	planned, err := c.State().Apply(command)
	if err == nil {
		err = checkSize(command)
	}
	if err != nil || dryRun {
		return planned, err
	}
	o, err := c.forward(ctx, command)
	if err != nil {
		return nil, err
	}
	if c.metadata.await(ctx, o.Index) == nil {
		planned = c.State()
	}
	if o.Refusal != nil {
		return nil, o.Refusal
	}
	release()
	c.settleAll(ctx, settleRequest{Index: o.Index, Topic: gainsPartitions(command)})
	return planned, nil
}

func checkSize(command metadata.Command) error {
	encoded, err := command.Encode()
	if len(encoded) > maxChangeBytes {
		return fmt.Errorf("%w: it takes %s, and the limit is %s; make it in parts",
			ErrChangeTooLarge, units.FormatSize(int64(len(encoded))), units.FormatSize(maxChangeBytes))
	}
	return err
}

func gainsPartitions(command metadata.Command) types.TopicID {
	switch {
	case command.CreateTopic != nil:
		return command.CreateTopic.ID
	case command.GrowTopic != nil:
		return command.GrowTopic.ID
	}
	return types.TopicID{}
}

// commitReply has no outcome if the node did not submit the command.
type commitReply struct {
	Outcome *outcome `json:"outcome,omitempty"`
}

// electionTime is long enough for a group to notice that its leader has gone, and to elect another.
func (c *Cluster) electionTime() time.Duration {
	return c.settings.SessionTimeout + 4*c.settings.ElectionTimeout
}

// forward tries until a controller has taken the command. It waits out one election, and no longer.
func (c *Cluster) forward(ctx context.Context, command metadata.Command) (outcome, error) {
	giveUp := time.Now().Add(c.electionTime())
	for {
		if leader := c.metadata.group.Leader(); leader != types.NoNode {
			reply, err := callJSON[commitReply](ctx, c.mesh, leader, methodCommit, command)
			if err == nil && reply.Outcome != nil {
				return *reply.Outcome, nil
			}
			if err != nil && !errors.Is(err, transport.ErrUnreachable) {
				return outcome{}, ErrOutcomeUnknown
			}
		}
		if time.Now().After(giveUp) || !notify.Sleep(ctx, 20*time.Millisecond) {
			return outcome{}, ErrNoController
		}
	}
}

func (c *Cluster) serveCommit(ctx context.Context, command metadata.Command) (commitReply, error) {
	o, err := c.metadata.commit(ctx, command)
	if errors.Is(err, ErrNoController) {
		return commitReply{}, nil
	}
	return commitReply{&o}, err
}

type settleRequest struct {
	Index types.Index   `json:"index"`
	Topic types.TopicID `json:"topic"` // whose leaders to wait for, if any
}

// settleAll waits until the nodes that are up have acted on a change, so that a client can use a
// new topic at once, through any of them. The change stands whether or not they do so in time.
func (c *Cluster) settleAll(ctx context.Context, request settleRequest) {
	patience := 10 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)*3/4) // the client is still listening then
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var nodes sync.WaitGroup
	for _, n := range c.State().Nodes() {
		nodes.Go(func() {
			if _, err := callJSON[struct{}](ctx, c.mesh, n.ID, methodSettle, request); err != nil {
				level := hclog.Debug
				if c.isUp(n.ID) && !errors.Is(ctx.Err(), context.Canceled) { // It may, for one, still admit a user who has been deleted.
					level = hclog.Warn
				}
				c.logger.Log(level, "a node has yet to act on a change", "node", n.ID, "error", err)
			}
		})
	}
	nodes.Wait()
}

func (c *Cluster) serveSettle(ctx context.Context, request settleRequest) (struct{}, error) {
	if err := c.replicas.await(ctx, request.Index); err != nil {
		return struct{}{}, err
	}
	topics := c.State().AllTopics()
	i := slices.IndexFunc(topics, func(t *metadata.Topic) bool { return t.ID == request.Topic })
	if i < 0 {
		return struct{}{}, nil
	}
	return struct{}{}, c.leaders.changed.Await(ctx, func() bool { return c.settled(topics[i]) })
}

// settled reports whether each partition that can have a leader has one, with its live replicas in sync.
func (c *Cluster) settled(t *metadata.Topic) bool {
	for p, partition := range t.Partitions {
		up := 0
		for _, id := range partition.Replicas {
			if c.isUp(id) {
				up++
			}
		}
		if partition.Move == nil && up > len(partition.Replicas)/2 && len(c.Leadership(t, types.PartitionID(p)).ISR) < up {
			return false
		}
	}
	return true
}

// callJSON and handleJSON are for calls that are rare enough to trade speed for legibility.
func callJSON[Reply any](ctx context.Context, mesh *transport.Mesh, node types.NodeID, method transport.Method, request any) (Reply, error) {
	var reply Reply
	body, err := json.Marshal(request)
	if err == nil {
		body, err = mesh.Call(ctx, node, method, body)
	}
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	return reply, err
}

func handleJSON[Request, Reply any](mesh *transport.Mesh, method transport.Method, serve func(context.Context, Request) (Reply, error)) {
	mesh.Handle(method, func(ctx context.Context, _ types.NodeID, body []byte) ([]byte, error) {
		// To drop a field that a newer release has set would be to do something else than it asked.
		var request Request
		d := json.NewDecoder(bytes.NewReader(body))
		d.DisallowUnknownFields()
		if err := d.Decode(&request); err != nil {
			return nil, err
		}
		reply, err := serve(ctx, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(reply)
	})
}
