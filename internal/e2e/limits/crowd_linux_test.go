package limits

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"highwater/internal/admin"
	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/notify"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
	"highwater/internal/units"
)

const (
	kib = int(units.KiB)
	mib = int(units.MiB)
)

// crowd is the clients that misbehave, until it is dismissed.
type crowd struct {
	t       *testing.T
	node    *testcluster.Node
	tls     *tls.Config // or nil
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newCrowd(t *testing.T, n *testcluster.Node, config *tls.Config) *crowd {
	c := &crowd{t: t, node: n, tls: config}
	c.ctx, c.cancel = context.WithCancel(t.Context())
	t.Cleanup(c.dismiss)
	return c
}

func (c *crowd) dismiss() {
	c.cancel()
	c.running.Wait()
}

// dial returns a connection that lasts no longer than the crowd.
func (c *crowd) dial(address string, config *tls.Config) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(c.ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(c.ctx, func() { socket.Close() })
	if config == nil {
		return socket, nil
	}
	return tls.Client(socket, config), nil
}

// idle opens connections to the client port that each make one request, and then nothing.
func (c *crowd) idle(count int) []net.Conn {
	conns := make([]net.Conn, count)
	var opening errgroup.Group
	opening.SetLimit(100)
	for i := range conns {
		opening.Go(func() (err error) {
			if conns[i], err = c.dial(c.node.Addr, c.tls); err == nil {
				_, err = roundTrip(conns[i], apiVersions)
			}
			return err
		})
	}
	testcluster.Must(c.t, opening.Wait())
	return conns
}

// mute opens connections that never send a byte.
func (c *crowd) mute(address string, count int) {
	for range count {
		_, err := c.dial(address, nil)
		testcluster.Must(c.t, err)
	}
}

// errDropped is no failure, since on a busy machine any of the crowd may count as stalled.
var errDropped = errors.New("the node has hung up")

// repeat has so many clients do one thing over and over, each time on a new connection. It returns
// a count of the times that it was done to its end.
func (c *crowd) repeat(clients int, misbehave func(net.Conn) error) *atomic.Int64 {
	var done atomic.Int64
	for range clients {
		c.running.Go(func() {
			for more := true; more; more = notify.Sleep(c.ctx, 500*time.Millisecond) {
				conn, err := c.dial(c.node.Addr, c.tls)
				if err == nil {
					err = misbehave(conn)
					conn.Close()
				}
				switch {
				case c.ctx.Err() != nil, errors.Is(err, errDropped):
				case err != nil:
					c.t.Error(err)
					return
				default:
					done.Add(1)
				}
			}
		})
	}
	return &done
}

var (
	apiVersions = encode(kmsg.NewPtrApiVersionsRequest())
	zeros       = make([]byte, 100*mib) // never written, and so free
)

func encode(req kmsg.Request) []byte { return new(kmsg.RequestFormatter).AppendRequest(nil, req, 1) }

// roundTrip returns the body of the reply, for a version that has no tags.
func roundTrip(conn net.Conn, request []byte) ([]byte, error) {
	_ = conn.SetDeadline(time.Now().Add(testcluster.Patience)) // on a closed socket the write fails too
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(head[:])-4)
	_, err := io.ReadFull(conn, body)
	return body, err
}

// begin sends the start of a request of that size.
func begin(conn net.Conn, key int16, size, sent int) error {
	prefix := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, uint32(size)), uint16(key))
	_, err := (&net.Buffers{prefix, zeros[:sent]}).WriteTo(conn)
	return err
}

// announce begins a request, and waits until the node hangs up.
func announce(key int16, size, sent int) func(net.Conn) error {
	return func(conn net.Conn) error {
		if begin(conn, key, size, sent) != nil {
			return nil
		}
		if n, _ := conn.Read(make([]byte, 1)); n > 0 {
			return fmt.Errorf("%d of the %d bytes of a request got a reply", sent, size)
		}
		return nil
	}
}

