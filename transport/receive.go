package transport

import (
	"context"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
	"highwater/internal/wire"
)

// serveRaft hands a message to its Raft instance, and returns the verdict.
func (m *Mesh) serveRaft(ctx context.Context, from types.NodeID, kind frameKind, body []byte) ([]byte, error) {
	rt, term, request, err := decodeRaft(from, kind, body)
	if err != nil {
		return nil, err
	}
	m.extend(m.rollFrom(from))
	e := m.endpoint(rt)
	if e == nil {
		return verdict{}.encode(), nil
	}
	switch req := request.(type) {
	case summons:
		e.noteLeader(rt.sender(from), term, nil)
		return e.obey(ctx, rt.sender(from), req).encode(), nil
	case *raft.RequestPreVoteRequest:
		return e.answerPoll(ctx, rt.sender(from), req).encode(), nil
	case *raft.TimeoutNowRequest:
		// Raft obeys an order to stand for election from whichever leader, however long deposed.
		if term < e.host.Term() || e.host.Reluctant() {
			return verdict{instance: e.instance}.encode(), nil
		}
		return e.stand(ctx).encode(), nil
	case *raft.AppendEntriesRequest:
		e.noteLeader(rt.sender(from), term, nil)
		skipArchived(req, e.host.Floor())
		v := e.deliver(ctx, req)
		// Raft skips entries that it has, and this replica may have appended those as the leader.
		if v.accepted && e.host.Durable(types.Index(lastProven(req))) != nil {
			v = verdict{}
		}
		return v.encode(), nil
	}
	return e.deliver(ctx, request).encode(), nil
}

func decodeRaft(from types.NodeID, kind frameKind, body []byte) (rt route, term types.Term, request any, err error) {
	r := wire.NewReader(body)
	rt = decodeRoute(r)
	header := rpcHeader(rt.sender(from))
	if kind == kindAppend {
		req := decodeAppend(r)
		req.RPCHeader = header
		return rt, types.Term(req.Term), req, r.Finish()
	}
	b := decodeBallot(r)
	switch kind {
	case kindVote:
		request = &raft.RequestVoteRequest{
			RPCHeader: header, Term: b.term, LastLogIndex: b.lastIndex, LastLogTerm: b.lastTerm, LeadershipTransfer: b.transfer,
		}
	case kindPreVote:
		request = &raft.RequestPreVoteRequest{RPCHeader: header, Term: b.term, LastLogIndex: b.lastIndex, LastLogTerm: b.lastTerm}
	case kindReach:
		request = summons{types.Term(b.term), types.Position{Index: types.Index(b.lastIndex), Term: types.Term(b.lastTerm)}}
	default:
		request = &raft.TimeoutNowRequest{RPCHeader: header}
	}
	return rt, types.Term(b.term), request, r.Finish()
}

// deliver returns the instance's verdict, or the zero one if it stopped before or while giving it.
func (e *Endpoint) deliver(ctx context.Context, request any) verdict {
	response := make(chan raft.RPCResponse, 1)
	inbox := e.inbox
	for {
		select {
		case inbox <- raft.RPC{Command: request, RespChan: response}:
			inbox = nil
		case r := <-response:
			// A store that failed has cut the endpoint, and let Raft believe that it succeeded.
			if r.Error != nil || e.ctx.Err() != nil {
				return verdict{}
			}
			return e.verdictOf(r.Response)
		case <-e.ctx.Done():
			return verdict{}
		case <-ctx.Done():
			return verdict{}
		}
	}
}

func (e *Endpoint) verdictOf(response any) verdict {
	v := verdict{instance: e.instance}
	switch r := response.(type) {
	case *raft.AppendEntriesResponse:
		v.term, v.accepted, v.lastIndex, v.noBackoff = r.Term, r.Success, r.LastLog, r.NoRetryBackoff
	case *raft.RequestVoteResponse:
		v.term, v.accepted = r.Term, r.Granted
	case *raft.RequestPreVoteResponse:
		v.term, v.accepted = r.Term, r.Granted
	case *raft.TimeoutNowResponse:
		v.accepted = true
	}
	return v
}
