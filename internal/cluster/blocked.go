package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/internal/admin"
	"highwater/internal/diskspace"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
)

// copyWatch is what a leader remembers of the learner that it waits for.
type copyWatch struct {
	learner types.Member
	due     time.Time // when to ask it next
	stuck   bool
}

// copyIsStuck reports whether a copy that is held or under way can get nowhere for now.
func (c *Cluster) copyIsStuck(ctx context.Context, s *slot, step raftgroup.Step, w *copyWatch) bool {
	switch {
	case c.takesNoCopy(step.Member.Node):
		return true
	case step.Action == raftgroup.Held:
		return len(s.damage.Unreadable()) > 0
	case w.learner != step.Member:
		// A replica that is only slow to start must keep its turn, or too many would copy at once.
		*w = copyWatch{learner: step.Member, due: time.Now().Add(c.electionTime())}
	case time.Now().After(w.due):
		group := s.label.Group()
		all, _ := c.survey(ctx, c.State(), []types.RaftGroup{group}) // one that does not answer copies nothing either
		learner, running := all[group][step.Member.Node]
		w.stuck = !running || learner.Cramped || len(all[group][c.Self()].unreadableFrom(learner.LogEndOffset)) > 0
		w.due = time.Now().Add(time.Second)
	}
	return w.stuck
}

// unreadableFrom returns what a leader cannot send to a learner whose log ends at an offset.
func (w witness) unreadableFrom(end types.Offset) []types.OffsetRange {
	return slices.DeleteFunc(slices.Clone(w.Unreadable), func(r types.OffsetRange) bool {
		return r.Start < end && r.End <= end && r.End != types.NoOffset
	})
}

func explainUnreadable(move *admin.Move, ranges []types.OffsetRange) string {
	what := ranges[0].String()
	if more := len(ranges) - 1; more > 0 {
		what += fmt.Sprintf(" and %d more, up to %s,", more, ranges[more])
	}
	reason := fmt.Sprintf("no good copy of %s can be had", what)
	if end := ranges[len(ranges)-1].End; end != types.NoOffset {
		reason += fmt.Sprintf("; to give up all records before offset %d, run `highwater topic trim %s --partition %d --before %d`",
			end, move.Topic, move.Partition, end)
	}
	return reason
}

func (w witness) canHandOverTo(nodes []types.NodeID) bool {
	return slices.ContainsFunc(w.Successors, func(m types.Member) bool { return slices.Contains(nodes, m.Node) })
}

// explainNoSuccessor says why none of a move's targets takes over from a leader that is to leave.
func (c *Cluster) explainNoSuccessor(targets []types.NodeID, ws witnesses) string {
	causes := make([]string, len(targets))
	for i, id := range targets {
		cause := "node %d is behind, stopping or waiting for its disk"
		switch w, running := ws[id]; {
		case !c.isUp(id):
			cause = "node %d is down"
		case !running:
			cause = "the replica on node %d is offline"
		case w.Damaged:
			cause = "the replica on node %d is damaged"
		case c.mesh.Disk(id) != diskspace.Ample:
			cause = "node %d is short of space"
		}
		causes[i] = fmt.Sprintf(cause, id)
	}
	return "no replica can take over as leader: " + strings.Join(causes, ", ")
}
