package partition

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/diskspace"
	"highwater/internal/raftgroup"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
	"highwater/partition/seglog"
	"highwater/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testGroup types.RaftGroup = 1 << 32
	testDir                   = "orders-0"
	// scarceNode alone heeds a floor of free space, if a test raises that.
	scarceNode types.NodeID = 3
)

// fixture is the replicas of one partition, on real connections that a test can cut and on disks
// that it can crash. Its election timeout is an hour, so only the test decides who leads, and a
// leader that is cut off goes on believing that it does.
type fixture struct {
	t     *testing.T
	ctx   context.Context
	nodes []*testNode
	topic settings.Topic
}

type testNode struct {
	*Replica // nil while stopped

	f       *fixture
	id      types.NodeID
	disk    *memfs.FS
	host    Host
	found   Damage
	serving atomic.Pointer[Replica] // for other nodes' calls
	ways    []*way                  // to and from it
}

func newFixture(t *testing.T, size int, adjust ...func(*settings.Node)) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	t.Cleanup(cancel)
	s := settings.DefaultNode()
	s.ElectionTimeout, s.SessionTimeout, s.ReplicaLagTimeMax = time.Hour, time.Hour, time.Hour
	for _, change := range adjust {
		change(&s)
	}
	f := &fixture{t: t, ctx: ctx, topic: s.TopicDefaults}
	addresses := make([]string, size)
	for i := range size {
		l := listen(t)
		addresses[i] = l.Addr().String()
		f.nodes = append(f.nodes, f.newNode(types.NodeID(i+1), l, s))
	}
	for _, from := range f.nodes {
		for i, to := range f.nodes {
			if from != to {
				w := newWay(t, addresses[i])
				from.ways, to.ways = append(from.ways, w), append(to.ways, w)
				from.host.Mesh.AddPeer(to.id, w.listener.Addr().String())
			}
		}
	}
	f.elect(f.nodes[0], f.nodes[1:]...)
	f.settle(f.nodes...)
	return f
}

func (f *fixture) newNode(id types.NodeID, l net.Listener, s settings.Node) *testNode {
	n := &testNode{f: f, id: id, disk: memfs.New()}
	f.must(n.disk.Mkdir(testDir))
	f.must(n.disk.SyncDir("."))
	var disk *diskspace.Watcher
	if id == scarceNode && s.MinFreeBytes > settings.DefaultNode().MinFreeBytes {
		disk = diskspace.Watch(f.t.TempDir(), s.MinFreeBytes, hclog.NewNullLogger())
	}
	mesh := transport.NewMesh(transport.Config{
		Disk:     disk,
		Self:     transport.Identity{Cluster: "test", Member: n.member()},
		Listener: l, ElectionTimeout: s.ElectionTimeout, SessionTimeout: s.SessionTimeout, Logger: hclog.NewNullLogger(),
	})
	n.host = Host{Mesh: mesh, Disk: disk, Ballots: f.newBallots(), Settings: s, Changed: func() {}}
	n.host.ServeFollowers(func(types.RaftGroup) (*Replica, error) {
		if r := n.serving.Load(); r != nil {
			return r, nil
		}
		return nil, ErrNotLeader
	})
	f.t.Cleanup(func() {
		n.stop()
		mesh.Close()
	})
	return n
}

