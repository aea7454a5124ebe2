package raftgroup

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"highwater/internal/notify"
	"highwater/internal/types"
)

// network is the nodes of one group, joined by ways that a test can block.
type network struct {
	t     *testing.T
	nodes []*testNode
	ways  map[[2]*testNode]*way // by who dials whom
}

func newNetwork(t *testing.T, size int, electionTimeout time.Duration) *network {
	t.Parallel()
	w := &network{t: t, ways: map[[2]*testNode]*way{}}
	var founders []types.Member
	for id := range types.NodeID(size) {
		founders = append(founders, types.Member{Node: id + 1, Incarnation: 1})
	}
	for _, m := range founders {
		w.nodes = append(w.nodes, newTimedNode(t, m, "127.0.0.1:0", founders, electionTimeout))
	}
	for _, from := range w.nodes {
		for _, to := range w.others(from) {
			way, self := newWay(t, to.config.Mesh.Self().PeerAddress), to.config.Mesh.Self()
			w.ways[[2]*testNode{from, to}] = way
			from.config.Mesh.AddPeer(self.Node, way.listener.Addr().String())
		}
	}
	for i, n := range slices.Backward(w.nodes) {
		n.start(i == 0)
	}
	return w
}

func (w *network) others(n *testNode) []*testNode {
	return slices.DeleteFunc(slices.Clone(w.nodes), func(other *testNode) bool { return other == n })
}

func (w *network) way(from, to *testNode) *way { return w.ways[[2]*testNode{from, to}] }

// isolate holds back all that a node sends and is sent, as if it were paused.
func (w *network) isolate(n *testNode, blocked bool) {
	for _, other := range w.others(n) {
		w.way(n, other).block(blocked, blocked)
		w.way(other, n).block(blocked, blocked)
	}
}

// kill ends a node's connections, and has new ones refused.
func (w *network) kill(n *testNode) {
	n.Stop()
	n.config.Mesh.Close()
	for _, other := range w.others(n) {
		w.way(other, n).listener.Close()
	}
}

// parked returns the leader, once all are in sync with it and its Raft has stopped reading the log.
func (w *network) parked() (leader *testNode, term types.Term) {
	w.t.Helper()
	eventually(w.t, "the group to park", func() bool {
		leader, term = leaderOf(w.nodes)
		if leader == nil || len(leader.InSync(term, time.Hour)) < len(w.nodes) {
			return false
		}
		reads := leader.log.reads.Load()
		time.Sleep(20 * leader.config.CommitTimeout)
		return leader.log.reads.Load() == reads && leader.Leads(term)
	})
	return leader, term
}

func leaderOf(nodes []*testNode) (*testNode, types.Term) {
	for _, n := range nodes {
		if term, leading := n.Leading(); leading {
			return n, term
		}
	}
	return nil, 0
}

// awaitWrite returns once one of the nodes leads, and all of them have applied a new command.
func awaitWrite(t *testing.T, nodes []*testNode) {
	t.Helper()
	var before int64
	for _, n := range nodes {
		before = max(before, n.applied.Load())
	}
	var tried types.Term
	eventually(t, "a write to reach every replica", func() bool {
		for _, n := range nodes {
			if term, leading := n.Leading(); leading && term > tried {
				tried = term
				must(t, n.Submit(t.Context(), []byte("x"), nil))
			}
		}
		return !slices.ContainsFunc(nodes, func(n *testNode) bool { return n.applied.Load() <= before })
	})
}

// way relays one node's connections to another. What it holds back arrives later, as with TCP.
type way struct {
	listener          net.Listener
	requests, replies atomic.Bool // are held back
	changed           notify.Signal
}

func (w *way) block(requests, replies bool) {
	w.requests.Store(requests)
	w.replies.Store(replies)
	w.changed.Notify()
}

func newWay(t *testing.T, target string) *way {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	w := &way{listener: l}
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			in, err := l.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", target)
			if err != nil {
				in.Close()
				continue
			}
			relays.Go(func() { w.relay(t.Context(), out, in, &w.requests) })
			relays.Go(func() { w.relay(t.Context(), in, out, &w.replies) })
		}
	})
	t.Cleanup(func() {
		l.Close()
		relays.Wait()
	})
	return w
}

func (w *way) relay(ctx context.Context, to, from net.Conn, blocked *atomic.Bool) {
	defer to.Close()
	defer context.AfterFunc(ctx, func() { from.Close() })()
	for buffer := make([]byte, 4096); ; {
		n, err := from.Read(buffer)
		if err != nil || w.changed.Await(ctx, func() bool { return !blocked.Load() }) != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
