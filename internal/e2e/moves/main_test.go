package moves

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func refused(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want a refusal with %q", err, words)
	}
}

// site is a cluster under test.
type site struct {
	*testcluster.Cluster
	t *testing.T
}

func start(t *testing.T, nodes int, opts ...testcluster.Option) site {
	t.Parallel()
	return site{testcluster.Start(t, append(opts, testcluster.Nodes(nodes), testcluster.Set("raft.election.timeout.ms", "500"))...), t}
}

func on(nodes ...types.NodeID) []types.NodeID { return nodes }

// anyNode returns a node that is running.
func (s site) anyNode() *testcluster.Node {
	nodes := s.Nodes()
	return nodes[slices.IndexFunc(nodes, (*testcluster.Node).Running)]
}

func errorOf(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil {
		return fmt.Errorf("%w: %s", err, *message)
	}
	return err
}

// answered repeats a request, as a client would, while there is no controller to take it.
func answered(t *testing.T, request func() error) (err error) {
	t.Helper()
	testcluster.Eventually(t, "a controller's answer", func() error {
		if err = request(); errors.Is(err, kerr.NotController) || errors.Is(err, kerr.RequestTimedOut) {
			return err
		}
		return nil
	})
	return err
}

func call[Args, Result any](s site, c admin.Call[Args, Result], args Args) (result Result, err error) {
	s.t.Helper()
	err = answered(s.t, func() error {
		response, err := testcluster.Ask[*admin.Response](s.anyNode(), c.Request(args))
		if err == nil {
			err = errorOf(response.ErrorCode, &response.ErrorMessage)
		}
		if err == nil {
			result, err = c.Result(response)
		}
		return err
	})
	return result, err
}

func (s site) drain(id types.NodeID) error {
	_, err := call(s, admin.Drain, admin.DrainArgs{Node: id})
	return err
}

func (s site) remove(id types.NodeID) error {
	_, err := call(s, admin.Remove, admin.RemoveArgs{Node: id})
	return err
}

// retire drains and removes a node that is running.
func (s site) retire(id types.NodeID) {
	s.t.Helper()
	testcluster.Must(s.t, s.drain(id))
	s.awaitSettled()
	testcluster.Must(s.t, s.remove(id))
	s.Node(id).WaitRemoved()
}

func (s site) setFactor(topic string, n int) error {
	_, err := call(s, admin.SetReplicationFactor, admin.FactorArgs{Topic: topic, ReplicationFactor: n})
	return err
}

func int32s(nodes []types.NodeID) (ids []int32) {
	for _, id := range nodes {
		ids = append(ids, int32(id))
	}
	return ids
}

// create makes a topic with one partition on these nodes.
func (s site) create(topic string, nodes ...types.NodeID) {
	s.t.Helper()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: int32s(nodes)}},
	}}
	err := answered(s.t, func() error {
		response, err := testcluster.Ask[*kmsg.CreateTopicsResponse](s.anyNode(), request)
		if err != nil {
			return err
		}
		return errorOf(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
	})
	if !errors.Is(err, kerr.TopicAlreadyExists) { // as after an answer that was lost
		testcluster.Must(s.t, err)
	}
	s.WaitInSync(topic)
}

// move reassigns partition 0. Without nodes it cancels.
func (s site) move(topic string, nodes ...types.NodeID) error {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: int32s(nodes)}},
	}}
	return answered(s.t, func() error {
		response, err := testcluster.Ask[*kmsg.AlterPartitionAssignmentsResponse](s.anyNode(), request)
		if err == nil {
			err = errorOf(response.ErrorCode, response.ErrorMessage)
		}
		if err != nil {
			return err
		}
		p := response.Topics[0].Partitions[0]
		return errorOf(p.ErrorCode, p.ErrorMessage)
	})
}

func (s site) awaitStatus(what string, holds func(*admin.ClusterStatus) bool) (status *admin.ClusterStatus) {
	s.t.Helper()
	testcluster.Eventually(s.t, what, func() (err error) {
		for _, n := range s.Nodes() {
			if !n.Running() {
				continue
			}
			if status, err = n.Sees(holds); err != nil {
				return err
			}
		}
		return nil
	})
	return status
}

func (s site) awaitSettled() *admin.ClusterStatus {
	s.t.Helper()
	return s.awaitStatus("all moves to end, with every copy in place", func(c *admin.ClusterStatus) bool {
		return c.Moves+c.Leaderless+c.UnderReplicated == 0 && c.Controller != types.NoNode
	})
}

// awaitMembers waits until every running node lists these nodes, with all up and these voting.
func (s site) awaitMembers(nodes, voters []types.NodeID) *admin.ClusterStatus {
	s.t.Helper()
	return s.awaitStatus(fmt.Sprintf("the nodes %v with the voters %v", nodes, voters), func(c *admin.ClusterStatus) bool {
		return c.Controller != types.NoNode && slices.EqualFunc(c.Nodes, nodes, func(n admin.NodeStatus, id types.NodeID) bool {
			return n.ID == id && n.Up && n.Voter == slices.Contains(voters, id)
		})
	})
}

// awaitMove waits until the one move under way passes a check.
func (s site) awaitMove(what string, holds func(admin.Move) bool) {
	s.t.Helper()
	testcluster.Eventually(s.t, what, func() error {
		moves, err := call(s, admin.ListMoves, struct{}{})
		if err == nil && len(moves) == 0 {
			s.t.Fatalf("waiting for %s: there is no move", what)
		}
		if err == nil && !holds(moves[0]) {
			err = fmt.Errorf("the move is %+v", moves[0])
		}
		return err
	})
}

// awaitPlaced waits until exactly these nodes have partition 0, in the metadata and on disk.
func (s site) awaitPlaced(topic string, nodes ...types.NodeID) {
	s.t.Helper()
	testcluster.Eventually(s.t, fmt.Sprintf("%s to be on %v", topic, nodes), func() error {
		p := s.Describe(topic).Partitions[0]
		silent := slices.ContainsFunc(p.Replicas, func(r admin.ReplicaStatus) bool { return r.Term == nil && s.Node(r.ID).Running() })
		if !slices.Equal(p.ISR, nodes) || len(p.Replicas) != len(nodes) || len(p.MovingTo) > 0 || silent {
			return fmt.Errorf("it is %+v", p)
		}
		for _, n := range s.Nodes() {
			if has := exists(n, topic+"-0"); n.Running() && has != slices.Contains(nodes, n.ID) {
				return fmt.Errorf("node %d has its directory: %t", n.ID, has)
			}
		}
		return nil
	})
}

func exists(n *testcluster.Node, name string) bool {
	_, err := os.Stat(filepath.Join(n.Dir, name))
	return err == nil
}

func files(n *testcluster.Node, pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(n.Dir, pattern))
	return found
}

func (s site) expectRecords(topic, want string, args ...string) {
	s.t.Helper()
	if got := s.MustRun(s.t, "", append([]string{"consume", topic, "--until-end"}, args...)...); got != want {
		s.t.Fatalf("topic %s gives %q, want %q", topic, got, want)
	}
}

// expectFailure runs a node that must end by itself, and say why.
func expectFailure(t *testing.T, n *testcluster.Node, words string, flags ...string) {
	t.Helper()
	if result := testcluster.Run(t, n.Command(flags...)); result.ExitCode != 1 || !strings.Contains(result.Stderr, words) {
		t.Fatalf("want exit code 1 and %q, got %v", words, result)
	}
}