func (f *fixture) newBallots() *raftgroup.Ballots {
	store, err := raftgroup.OpenStore(filepath.Join(f.t.TempDir(), "raft.db"))
	f.must(err)
	f.t.Cleanup(func() { f.must(store.Close()) })
	return raftgroup.NewBallots(store)
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// elect restarts some nodes, so that they forget their leader, and has the first one campaign.
func (f *fixture) elect(candidate *testNode, voters ...*testNode) {
	f.t.Helper()
	for !f.tryElect(candidate, voters...) {
		f.t.Log("a message from the old leader arrived after the restart")
	}
}

// tryElect fails if a late message makes a node wait its hour for a leader that is gone.
func (f *fixture) tryElect(candidate *testNode, voters ...*testNode) (elected bool) {
	f.t.Helper()
	candidate.stop()
	for _, n := range voters {
		n.stop()
	}
	for _, n := range voters {
		f.must(n.open(false))
	}
	f.must(candidate.open(true))
	misled := func(n *testNode) bool { l := n.group.Leader(); return l != types.NoNode && l != candidate.id }
	testcluster.Eventually(f.t, fmt.Sprintf("node %d to be elected", candidate.id), func() error {
		_, err := candidate.Lead()
		if elected = err == nil; elected || misled(candidate) || slices.ContainsFunc(voters, misled) {
			return nil
		}
		return errors.Join(err, candidate.Err())
	})
	return elected
}

// settle waits until the nodes have the same log, all of it committed.
func (f *fixture) settle(nodes ...*testNode) {
	f.t.Helper()
	testcluster.Eventually(f.t, "the replicas to agree", func() error {
		want := nodes[0].log.Last()
		for _, n := range nodes {
			if errors.Is(n.Err(), ErrRestart) { // as a node's supervisor would
				f.must(n.Close())
				f.must(n.open(false))
			}
		}
		for _, n := range nodes {
			if last, commit := n.log.Last(), *n.Status().CommitIndex; last.Index != want.Index || last.Term != want.Term || last.NextOffset != want.NextOffset || commit != want.Index {
				return fmt.Errorf("node %d ends at %+v and has committed %d, want %+v", n.id, last, commit, want)
			}
			if lead, err := n.Lead(); err == nil && len(lead.InSync()) < len(nodes) {
				return fmt.Errorf("the in-sync set is %v", lead.InSync())
			}
		}
		return nil
	})
}

func (n *testNode) member() types.Member {
	return types.Member{Node: n.id, Incarnation: types.Incarnation(100 + n.id)}
}

func (n *testNode) open(campaign bool) (err error) {
	c := Config{Dir: testDir, Group: testGroup, Settings: n.f.topic, Campaign: campaign, Damage: &n.found, Logger: hclog.NewNullLogger()}
	for _, founder := range n.f.nodes {
		c.Founders = append(c.Founders, founder.member())
	}
	n.host.FS, n.host.Cache = n.disk, seglog.NewCache(1<<20)
	n.Replica, err = Open(&n.host, c)
	n.serving.Store(n.Replica)
	return err
}

func (n *testNode) stop() {
	if n.Replica != nil {
		_ = n.Close() // some tests have broken its disk
		n.Replica = nil
	}
}

// losePower leaves the node stopped, with what a power failure at this instant would leave.
func (n *testNode) losePower(seed uint64) {
	n.group.Fail(errors.New("power lost"))
	after := n.disk.Crash(seed)
	n.stop()
	n.disk = after
}

func (n *testNode) awaitLead() (lead *Lead) {
	n.f.t.Helper()
	testcluster.Eventually(n.f.t, fmt.Sprintf("node %d to lead", n.id), func() (err error) {
		lead, err = n.Lead()
		return errors.Join(err, n.Err())
	})
	return lead
}

func (n *testNode) cut()  { n.setCut(true) }
func (n *testNode) heal() { n.setCut(false) }

func (n *testNode) setCut(cut bool) {
	for _, w := range n.ways {
		w.setCut(n.id, cut)
	}
}

func values(v ...string) batchtest.Spec { return batchtest.Spec{Values: v} }

func sequenced(producer int64, sequence int32, v ...string) batchtest.Spec {
	return batchtest.Spec{Values: v, Producer: &batchtest.Producer{ID: producer, Sequence: sequence}}
}

func (n *testNode) send(s batchtest.Spec, acks Acks) *Write {
	n.f.t.Helper()
	w, err := n.Append(n.f.ctx, batchtest.Build(s), acks)
	n.f.must(err)
	return w
}

// produce fails the test unless the batch is acknowledged at an offset.
func (n *testNode) produce(s batchtest.Spec, acks Acks, want types.Offset) {
	n.f.t.Helper()
	if got, err := n.send(s, acks).Wait(n.f.ctx); err != nil || got.BaseOffset != want {
		n.f.t.Fatalf("node %d stored %v at offset %d with error %v, want offset %d", n.id, s.Values, got.BaseOffset, err, want)
	}
}

func (n *testNode) fetch(offset types.Offset) (Fetched, error) {
	return n.Fetch(n.f.ctx, FetchQuery{Offset: offset, Epoch: types.NoLeaderEpoch, MaxBytes: 64 << 20})
}

// consume returns all that a consumer can read, and checks that its offsets are dense.
func (n *testNode) consume() []string {
	n.f.t.Helper()
	fetched, err := n.fetch(0)
	n.f.must(err)
	return n.f.valuesOf(fetched.Batches)
}

func (f *fixture) valuesOf(batches []batch.Batch) (all []string) {
	f.t.Helper()
	for _, b := range batches {
		for record, err := range b.Records() {
			f.must(err)
			expect(f.t, "offset", record.Offset, types.Offset(len(all)))
			all = append(all, string(record.Value))
		}
	}
	return all
}

func (n *testNode) expectMarks(leo, hw types.Offset) {
	n.f.t.Helper()
	s := n.Status()
	expect(n.f.t, fmt.Sprintf("LEO and HW of node %d", n.id), [2]types.Offset{*s.LogEndOffset, *s.HighWatermark}, [2]types.Offset{leo, hw})
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func expectError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got error %v, want %v", what, got, want)
	}
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// way relays one node's connections to another, unless either end is cut off.
type way struct {
	listener net.Listener

	mu    sync.Mutex // guards the fields below
	cutBy map[types.NodeID]bool
	open  []net.Conn
}

func newWay(t *testing.T, target string) *way {
	w := &way{listener: listen(t), cutBy: map[types.NodeID]bool{}}
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			in, err := w.listener.Accept()
			if err != nil {
				return
			}
			if out := w.connect(in, target); out != nil {
				relays.Go(func() { _, _ = io.Copy(in, out); in.Close() })
				relays.Go(func() { _, _ = io.Copy(out, in); out.Close() })
			}
		}
	})
	t.Cleanup(func() {
		w.listener.Close()
		w.setCut(types.NoNode, true)
		relays.Wait()
	})
	return w
}

func (w *way) connect(in net.Conn, target string) net.Conn {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.cutBy) == 0 {
		if out, err := net.Dial("tcp", target); err == nil {
			w.open = append(w.open, in, out)
			return out
		}
	}
	in.Close()
	return nil
}

func (w *way) setCut(by types.NodeID, cut bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !cut {
		delete(w.cutBy, by)
		return
	}
	w.cutBy[by] = true
	for _, c := range w.open {
		c.Close()
	}
	w.open = nil
}
