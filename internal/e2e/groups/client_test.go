package groups

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// steady keeps leaders where they are.
var steady = testcluster.Set("auto.leader.rebalance.enable", "false")

// served is the range of versions of each group API.
var served = map[kmsg.Key][2]int16{
	kmsg.FindCoordinator: {0, 3}, kmsg.JoinGroup: {0, 9}, kmsg.SyncGroup: {0, 5}, kmsg.Heartbeat: {0, 4},
	kmsg.LeaveGroup: {0, 5}, kmsg.OffsetCommit: {2, 8}, kmsg.OffsetFetch: {1, 7}, kmsg.OffsetDelete: {0, 0},
	kmsg.DescribeGroups: {0, 5}, kmsg.ListGroups: {0, 4}, kmsg.DeleteGroups: {0, 2},
}

const newest = 99

// conn is one raw connection.
type conn struct {
	net.Conn
	node *testcluster.Node
}

func dial(t testing.TB, n *testcluster.Node) (*conn, error) {
	socket, err := net.Dial("tcp", n.Addr)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { socket.Close() })
	return &conn{socket, n}, nil
}

// send sends a request in the served version that is nearest to the one given.
func (c *conn) send(req kmsg.Request, version int16) error {
	versions := served[kmsg.Key(req.Key())]
	req.SetVersion(min(max(version, versions[0]), versions[1]))
	if err := c.SetDeadline(time.Now().Add(testcluster.Patience)); err != nil {
		return err
	}
	_, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester")).AppendRequest(nil, req, 1))
	return err
}

func (c *conn) receive(req kmsg.Request) (kmsg.Response, error) {
	var size int32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(c, frame); err != nil {
		return nil, err
	}
	resp, header := req.ResponseKind(), 4
	if resp.IsFlexible() {
		header++
	}
	return resp, resp.ReadFrom(frame[header:])
}

func (c *conn) exchange(req kmsg.Request, version int16) (kmsg.Response, error) {
	if err := c.send(req, version); err != nil {
		return nil, err
	}
	return c.receive(req)
}

// client speaks for one group, about one topic. Like a real one, it looks for the coordinator
// again when it is told to or loses its connection. It is no member until it joins.
type client struct {
	testing.TB
	cluster      *testcluster.Cluster
	group, topic string
	version      int16
	conn         *conn

	memberID   string
	instanceID *string
	generation int32
}

// newClient names the group and the topic after the test, and creates the topic.
func newClient(t testing.TB, c *testcluster.Cluster, partitions int) *client {
	name := strings.ReplaceAll(t.Name(), "/", "-")
	c.CreateTopic(name, partitions, -1)
	return &client{TB: t, cluster: c, group: name, topic: name, version: newest, generation: -1}
}

// in returns a new client of the same topic, for a group.
func (c *client) in(group string) *client {
	return &client{TB: c.TB, cluster: c.cluster, group: group, topic: c.topic, version: c.version, generation: -1}
}

func (c *client) peer() *client { return c.in(c.group) }

// coordinator returns the node that the client is connected to, after finding it if need be.
func (c *client) coordinator() *testcluster.Node {
	c.Helper()
	testcluster.Eventually(c, "a coordinator", c.connect)
	return c.conn.node
}

func (c *client) connect() (err error) {
	for _, n := range c.cluster.Nodes() {
		if c.conn == nil && n.Running() {
			err = c.connectThrough(n)
		}
	}
	return err
}

func (c *client) connectThrough(n *testcluster.Node) error {
	seed, err := dial(c, n)
	if err != nil {
		return err
	}
	defer seed.Close()
	resp, err := seed.exchange(&kmsg.FindCoordinatorRequest{CoordinatorKey: c.group}, c.version)
	if err != nil {
		return err
	}
	found := resp.(*kmsg.FindCoordinatorResponse)
	if found.ErrorCode != 0 {
		return kerr.ErrorForCode(found.ErrorCode)
	}
	coordinator := c.cluster.Node(types.NodeID(found.NodeID))
	if address := fmt.Sprintf("%s:%d", found.Host, found.Port); address != coordinator.Addr {
		c.Fatalf("node %d is said to be at %s, and is at %s", found.NodeID, address, coordinator.Addr)
	}
	c.conn, err = dial(c, coordinator)
	return err
}

// once sends a request to the coordinator and returns whatever it answers.
func once[R kmsg.Response](c *client, req kmsg.Request) R {
	c.Helper()
	c.coordinator()
	resp, err := c.conn.exchange(req, c.version)
	if err != nil {
		c.Fatal(err)
	}
	return resp.(R)
}

// ask repeats a request until its answer is no longer one of a missing coordinator.
func ask[R kmsg.Response](c *client, req kmsg.Request, code func(R) int16) R {
	c.Helper()
	var answer R
	attempt := func() error {
		if err := c.connect(); err != nil {
			return err
		}
		resp, err := c.conn.exchange(req, c.version)
		if err == nil {
			answer = resp.(R)
			err = kerr.ErrorForCode(code(answer))
			if !slices.Contains([]error{kerr.NotCoordinator, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress}, err) {
				return nil
			}
		}
		c.conn.Close()
		c.conn = nil
		return err
	}
	if attempt() != nil {
		testcluster.Eventually(c, kmsg.NameForKey(req.Key()), attempt)
	}
	return answer
}

