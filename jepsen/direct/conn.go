package direct

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/types"
	"highwater/jepsen/host"
)

// ErrNotSent means that the node cannot have received the request.
var ErrNotSent = errors.New("not sent")

const maxReply = 64 << 20

// Conn is a connection to one node, made when it is needed. It is for one goroutine at a time.
type Conn struct {
	hosts       host.Cluster
	address     string
	patience    time.Duration
	conn        net.Conn
	correlation int32
}

// To returns a connection on which a request may take as long as patience, scaled for the hosts.
func To(hosts host.Cluster, id types.NodeID, patience time.Duration) *Conn {
	info := hosts.Info()
	return &Conn{hosts: hosts, address: info.Nodes[id-1].Address, patience: info.Scale(patience)}
}

// Close closes the connection. The next request makes a new one.
func (c *Conn) Close() {
	if c.conn != nil {
		_ = c.conn.Close() // nothing is awaited on it
		c.conn = nil
	}
}

// Request implements kmsg.Requestor. The request's version must be set.
func (c *Conn) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	if c.conn == nil {
		conn, err := Dialer(c.hosts.Dial).connect(ctx, c.hosts.Info(), c.address)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
		}
		c.conn = conn
	}
	conn := c.conn
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	response, err := c.exchange(request)
	if !keep() || err != nil {
		c.Close()
	}
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return response, err
}

func (c *Conn) exchange(request kmsg.Request) (kmsg.Response, error) {
	c.correlation++
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID("jepsen")).AppendRequest(nil, request, c.correlation)
	if _, err := c.conn.Write(frame); err != nil {
		return nil, err
	}
	var header struct{ Size, Correlation int32 }
	if err := binary.Read(c.conn, binary.BigEndian, &header); err != nil {
		return nil, err
	}
	if header.Size < 4 || header.Size > maxReply || header.Correlation != c.correlation {
		return nil, fmt.Errorf("request %d got a reply of %d bytes to request %d", c.correlation, header.Size, header.Correlation)
	}
	body := make([]byte, header.Size-4)
	if _, err := io.ReadFull(c.conn, body); err != nil {
		return nil, err
	}
	if request.IsFlexible() {
		r := kbin.Reader{Src: body}
		kmsg.SkipTags(&r)
		body = r.Src
	}
	response := request.ResponseKind()
	return response, response.ReadFrom(body)
}

func (c *Conn) admin(ctx context.Context, request *admin.Request) (*admin.Response, error) {
	answer, err := c.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	response := answer.(*admin.Response)
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, fmt.Errorf("%s: %w", response.ErrorMessage, err)
	}
	return response, nil
}

// Call makes one of Highwater's own calls.
func Call[Args, Result any](ctx context.Context, c *Conn, call admin.Call[Args, Result], args Args) (result Result, err error) {
	response, err := c.admin(ctx, call.Request(args))
	if err != nil {
		return result, err
	}
	return call.Result(response)
}

// StatusPatience suits Topic, for which a node waits up to a second on its peers.
const StatusPatience = 2500 * time.Millisecond

// Topic returns what the topic's replicas tell this node. It names nodes by their hosts.
func (c *Conn) Topic(ctx context.Context, name string) (*admin.TopicStatus, error) {
	response, err := c.admin(ctx, &admin.Request{Method: admin.DescribeTopic, Topic: name})
	if err != nil {
		return nil, err
	}
	for i := range response.Topic.Partitions {
		p := &response.Topic.Partitions[i]
		p.Leader = host.Of(p.Leader)
		for j, id := range p.ISR {
			p.ISR[j] = host.Of(id)
		}
		for j, r := range p.Replicas {
			p.Replicas[j].ID = host.Of(r.ID)
		}
	}
	return response.Topic, nil
}

// Cluster returns the cluster as this node sees it. It names nodes by their hosts.
func (c *Conn) Cluster(ctx context.Context) (*admin.ClusterStatus, error) {
	response, err := c.admin(ctx, &admin.Request{Method: admin.DescribeCluster})
	if err != nil {
		return nil, err
	}
	for i, n := range response.Cluster.Nodes {
		response.Cluster.Nodes[i].ID = host.Of(n.ID)
	}
	return response.Cluster, nil
}
