package transport

import (
	"bytes"
	"fmt"
	"testing"

	"highwater/internal/diskspace"
	"highwater/internal/pin"
	"highwater/internal/types"
)

// A later protocol may add other bytes, but has to send these to a node that speaks the first.
func TestMessagesArePinned(t *testing.T) {
	var greeting bytes.Buffer
	must(t, writeHello(&greeting, Identity{
		Cluster: "c", Member: member(1), Address: "a", PeerAddress: "p", Rack: "r",
		Listed: []types.NodeID{1, 2}, Founders: []types.Member{member(2)}, Protocols: first,
	}, laneCalls))
	rt := route{testGroup, life{1, 2}, life{3, 4}}
	var facts []string
	for name, message := range map[string][]byte{
		"hello":       greeting.Bytes(),
		"append":      frame(kindAppend, encodedAppend(appendOf(3, 2, 1, 2))),
		"vote":        frame(kindVote, ballot{6, 7, 5, true}.encode(rt)),
		"verdict":     frame(kindReply, verdict{1, 2, true, 3, false}.encode()),
		"roll":        frame(kindRoll, rollCall{id: 1, beats: []beat{{rt, 5}}}.encode()),
		"roll answer": frame(kindReply, rollAnswer{diskspace.Low, true, []pulse{{instance: 1, term: 5}}}.encode()),
	} {
		facts = append(facts, fmt.Sprintf("protocol 1: %s %x", name, message))
	}
	pin.Check(t, "peer-transport", facts)
}
