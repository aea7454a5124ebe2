package transport

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"highwater/internal/tlsnet"
	"highwater/internal/types"
	"highwater/internal/wire"
)

// Each side opens a connection with the magic and a hello frame, the dialler first.
const (
	magic         = "HWPEER"
	maxHelloBytes = 16 << 10
)

// Identity is what a node says of itself in the handshake.
type Identity struct {
	// Cluster is empty until the node has founded or joined one.
	Cluster string
	types.Member
	Address     string // for clients
	PeerAddress string
	Rack        string
	// Listed holds the ids of the nodes that it was told of, its own among them, in order.
	Listed []types.NodeID
	// Founders are the first members of its cluster's metadata group.
	Founders []types.Member
	// Protocols is this release's, unless a test plays another.
	Protocols Protocols
}

// hello keeps its layout in every protocol, which it comes before. Fields may only follow.
type hello struct {
	lane lane
	Identity
}

func (h hello) encode() []byte {
	var w wire.Writer
	w.Uint(uint64(h.Protocols.Oldest))
	w.Uint(uint64(h.Protocols.Newest))
	w.Byte(byte(h.lane))
	w.Text(h.Cluster)
	encodeMember(&w, h.Member)
	w.Text(h.Address)
	w.Text(h.PeerAddress)
	w.Text(h.Rack)
	w.Count(len(h.Listed))
	for _, id := range h.Listed {
		w.Int(int64(id))
	}
	w.Count(len(h.Founders))
	for _, m := range h.Founders {
		encodeMember(&w, m)
	}
	return w.Encoded()
}

func decodeHello(body []byte) (hello, error) {
	r := wire.NewReader(body)
	var h hello
	h.Protocols = Protocols{types.Protocol(r.Uint()), types.Protocol(r.Uint())}
	h.lane, h.Cluster = lane(r.Byte()), r.Text()
	h.Member = decodeMember(r)
	h.Address, h.PeerAddress, h.Rack = r.Text(), r.Text(), r.Text()
	for range r.Count(1) {
		h.Listed = append(h.Listed, types.NodeID(r.Int32()))
	}
	for range r.Count(2) {
		h.Founders = append(h.Founders, decodeMember(r))
	}
	r.Rest() // a newer version may say more
	if h.lane > laneNone {
		r.Fail()
	}
	return h, r.Finish()
}

func encodeMember(w *wire.Writer, m types.Member) {
	w.Int(int64(m.Node))
	w.Uint(uint64(m.Incarnation))
}

func decodeMember(r *wire.Reader) types.Member {
	return types.Member{Node: types.NodeID(r.Int32()), Incarnation: types.Incarnation(r.Uint())}
}

func writeHello(w io.Writer, self Identity, l lane) error {
	h := hello{lane: l, Identity: self}
	_, err := w.Write(slices.Concat(append([][]byte{[]byte(magic)}, encodeFrame(kindHello, 0, h.encode())...)...))
	return err
}

var errNotAPeer = errors.New("the other side does not speak Highwater's peer protocol")

func readHello(r io.Reader) (hello, error) {
	var start [len(magic)]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return hello{}, err
	}
	if tlsnet.IsAlert(start[:]) {
		return hello{}, tlsnet.ErrUnwantedTLS
	}
	if string(start[:]) != magic {
		return hello{}, errNotAPeer
	}
	_, body, err := readFrame(r, kindHello, maxHelloBytes)
	if err != nil {
		return hello{}, err
	}
	return decodeHello(body)
}

var errNoCluster = errors.New("it is not part of a cluster yet")

// admit says whether two nodes may go on after the handshake.
func admit(self Identity, other hello) error {
	switch _, err := self.Protocols.negotiate(other.Protocols); {
	case err != nil:
		return err
	case self.Cluster == "" || other.Cluster == "":
		return errNoCluster
	case other.Cluster != self.Cluster:
		return fmt.Errorf("it belongs to cluster %q, and this node to %q", other.Cluster, self.Cluster)
	case other.Node == self.Node:
		return fmt.Errorf("it has this node's id, %d", self.Node)
	}
	return nil
}