// sendWhole sends a Produce request of zeros, which names no topic and wants no reply.
func sendWhole(size int) func(net.Conn) error {
	return func(conn net.Conn) error {
		err := begin(conn, kmsg.Produce.Int16(), size, size-2)
		if err == nil {
			_, err = roundTrip(conn, apiVersions)
		}
		if err != nil {
			return errDropped
		}
		return nil
	}
}

// trickle sends the rest of a request at ten bytes a second, until the node hangs up.
func (c *crowd) trickle(size, sent int) func(net.Conn) error {
	return func(conn net.Conn) error {
		for err := begin(conn, kmsg.Produce.Int16(), size, sent); err == nil && notify.Sleep(c.ctx, 100*time.Millisecond); {
			_, err = conn.Write(zeros[:1])
		}
		return nil
	}
}

// neverRead asks for a topic's records until the node hangs up.
func neverRead(topic string) func(net.Conn) error {
	request := encode(&kmsg.FetchRequest{Version: 4, ReplicaID: -1, MaxBytes: int32(mib), Topics: []kmsg.FetchRequestTopic{
		{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: int32(mib)}}},
	}})
	return func(conn net.Conn) error {
		for {
			if _, err := conn.Write(request); err != nil {
				return nil
			}
		}
	}
}

// bombs holds Produce requests whose batch decompresses to just past the limit, by the name of its codec.
var bombs = sync.OnceValue(func() map[string][]byte {
	values := []string{strings.Repeat("x", int(settings.DefaultNode().MaxDecompressedBytes))}
	requests := map[string][]byte{}
	for name, spec := range map[string]batchtest.Spec{
		"gzip": {Codec: batch.Gzip}, "snappy": {Codec: batch.Snappy}, "framed snappy": {Codec: batch.Snappy, Xerial: true},
		"lz4": {Codec: batch.LZ4}, "zstd": {Codec: batch.Zstd},
	} {
		spec.Values = values
		requests[name] = encode(&kmsg.ProduceRequest{Version: 8, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
			{Topic: bombTopic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Build(spec)}}},
		}})
	}
	return requests
})

func sendBomb(request []byte) func(net.Conn) error {
	return func(conn net.Conn) error {
		body, err := roundTrip(conn, request)
		if err != nil {
			return errDropped
		}
		resp := kmsg.ProduceResponse{Version: 8}
		if err := resp.ReadFrom(body); err != nil {
			return err
		}
		got := resp.Topics[0].Partitions[0]
		if got.ErrorCode != kerr.MessageTooLarge.Code || !strings.Contains(*got.ErrorMessage, "message.max.decompressed.bytes") {
			return fmt.Errorf("a batch that decompresses past the limit got the code %d", got.ErrorCode)
		}
		return nil
	}
}

// misbehave starts all who do more than idle, and returns the counts that must come above 0.
func (c *crowd) misbehave() map[string]*atomic.Int64 {
	produce := kmsg.Produce.Int16()
	c.repeat(100, c.trickle(mib, 100))
	c.repeat(100, c.trickle(mib, 16*kib))
	c.repeat(200, announce(produce, 2*mib-kib, 9*kib))
	c.repeat(100, announce(produce, 100*mib, 9*kib))
	c.repeat(10, announce(produce, 2*mib-kib, mib))
	c.repeat(10, announce(kmsg.JoinGroup.Int16(), 8*mib, mib))
	c.repeat(20, announce(admin.Key, 17*mib, 9*kib))
	c.repeat(8, neverRead(goodTopic))
	counts := map[string]*atomic.Int64{
		"the end of a stalled 100 MiB frame": c.repeat(1, announce(produce, 100*mib, 99*mib)),
		"the end of a whole 100 MiB frame":   c.repeat(1, sendWhole(100*mib)),
		"the refusal of a 2 GiB frame":       c.repeat(10, announce(produce, 2048*mib-1, 0)),
	}
	for codec, request := range bombs() {
		counts["the refusal of a batch in "+codec] = c.repeat(1, sendBomb(request))
	}
	return counts
}
