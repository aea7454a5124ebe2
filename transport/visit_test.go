package transport

import (
	"context"
	"errors"
	"fmt"
	"testing"
)

func TestAVisitNeedsNoClusterAndDisturbsNoPeer(t *testing.T) {
	host, peer, visitor := newMesh(t, 1, "c"), newMesh(t, 2, "c"), newMesh(t, 2, "")
	address := host.Self().PeerAddress
	if _, _, err := visitor.Visit(testContext(t), address, nil); !errors.Is(err, errNoAnswer) {
		t.Fatalf("before there is a reception: %v", err)
	}
	connect(t, peer, host)
	changed := peer.Changed()
	host.Receive(func(_ context.Context, visitor Identity, question []byte) ([]byte, error) {
		return fmt.Appendf(nil, "node %d asks %s", visitor.Node, question), nil
	})
	who, answer, err := visitor.Visit(testContext(t), address, []byte("why"))
	if err != nil || who.Cluster != "c" || string(answer) != "node 2 asks why" {
		t.Fatalf("got %q from %+v, %v", answer, who, err)
	}
	if _, _, err := visitor.Visit(testContext(t), address, make([]byte, maxVisitBytes+1)); !errors.Is(err, errNoAnswer) {
		t.Errorf("a question above the limit: %v", err)
	}
	select {
	case <-changed:
		t.Error("the peer with the visitor's id has lost its connection")
	default:
	}
}

func TestAPeerIsFoundAtAnyOfItsAddresses(t *testing.T) {
	a, b, stranger := newMesh(t, 1, "c"), newMesh(t, 2, "c"), newMesh(t, 2, "")
	a.AddPeer(2, stranger.Self().PeerAddress)
	a.AddPeer(2, stranger.Self().PeerAddress, b.Self().PeerAddress)
	must(t, a.Await(testContext(t), func() bool { _, up := a.Up(2); return up }))
	if who, _ := a.Up(2); who.PeerAddress != b.Self().PeerAddress {
		t.Errorf("node 2 is %+v", who)
	}
	if _, called := b.Caller(); called {
		t.Error("a node with a cluster has a caller")
	}
}

func TestARemovedPeerIsForgotten(t *testing.T) {
	a, b := newMesh(t, 1, "c"), newMesh(t, 2, "c")
	connect(t, a, b)
	p, err := a.peer(2)
	must(t, err)
	a.RemovePeer(2)
	if _, up := a.Up(2); up || len(a.Peers()) > 0 {
		t.Errorf("it is up: %t, and the peers are %v", up, a.Peers())
	}
	// A leader may still hold on to it.
	if _, err := p.beat(testContext(t), beat{}, false); errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a heartbeat for it hangs: %v", err)
	}
}
