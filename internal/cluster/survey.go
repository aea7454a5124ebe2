package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"

	"highwater/fsm/metadata"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
	"highwater/partition"
	"highwater/transport"
)

const (
	methodSurvey transport.Method = "replicas.survey"
	// surveyBatch keeps an answer far below the limit of a call.
	surveyBatch = 2000
)

// witness is what a running replica says of itself and its group.
type witness struct {
	partition.Standing
	Step    *raftgroup.Step `json:"step,omitempty"` // from a leader that is being steered
	Damaged bool            `json:"damaged,omitempty"`
	Cramped bool            `json:"cramped,omitempty"`
	// Unreadable are the offsets of which it could get no good copy.
	Unreadable []types.OffsetRange `json:"unreadable,omitempty"`
	// Successors are the voters to which a leader could hand over.
	Successors []types.Member `json:"successors,omitempty"`
}

// witnesses are those of one partition, by node.
type witnesses map[types.NodeID]witness

func (c *Cluster) serveSurvey(_ context.Context, groups []types.RaftGroup) (map[types.RaftGroup]witness, error) {
	answers := map[types.RaftGroup]witness{}
	for _, group := range groups {
		if s := c.replicas.slot(group); s != nil {
			if r := s.replica.Load(); r != nil && r.Err() == nil {
				w := witness{
					Standing: r.Standing(), Step: s.steering.Load(), Cramped: r.Cramped(),
					Damaged: s.damage.Err() != nil, Unreadable: s.damage.Unreadable(),
				}
				if lead := s.lead(); lead != nil {
					w.Successors = lead.Successors()
				}
				answers[group] = w
			}
		}
	}
	return answers, nil
}

// survey asks the replicas of some partitions for their standing, and needs no quorum. It leaves out
// those that do not run, or are not the members that the state has. The error is that of a node
// that is up and yet has not answered.
func (c *Cluster) survey(ctx context.Context, state *metadata.State, groups []types.RaftGroup) (map[types.RaftGroup]witnesses, error) {
	all := make(map[types.RaftGroup]witnesses, len(groups))
	byNode := map[types.NodeID][]types.RaftGroup{}
	for _, group := range groups {
		all[group] = witnesses{}
		p, _ := state.Partition(group)
		for _, id := range p.Replicas {
			byNode[id] = append(byNode[id], group)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, c.electionTime())
	defer cancel()
	var mu sync.Mutex // guards the maps in all, and failure
	var failure error
	var asking sync.WaitGroup
	for id, held := range byNode {
		for batch := range slices.Chunk(held, surveyBatch) {
			asking.Go(func() {
				answers, err := callJSON[map[types.RaftGroup]witness](ctx, c.mesh, id, methodSurvey, batch)
				mu.Lock()
				defer mu.Unlock()
				if err != nil && c.isUp(id) {
					failure = metadata.Refuse(metadata.ErrUnsafe, "node %d is up, but does not say what it holds; try again", id)
				}
				for _, group := range batch {
					if p, _ := state.Partition(group); answers[group].Member == state.Member(p, id) {
						all[group][id] = answers[group]
					}
				}
			})
		}
	}
	asking.Wait()
	return all, failure
}

// leader returns the witness that leads in the highest term.
func (ws witnesses) leader() (leader witness, ok bool) {
	for w := range maps.Values(ws) {
		if len(w.Good) > 0 && w.Term > leader.Term {
			leader, ok = w, true
		}
	}
	return leader, ok
}

// canSpare reports whether a partition has a leader on another node, and a majority of good voters
// without this one.
func (ws witnesses) canSpare(id types.NodeID) bool {
	leader, ok := ws.leader()
	others := slices.DeleteFunc(slices.Clone(leader.Good), func(m types.Member) bool { return m.Node == id })
	return ok && leader.Member.Node != id && len(others) > len(leader.Voters)/2
}
