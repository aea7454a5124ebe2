package transport

import (
	"fmt"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
	"highwater/internal/wire"
)

// route opens every Raft message. The connection says which nodes are talking; the route says
// which of their replicas, so that a message for a lost one reaches nobody.
type route struct {
	group    types.RaftGroup
	from, to life
}

// life tells a member from all others that its node has been, or will be, in the same group.
type life struct {
	incarnation types.Incarnation
	generation  types.Generation
}

func lifeOf(m types.Member) life { return life{m.Incarnation, m.Generation} }

func (rt route) encode(w *wire.Writer) {
	w.Uint(uint64(rt.group))
	for _, l := range [...]life{rt.from, rt.to} {
		w.Uint(uint64(l.incarnation))
		w.Int(int64(int32(l.generation)))
	}
}

func decodeRoute(r *wire.Reader) route {
	return route{types.RaftGroup(r.Uint()), decodeLife(r), decodeLife(r)}
}

func decodeLife(r *wire.Reader) life {
	return life{types.Incarnation(r.Uint()), types.Generation(r.Int32())}
}

func (rt route) sender(node types.NodeID) types.Member {
	return types.Member{Node: node, Incarnation: rt.from.incarnation, Generation: rt.from.generation}
}

// rpcHeader names the sender to Raft. A server's address is its id: the Mesh knows where nodes are.
func rpcHeader(sender types.Member) raft.RPCHeader {
	id := []byte(sender.String())
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: id, Addr: id}
}

// encodeAppend returns the parts of an append: all fields first, then each entry's payload as it is.
func encodeAppend(rt route, req *raft.AppendEntriesRequest, payloads [][]byte) [][]byte {
	var w wire.Writer
	rt.encode(&w)
	w.Uint(req.Term)
	w.Uint(req.PrevLogEntry)
	w.Uint(req.PrevLogTerm)
	w.Uint(req.LeaderCommitIndex)
	w.Count(len(req.Entries))
	for i, entry := range req.Entries {
		w.Uint(entry.Term)
		w.Byte(byte(entry.Type))
		w.Bytes(entry.Extensions)
		w.Count(len(payloads[i]))
	}
	return append([][]byte{w.Encoded()}, payloads...)
}

// MaxAppendEntries is the most entries that one append may carry.
const MaxAppendEntries = 128

// decodeAppend refuses whatever would make Raft panic or break the order of a log.
func decodeAppend(r *wire.Reader) *raft.AppendEntriesRequest {
	req := &raft.AppendEntriesRequest{Term: r.Uint(), PrevLogEntry: r.Uint(), PrevLogTerm: r.Uint(), LeaderCommitIndex: r.Uint()}
	count := r.Count(4)
	if count > MaxAppendEntries || req.PrevLogEntry > 1<<62 {
		r.Fail()
		return req
	}
	entries := make([]raft.Log, count)
	sizes := make([]int, count)
	term := req.PrevLogTerm
	for i := range entries {
		entries[i] = raft.Log{Index: req.PrevLogEntry + 1 + uint64(i), Term: r.Uint(), Type: raft.LogType(r.Byte()), Extensions: r.Bytes()}
		sizes[i] = r.Count(1)
		if entries[i].Term < term || entries[i].Term > req.Term {
			r.Fail()
		}
		term = entries[i].Term
	}
	for i := range entries {
		entries[i].Data = r.Take(sizes[i])
		if !acceptable(&entries[i]) {
			r.Fail()
		}
		req.Entries = append(req.Entries, &entries[i])
	}
	req.LeaderCommitIndex = provenCommit(req)
	return req
}

// lastProven returns the index up to which a follower that accepts the append has the leader's log.
func lastProven(req *raft.AppendEntriesRequest) uint64 {
	return req.PrevLogEntry + uint64(len(req.Entries))
}

// provenCommit is the commit index that a follower may take from an append. Raft itself would cap
// it at the follower's last index, and so commit a tail left over from a deposed leader.
func provenCommit(req *raft.AppendEntriesRequest) uint64 {
	return min(req.LeaderCommitIndex, lastProven(req))
}

func acceptable(entry *raft.Log) bool {
	switch entry.Type {
	case raft.LogCommand, raft.LogNoop, raft.LogBarrier:
		return true
	case raft.LogConfiguration:
		_, err := DecodeConfiguration(entry.Data)
		return err == nil
	default:
		return false
	}
}

// DecodeConfiguration is Raft's function of that name, with an error in place of its panic.
func DecodeConfiguration(encoded []byte) (c raft.Configuration, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("unreadable Raft configuration: %v", cause)
		}
	}()
	return raft.DecodeConfiguration(encoded), nil
}

// ballot is the body of a vote, a pre-vote, an order to reach a floor, or one to stand for election
// (its term only).
type ballot struct {
	term, lastIndex, lastTerm uint64
	transfer                  bool
}

func (b ballot) encode(rt route) []byte {
	var w wire.Writer
	rt.encode(&w)
	w.Uint(b.term)
	w.Uint(b.lastIndex)
	w.Uint(b.lastTerm)
	w.Bool(b.transfer)
	return w.Encoded()
}

func decodeBallot(r *wire.Reader) ballot { return ballot{r.Uint(), r.Uint(), r.Uint(), r.Bool()} }

// verdict answers any Raft message but a beat.
type verdict struct {
	instance  uint64 // as in a pulse
	term      uint64
	accepted  bool
	lastIndex uint64 // for an append
	noBackoff bool   // likewise
}

func (v verdict) encode() []byte {
	var w wire.Writer
	w.Uint(v.instance)
	w.Uint(v.term)
	w.Bool(v.accepted)
	w.Uint(v.lastIndex)
	w.Bool(v.noBackoff)
	return w.Encoded()
}

func decodeVerdict(body []byte) (verdict, error) {
	r := wire.NewReader(body)
	v := verdict{r.Uint(), r.Uint(), r.Bool(), r.Uint(), r.Bool()}
	if err := r.Finish(); err != nil {
		return verdict{}, err
	}
	if v.instance == 0 {
		return verdict{}, errNoReplica
	}
	return v, nil
}