// is fails unless the code is that of want, where nil means success.
func (c *client) is(code int16, want error) {
	c.Helper()
	if got := kerr.ErrorForCode(code); !errors.Is(got, want) {
		c.Fatalf("got %v, want %v", got, want)
	}
}

func (c *client) subscription() []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: []string{c.topic}}).AppendTo(nil)
}

// joinRequest has timeouts that no test reaches, so a rebalance that completes did not wait for one.
func (c *client) joinRequest() *kmsg.JoinGroupRequest {
	const long = int32(20 * time.Minute / time.Millisecond)
	return &kmsg.JoinGroupRequest{
		Group: c.group, MemberID: c.memberID, InstanceID: c.instanceID, SessionTimeoutMillis: long, RebalanceTimeoutMillis: long,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: c.subscription()}},
	}
}

func (c *client) joinWith(req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	c.Helper()
	resp := ask(c, req, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
	if resp.ErrorCode == 0 || resp.ErrorCode == kerr.MemberIDRequired.Code {
		c.memberID, c.generation = resp.MemberID, resp.Generation
	}
	return resp
}

func (c *client) join() *kmsg.JoinGroupResponse {
	c.Helper()
	if c.memberID == "" && c.instanceID == nil && c.version >= 4 {
		c.is(c.joinWith(c.joinRequest()).ErrorCode, kerr.MemberIDRequired)
	}
	resp := c.joinWith(c.joinRequest())
	c.is(resp.ErrorCode, nil)
	return resp
}

// beginJoin sends a join that has to wait for other members. The returned function awaits its answer.
func (c *client) beginJoin() func() {
	c.Helper()
	if c.memberID == "" {
		c.is(c.joinWith(c.joinRequest()).ErrorCode, kerr.MemberIDRequired)
	}
	req := c.joinRequest()
	if err := c.conn.send(req, c.version); err != nil {
		c.Fatal(err)
	}
	return func() {
		c.Helper()
		resp, err := c.conn.receive(req)
		if err != nil {
			c.Fatal(err)
		}
		c.is(resp.(*kmsg.JoinGroupResponse).ErrorCode, nil)
		c.generation = resp.(*kmsg.JoinGroupResponse).Generation
	}
}

// syncRequest proposes that each of the members is assigned its own id.
func (c *client) syncRequest(members ...*client) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{Group: c.group, MemberID: c.memberID, InstanceID: c.instanceID, Generation: c.generation}
	for _, m := range members {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.memberID, MemberAssignment: []byte(m.memberID)})
	}
	return req
}

func (c *client) sync(members ...*client) *kmsg.SyncGroupResponse {
	c.Helper()
	return ask(c, c.syncRequest(members...), func(r *kmsg.SyncGroupResponse) int16 { return r.ErrorCode })
}

// enter makes the client the only member of its group.
func (c *client) enter() *client {
	c.Helper()
	c.join()
	c.is(c.sync(c).ErrorCode, nil)
	return c
}

// admit adds a second member to the client's group.
func (c *client) admit() *client {
	c.Helper()
	other := c.peer()
	joined := other.beginJoin()
	c.awaitState("PreparingRebalance", 2)
	c.join()
	joined()
	c.is(c.sync(c, other).ErrorCode, nil)
	c.is(other.sync().ErrorCode, nil)
	return other
}

func (c *client) heartbeat() int16 {
	c.Helper()
	req := &kmsg.HeartbeatRequest{Group: c.group, MemberID: c.memberID, InstanceID: c.instanceID, Generation: c.generation}
	return ask(c, req, func(r *kmsg.HeartbeatResponse) int16 { return r.ErrorCode }).ErrorCode
}

func (c *client) leave() int16 {
	c.Helper()
	req := &kmsg.LeaveGroupRequest{
		Group: c.group, MemberID: c.memberID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: c.memberID, InstanceID: c.instanceID}},
	}
	resp := ask(c, req, func(r *kmsg.LeaveGroupResponse) int16 { return r.ErrorCode })
	if len(resp.Members) > 0 {
		return resp.Members[0].ErrorCode
	}
	return resp.ErrorCode
}

func (c *client) describe() kmsg.DescribeGroupsResponseGroup {
	c.Helper()
	req := &kmsg.DescribeGroupsRequest{Groups: []string{c.group}}
	return ask(c, req, func(r *kmsg.DescribeGroupsResponse) int16 { return r.Groups[0].ErrorCode }).Groups[0]
}

func (c *client) awaitState(state string, members int) {
	c.Helper()
	testcluster.Eventually(c, "the state "+state, func() error {
		if d := c.describe(); d.State != state || len(d.Members) != members {
			return fmt.Errorf("the group is %s with %d members", d.State, len(d.Members))
		}
		return nil
	})
}

// listed returns the group's entry in its coordinator's list, if it has one.
func (c *client) listed(states ...string) *kmsg.ListGroupsResponseGroup {
	c.Helper()
	resp := ask(c, &kmsg.ListGroupsRequest{StatesFilter: states}, func(r *kmsg.ListGroupsResponse) int16 { return r.ErrorCode })
	for _, g := range resp.Groups {
		if g.Group == c.group {
			return &g
		}
	}
	return nil
}

func (c *client) delete() int16 {
	c.Helper()
	req := &kmsg.DeleteGroupsRequest{Groups: []string{c.group}}
	return ask(c, req, func(r *kmsg.DeleteGroupsResponse) int16 { return r.Groups[0].ErrorCode }).Groups[0].ErrorCode
}
