package transport

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
)

// maxAppendBytes bounds the entries of one append, unless the first alone is larger.
const maxAppendBytes = 4 << 20

var (
	errDeposed   = errors.New("the leader has been deposed")
	errStalled   = errors.New("the leader's disk does not answer")
	errHeartbeat = errors.New("the roll takes the place of heartbeats")
	errWithheld  = errors.New("the follower has no room")
)

// AppendEntries implements raft.Transport.
//
// It does not give up on a follower that is away, but waits for its return. Raft would back off
// for up to ten seconds after a run of failures, and so would delay its catching up.
func (e *Endpoint) AppendEntries(id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	to, err := e.resolve(id)
	if err != nil {
		return err
	}
	// Its followers are to elect another, so they must not hear of it.
	if e.host.Stalled() {
		return errStalled
	}
	term := types.Term(req.Term)
	if isHeartbeat(req) {
		return errHeartbeat
	}
	// A deposed leader's replication runs on for a moment, and may have read a log that its
	// successor was rewriting. The term rises before any entry changes.
	if e.host.Term() != term {
		return errDeposed
	}
	if !e.belowFloor(req) && e.park(to.Member, req) {
		*resp = raft.AppendEntriesResponse{Term: req.Term, Success: true, LastLog: req.PrevLogEntry}
		return nil
	}

	asked := time.Now()
	if e.probing(to.Member, term) && req.PrevLogEntry > 0 {
		req.Entries = nil // Raft seeks the common prefix one index at a time, with a full append for each
	}
	size := e.shorten(req)
	for {
		if e.belowFloor(req) {
			return e.summon(to, req, resp)
		}
		v, err := e.sendAppend(to, req, size)
		if err == nil && v.accepted {
			// Raft has counted the leader's copy already, so it must not hear of another until that is true.
			err = e.host.Durable(types.Index(lastProven(req)))
		}
		if err == nil {
			e.host.Progressed(e.noteAppend(to.Member, req, v, asked))
			*resp = raft.AppendEntriesResponse{Term: v.term, Success: v.accepted, LastLog: v.lastIndex, NoRetryBackoff: v.noBackoff}
			return nil
		}
		if !isAway(err) && !errors.Is(err, errWithheld) || !e.awaitReturn(to, term) {
			return err
		}
	}
}

// isHeartbeat tells Raft's heartbeat from its other appends, which name an entry or carry one.
func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0
}

func isAway(err error) bool {
	return errors.Is(err, ErrUnreachable) || errors.Is(err, errNoAnswer) || errors.Is(err, errNoReplica)
}

// shorten cuts the append to the byte limit, and returns its size. It must change the caller's
// request: on success, Raft takes the last of req.Entries to be on the follower.
func (e *Endpoint) shorten(req *raft.AppendEntriesRequest) int {
	total := 0
	for i, entry := range req.Entries {
		size := e.payloads.Size(entry)
		if i > 0 && total+size > maxAppendBytes {
			req.Entries = req.Entries[:i]
			break
		}
		total += size
	}
	return total
}

func (e *Endpoint) sendAppend(to target, req *raft.AppendEntriesRequest, size int) (verdict, error) {
	if !to.peer.links[laneBulk].connected() {
		return verdict{}, ErrUnreachable
	}
	if e.host.Withholds(to.Member, req) {
		return verdict{}, errWithheld
	}
	if err := e.host.Pace(to.Member, req, size); err != nil {
		return verdict{}, err
	}
	cost := int64(min(size, maxBytesToPeer))
	if err := to.peer.bulk.Acquire(e.ctx, cost); err != nil {
		return verdict{}, err
	}
	defer to.peer.bulk.Release(cost)
	payloads := make([][]byte, len(req.Entries))
	for i, entry := range req.Entries {
		var err error
		if payloads[i], err = e.payloads.Load(entry); err != nil {
			return verdict{}, err
		}
	}
	return to.ask(e.ctx, laneBulk, kindAppend, encodeAppend(to.route, req, payloads)...)
}

// awaitReturn waits until a follower answers again, and reports false if it is no longer wanted.
func (e *Endpoint) awaitReturn(to target, term types.Term) bool {
	for {
		changed, peersChanged := e.changed.Next(), e.mesh.Changed()
		if e.ctx.Err() != nil || !e.host.Replicates(term, to.Member) {
			return false
		}
		if _, up := to.peer.state(); up {
			// A replica that is not running will show in the roll once it is.
			if _, err := e.beat(e.ctx, to, term, false); err == nil {
				return true
			} else if !errors.Is(err, errNoReplica) {
				continue
			}
		}
		select {
		case <-changed:
		case <-peersChanged:
		case <-e.ctx.Done():
		}
	}
}
