package vagrant

import (
	"context"
	"strings"

	"highwater/internal/types"
	"highwater/jepsen/host"
)

// Start implements [host.Processes].
func (c *Cluster) Start(ctx context.Context, id types.NodeID) error {
	return c.act(ctx, id, "start")
}

// Join is not supported: every machine has a node that founds the cluster.
func (*Cluster) Join(_ context.Context, _, _ types.NodeID) error { return host.ErrUnsupported }

// Stop implements [host.Processes].
func (c *Cluster) Stop(ctx context.Context, id types.NodeID) error {
	return unlessOff(c.act(ctx, id, "stop"))
}

// Kill implements [host.Processes].
func (c *Cluster) Kill(ctx context.Context, id types.NodeID) error {
	return unlessOff(c.act(ctx, id, "kill"))
}

// Pause implements [host.Processes].
func (c *Cluster) Pause(ctx context.Context, id types.NodeID) error {
	return unlessOff(c.act(ctx, id, "pause"))
}

// Resume implements [host.Processes].
func (c *Cluster) Resume(ctx context.Context, id types.NodeID) error {
	return unlessOff(c.act(ctx, id, "resume"))
}

// Running implements [host.Processes].
func (c *Cluster) Running(ctx context.Context, id types.NodeID) (bool, error) {
	var answer strings.Builder
	err := c.on(id, func(m *machine) error { return m.stream(ctx, nil, &answer, "running") })
	return answer.String() == "yes\n", unlessOff(err)
}
