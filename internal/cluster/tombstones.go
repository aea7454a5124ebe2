package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"highwater/fsm"
	"highwater/internal/types"
	"highwater/partition"
	"highwater/transport"
)

const (
	methodCompacted transport.Method = "cleaner.compacted"
	// compactedTime is how long a node has to answer, and a group to commit.
	compactedTime = 5 * time.Second
	// maxCompactedQueries keeps a call well within the transport's limit.
	maxCompactedQueries = 2048
)

// compactedQuery asks a replica how far it has compacted, and to get to Wanted.
type compactedQuery struct {
	Group  types.RaftGroup `json:"group"`
	Member types.Member    `json:"member"`
	Wanted types.Offset    `json:"wanted"`
}

func (c *Cluster) serveCompacted(_ context.Context, queries []compactedQuery) ([]types.Offset, error) {
	answers := make([]types.Offset, len(queries))
	for i, q := range queries {
		answers[i] = types.NoOffset
		if s := c.replicas.slot(q.Group); s != nil {
			if r := s.replica.Load(); r != nil {
				answers[i] = r.Compacted(q.Member, q.Wanted)
			}
		}
	}
	return answers, nil
}

// expiry is the tombstones of one partition that have stayed for long enough.
type expiry struct {
	partition.Expiry
	lead   *partition.Lead
	agreed types.Offset // the lowest answer so far
}

// expireTombstones lets the replicas of the partitions that this node leads drop tombstones. One that
// still held an older value would keep it for good if it then copied a log without the tombstone, so
// all must first have compacted past it.
//
// They are asked twice, since they do not answer at one instant. After it has answered, a replica may
// take old values back from a peer that has yet to compact, and will then answer less the second time.
func (c *Cluster) expireTombstones(ctx context.Context) {
	pending := map[types.RaftGroup]*expiry{}
	for _, s := range c.replicas.all() {
		if lead := s.lead(); lead != nil {
			if e, ok := lead.ExpiredTombstones(); ok {
				pending[s.label.Group()] = &expiry{e, lead, e.To}
			}
		}
	}
	for range 2 {
		c.askCompacted(ctx, pending)
	}
	ctx, cancel := context.WithTimeout(ctx, compactedTime)
	defer cancel()
	var proposals sync.WaitGroup
	defer proposals.Wait()
	for _, e := range pending {
		if e.agreed > e.From {
			proposals.Go(func() {
				// If it is lost, whoever leads next finds the same tombstones.
				_, _ = e.lead.Propose(ctx, fsm.ExpireTombstones{Before: e.agreed})
			})
		}
	}
}

// askCompacted makes one round of calls, to all nodes side by side, and lowers what is agreed.
func (c *Cluster) askCompacted(ctx context.Context, pending map[types.RaftGroup]*expiry) {
	queries := map[types.NodeID][]compactedQuery{}
	for group, e := range pending {
		for _, m := range e.Members {
			queries[m.Node] = append(queries[m.Node], compactedQuery{group, m, e.To})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, compactedTime)
	defer cancel()
	var mu sync.Mutex // guards each expiry's agreed
	var calls sync.WaitGroup
	defer calls.Wait()
	for node, all := range queries {
		calls.Go(func() {
			for some := range slices.Chunk(all, maxCompactedQueries) {
				answers, err := callJSON[[]types.Offset](ctx, c.mesh, node, methodCompacted, some)
				if err != nil || len(answers) != len(some) {
					answers = slices.Repeat([]types.Offset{types.NoOffset}, len(some))
				}
				mu.Lock()
				for i, q := range some {
					pending[q.Group].agreed = min(pending[q.Group].agreed, answers[i])
				}
				mu.Unlock()
			}
		})
	}
}
