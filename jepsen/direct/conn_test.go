package direct

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"highwater/jepsen/host"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fakeNode takes any request and sends its reply, or nothing.
type fakeNode struct {
	host.Cluster
	down    bool
	reply   []byte
	dials   int
	serving sync.WaitGroup
}

func (*fakeNode) Info() host.Info { return host.Info{Nodes: make([]host.Node, 1), TimeScale: 1} }

func (n *fakeNode) Dial(context.Context, string, string) (net.Conn, error) {
	if n.dials++; n.down {
		return nil, errors.New("refused")
	}
	client, server := net.Pipe()
	n.serving.Go(func() { _, _ = io.Copy(io.Discard, server) })
	n.serving.Go(func() { _, _ = server.Write(n.reply) })
	return client, nil
}

func (n *fakeNode) askTwice(patience time.Duration) (first, second error) {
	conn := To(n, 1, patience)
	defer n.serving.Wait()
	defer conn.Close()
	_, first = conn.Request(context.Background(), &kmsg.HeartbeatRequest{})
	_, second = conn.Request(context.Background(), &kmsg.HeartbeatRequest{})
	return first, second
}

func TestOnlyAFailedDialCountsAsNotSent(t *testing.T) {
	if err, _ := (&fakeNode{down: true}).askTwice(time.Minute); !errors.Is(err, ErrNotSent) {
		t.Errorf("a refused connection gave %v", err)
	}
	silent := &fakeNode{}
	if err, _ := silent.askTwice(10 * time.Millisecond); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrNotSent) {
		t.Errorf("silence gave %v", err)
	}
	if silent.dials != 2 {
		t.Errorf("two requests that timed out took %d connections", silent.dials)
	}
}

var replyToFirst = []byte{0, 0, 0, 6, 0, 0, 0, 1, 0, 0}

func TestAReplyAnswersOnlyItsOwnRequest(t *testing.T) {
	first, second := (&fakeNode{reply: append(replyToFirst, replyToFirst...)}).askTwice(time.Minute)
	if first != nil || second == nil {
		t.Errorf("got %v and %v", first, second)
	}
}

func FuzzReply(f *testing.F) {
	f.Add(replyToFirst)
	f.Fuzz(func(t *testing.T, reply []byte) {
		if err, _ := (&fakeNode{reply: reply}).askTwice(time.Millisecond); errors.Is(err, ErrNotSent) {
			t.Error("a request that was sent counts as not sent")
		}
	})
}
