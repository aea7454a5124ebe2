package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
	"highwater/internal/wire"
)

func echo(_ context.Context, from types.NodeID, body []byte) ([]byte, error) {
	if len(body) == 0 {
		return nil, errors.New("nothing to echo")
	}
	return append(body, byte(from)), nil
}

func TestCalls(t *testing.T) {
	ctx := testContext(t)
	a, b := newMesh(t, 1, "c"), newMesh(t, 2, "c")
	a.Handle("echo", echo)
	b.Handle("echo", echo)
	if _, err := a.Call(ctx, 2, "echo", []byte("x")); !errors.Is(err, ErrUnreachable) {
		t.Fatalf("a call to an unknown node gave %v", err)
	}
	connect(t, a, b)
	for _, node := range []types.NodeID{1, 2} {
		if got, err := a.Call(ctx, node, "echo", []byte("x")); err != nil || string(got) != "x\x01" {
			t.Errorf("node %d answered %q, %v", node, got, err)
		}
	}
	for want, body := range map[string][]byte{
		"nothing to echo":   nil,
		"call echo of":      make([]byte, maxCallBytes+1),
		"node 2: answer of": make([]byte, maxCallBytes),
	} {
		if _, err := a.Call(ctx, 2, "echo", body); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}

	b.Handle("die", func(ctx context.Context, _ types.NodeID, _ []byte) ([]byte, error) {
		b.cancel()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	if _, err := a.Call(ctx, 2, "die", nil); err == nil || errors.Is(err, ErrUnreachable) {
		t.Fatalf("a call that ran gave %v", err)
	}
	must(t, a.Await(ctx, func() bool { _, up := a.Up(2); return !up }))
}

func TestWhoIsAdmitted(t *testing.T) {
	self := Identity{Cluster: "c", Member: member(1), Protocols: first}
	for want, other := range map[string]Identity{
		"":                    {Cluster: "c", Member: member(2), Protocols: Protocols{1, 9}},
		`cluster "d"`:         {Cluster: "d", Member: member(2), Protocols: first},
		"not part of":         {Member: member(2), Protocols: first},
		"this node's id":      self,
		"peer protocol 2 to ": {Cluster: "c", Member: member(2), Protocols: Protocols{2, 3}},
	} {
		if err := admit(self, hello{laneBulk, other}); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestANodeSaysWhoItIsToAnyCluster(t *testing.T) {
	a, b := newMesh(t, 1, ""), newMesh(t, 2, "other")
	if got, err := a.Identify(testContext(t), b.Self().PeerAddress); err != nil || got.Cluster != "other" || got.Member != member(2) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func greeting(cluster string, l lane) []byte {
	var b bytes.Buffer
	_ = writeHello(&b, Identity{Cluster: cluster, Member: member(9), Protocols: Protocols{OldestProtocol, NewestProtocol}}, l) // a buffer cannot fail
	return b.Bytes()
}

func frame(kind frameKind, body ...[]byte) []byte {
	return bytes.Join(encodeFrame(kind, 1, body...), nil)
}

func TestGarbageCostsOnlyItsConnection(t *testing.T) {
	a, b := newMesh(t, 1, "c"), newMesh(t, 2, "c")
	b.Handle("echo", echo)
	connect(t, a, b)
	flipped := frame(kindBeats, []byte{0})
	flipped[len(flipped)-1] ^= 1
	for name, input := range map[string][]byte{
		"HTTP":                []byte("GET / HTTP/1.1\r\n\r\n"),
		"a huge hello":        append([]byte(magic), bytes.Repeat([]byte{0xff}, frameHeaderSize)...),
		"another cluster":     append(greeting("d", laneControl), frame(kindBeats, []byte{0})...),
		"a huge frame":        append(greeting("c", laneBulk), bytes.Repeat([]byte{0x7f}, frameHeaderSize)...),
		"a flipped bit":       append(greeting("c", laneControl), flipped...),
		"an unknown kind":     append(greeting("c", laneControl), frame(99)...),
		"a malformed message": append(greeting("c", laneBulk), frame(kindAppend, []byte{1, 2, 3})...),
	} {
		c, err := net.Dial("tcp", b.Self().PeerAddress)
		must(t, err)
		must(t, c.SetDeadline(time.Now().Add(patience/2)))
		_, err = c.Write(input)
		must(t, err)
		if _, err := io.ReadAll(c); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("after %s, the connection stayed open", name)
		}
		c.Close()
	}
	_, err := a.Call(testContext(t), 2, "echo", []byte("x"))
	must(t, err)
}

func TestAnAppendThatWouldHarmRaftIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*raft.AppendEntriesRequest){
		"an unknown type":     func(r *raft.AppendEntriesRequest) { r.Entries[0].Type = 99 },
		"a bad configuration": func(r *raft.AppendEntriesRequest) { r.Entries[1].Type = raft.LogConfiguration },
		"a falling term":      func(r *raft.AppendEntriesRequest) { r.Entries[1].Term = 4 },
		"a future term":       func(r *raft.AppendEntriesRequest) { r.Entries[1].Term = 6 },
	} {
		req := appendOf(1, 1, 3, 3)
		spoil(req)
		if _, _, _, err := decodeRaft(1, kindAppend, encodedAppend(req)); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func encodedAppend(req *raft.AppendEntriesRequest) []byte {
	var payloads [][]byte
	for _, e := range req.Entries {
		payloads = append(payloads, e.Data)
	}
	return bytes.Join(encodeAppend(route{testGroup, life{1, 0}, life{2, 3}}, req, payloads), nil)
}

func FuzzHandshakeAndFrames(f *testing.F) {
	f.Add(append(greeting("c", laneBulk), frame(kindReply, []byte("body"))...))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bytes.NewReader(input)
		if h, err := readHello(r); err != nil {
			return
		} else if h.lane > laneNone {
			t.Fatalf("lane %d was accepted", h.lane)
		}
		start := len(input) - r.Len()
		if id, body, err := readFrame(r, kindReply, 1<<10); err == nil {
			if again := bytes.Join(encodeFrame(kindReply, id, body), nil); !bytes.HasPrefix(input[start:], again) {
				t.Fatalf("the frame encodes as %x", again)
			}
		}
	})
}

// FuzzHelloAndCall puts the magic and the checksums around a hello itself.
func FuzzHelloAndCall(f *testing.F) {
	f.Add(hello{laneBulk, Identity{
		Cluster: "c", Member: member(1), Address: "a", PeerAddress: "p", Rack: "r",
		Listed: []types.NodeID{1, 2}, Founders: []types.Member{member(2)}, Protocols: first,
	}}.encode(), uint(100))
	f.Add(append(encodeCall("echo", time.Second), "body"...), uint(0))
	f.Add(encodeCall("echo", -1), uint(0))
	f.Fuzz(func(t *testing.T, b []byte, bit uint) {
		if method, timeout, body, err := decodeCall(b); err == nil {
			m, d, rest, err := decodeCall(append(encodeCall(method, timeout), body...))
			if err != nil || m != method || d != timeout || !bytes.Equal(rest, body) || timeout < 0 || timeout > maxCallTime {
				t.Fatalf("%q for %v with %x came back as %q for %v with %x, %v", method, timeout, body, m, d, rest, err)
			}
		}

		h, err := readHello(bytes.NewReader(append([]byte(magic), frame(kindHello, b)...)))
		if _, bodyErr := decodeHello(b); (err == nil) != (bodyErr == nil && len(b) <= maxHelloBytes) {
			t.Fatalf("%d bytes gave %v in a frame, and %v alone", len(b), err, bodyErr)
		}
		if err != nil {
			return
		}
		var sent bytes.Buffer
		must(t, writeHello(&sent, h.Identity, h.lane))
		if again, err := readHello(bytes.NewReader(sent.Bytes())); err != nil || !reflect.DeepEqual(again, h) {
			t.Fatalf("%+v came back as %+v, %v", h, again, err)
		}
		sent.Bytes()[bit/8%uint(sent.Len())] ^= 1 << (bit % 8)
		if _, err := readHello(&sent); err == nil {
			t.Fatal("a flipped bit went unnoticed")
		}
	})
}

// FuzzMessages starts behind the checksums, which a fuzzer would rarely get past.
func FuzzMessages(f *testing.F) {
	m := newMesh(f, 2, "c")
	m.Handle("echo", echo)
	f.Add(byte(kindAppend), encodedAppend(appendOf(3, 9, 1, 20)))
	f.Add(byte(kindVote), ballot{6, 7, 5, true}.encode(route{}))
	f.Add(byte(kindBeats), []byte("\x01\x01\x02\x02\x03\x00\x04"))
	f.Add(byte(kindRoll), rollCall{id: 1, beats: []beat{{route{1, life{2, 1}, life{3, 0}}, 4}}}.encode())
	f.Add(byte(kindCall), []byte("\x04echo\x01body"))
	f.Add(byte(kindHello), hello{laneBulk, Identity{Cluster: "c", Listed: []types.NodeID{1}}}.encode())
	f.Add(byte(kindReply), verdict{1, 2, true, 3, false}.encode())
	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		_, _ = m.serveRequest(t.Context(), inboundKey{node: 1}, frameKind(kind), bytes.Clone(body))
		_, _ = decodeHello(body)
		_, _ = decodeVerdict(body)
		_, _ = decodeRollAnswer(body, 2)
		if _, _, request, err := decodeRaft(1, kindAppend, body); err == nil {
			req := request.(*raft.AppendEntriesRequest)
			if req.LeaderCommitIndex > req.PrevLogEntry+uint64(len(req.Entries)) || len(req.Entries) > MaxAppendEntries {
				t.Fatalf("accepted %+v", req)
			}
		}
	})
}

func TestSilentStrangersKeepNoPeerOut(t *testing.T) {
	a, b := newMesh(t, 1, "c"), newMesh(t, 2, "c", func(c *Config) { c.SessionTimeout = 10 * patience })
	for range maxInboundConnections {
		stranger, err := net.Dial("tcp", b.Self().PeerAddress)
		must(t, err)
		t.Cleanup(func() { stranger.Close() })
	}
	connect(t, a, b)
}
