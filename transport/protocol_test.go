package transport

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/types"
)

var first = Protocols{1, 1}

// newRelease is newMesh for a node of another release.
func newRelease(t *testing.T, id types.NodeID, speaks Protocols) *Mesh {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	m := NewMesh(Config{
		Self:     Identity{Cluster: "c", Member: member(id), PeerAddress: l.Addr().String(), Protocols: speaks},
		Listener: l, ElectionTimeout: patience, SessionTimeout: patience, Logger: hclog.NewNullLogger(),
	})
	t.Cleanup(m.Close)
	return m
}

func TestEachPairOfNodesSpeaksTheNewestProtocolThatBothKnow(t *testing.T) {
	old, next, latest := newRelease(t, 1, first), newRelease(t, 2, Protocols{1, 2}), newRelease(t, 3, Protocols{2, 3})
	for _, c := range []struct {
		from, to *Mesh
		want     types.Protocol
	}{{old, next, 1}, {next, old, 1}, {next, latest, 2}, {latest, next, 2}} {
		connect(t, c.from, c.to)
		if got, up := c.from.Protocol(c.to.Self().Node); got != c.want || !up {
			t.Errorf("node %d speaks %d with node %d, want %d", c.from.Self().Node, got, c.to.Self().Node, c.want)
		}
	}
	if got, up := old.Protocol(3); up {
		t.Errorf("it speaks %d with a node that it does not reach", got)
	}

	old.Handle("echo", echo)
	if _, err := next.Call(testContext(t), 1, "of.release.2", nil); err == nil || !strings.Contains(err.Error(), "older release") {
		t.Errorf("an unknown call gave %v", err)
	}
	_, err := next.Call(testContext(t), 1, "echo", []byte("x"))
	must(t, err)

	old.Receive(func(context.Context, Identity, []byte) ([]byte, error) {
		t.Error("a visitor without a common protocol was heard")
		return nil, nil
	})
	if _, _, err := latest.Visit(testContext(t), old.Self().PeerAddress, nil); err == nil || !strings.Contains(err.Error(), "protocol 1 to 1, and this node 2 to 3") {
		t.Errorf("a visit without a common protocol gave %v", err)
	}
}

func TestANewerHelloMaySayMore(t *testing.T) {
	said := hello{laneCalls, Identity{Cluster: "c", Member: member(2), Protocols: Protocols{1, 2}}}
	if got, err := decodeHello(append(said.encode(), "more"...)); err != nil || got.Protocols != said.Protocols || got.Member != said.Member {
		t.Fatalf("got %+v, %v", got, err)
	}
}
