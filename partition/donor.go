package partition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"highwater/fsm"
	"highwater/internal/notify"
	"highwater/internal/throttle"
	"highwater/internal/types"
	"highwater/internal/wire"
	"highwater/partition/seglog"
	"highwater/transport"
)

// The calls by which a follower that is behind reads its leader's log. A request is a Raft group
// and three numbers.
const (
	methodOffer    transport.Method = "partition.offer"
	methodRecords  transport.Method = "partition.records"
	methodLogStart transport.Method = "partition.log_start"
)

const (
	// minStepBytes is the least that is copied for one restart. A step becomes one segment.
	minStepBytes = 16 << 20
	// chunkBytes is how much of the records or of a checkpoint one answer carries.
	chunkBytes = 2 << 20
)

// request is a follower's call. Its arguments depend on the method.
type request struct {
	from types.NodeID
	args [3]uint64
}

// ServeFollowers answers those calls for the replicas that find gives.
//
// Each answer starts with a pause for the follower to keep. Waiting here instead would run calls
// into their deadlines, once many followers share the node's rate.
func (h *Host) ServeFollowers(find func(types.RaftGroup) (*Replica, error)) {
	handle := func(method transport.Method, limit *throttle.Limiter, serve func(*Replica, request, *wire.Writer) error) {
		h.Mesh.Handle(method, func(_ context.Context, from types.NodeID, body []byte) ([]byte, error) {
			group, args, err := decodeRequest(body)
			if err != nil {
				return nil, err
			}
			r, err := find(group)
			if err != nil {
				return nil, err
			}
			var answer wire.Writer
			if err := serve(r, request{from, args}, &answer); err != nil {
				return nil, err
			}
			var pause time.Duration
			if !r.group.Needs(from) {
				pause = limit.Reserve(len(answer.Encoded()))
			}
			return encodeAnswer(pause, answer.Encoded()), nil
		})
	}
	handle(methodOffer, h.CatchUp, (*Replica).serveOffer)
	handle(methodRecords, h.CatchUp, (*Replica).serveRecords)
	handle(methodLogStart, nil, func(r *Replica, _ request, w *wire.Writer) error {
		r.Peek(func(s *fsm.State) { encodeLogStart(w, s.LogStart()) })
		return nil
	})
}

// donor is the replica that a follower copies from.
type donor struct {
	mesh  *transport.Mesh
	node  types.NodeID
	group types.RaftGroup
}

func (d donor) call(ctx context.Context, method transport.Method, args [3]uint64) (*wire.Reader, error) {
	answer, err := d.mesh.CallBulk(ctx, d.node, method, encodeRequest(d.group, args))
	if err != nil {
		return nil, err
	}
	pause, in := decodeAnswer(answer)
	if pause > 0 && !notify.Sleep(ctx, pause) {
		return nil, ctx.Err()
	}
	return in, nil
}

// offer is where a donor's log starts, and the checkpoint up to which to copy it.
type offer struct {
	term       types.Term // the donor's
	needed     bool       // commits depend on the follower
	bytes      int64      // of records in the step, at most
	start      seglog.Boundary
	checkpoint seglog.Checkpoint
}

// offer asks for the step of a follower that needs entries from one index on, and whose log ends at another.
func (d donor) offer(ctx context.Context, from, last types.Index) (offer, error) {
	var whole offer
	for {
		have := whole.checkpoint
		in, err := d.call(ctx, methodOffer, [3]uint64{uint64(from), uint64(last), uint64(len(have.State))})
		if err != nil {
			return offer{}, err
		}
		var more bool
		if whole, more, err = decodeOffer(in); err != nil {
			return offer{}, err
		}
		if len(have.State) > 0 && have.Index != whole.checkpoint.Index {
			return offer{}, errors.New("its checkpoint was replaced meanwhile")
		}
		if whole.checkpoint.State = append(have.State, whole.checkpoint.State...); !more {
			return whole, nil
		}
	}
}

// serveOffer answers with the checkpoint's state from a byte on.
func (r *Replica) serveOffer(q request, w *wire.Writer) error {
	from, last, skip := types.Index(q.args[0]), types.Index(q.args[1]), q.args[2]
	segments := r.log.Segments()
	end, bytes, err := r.planStep(segments, from, last)
	if err != nil {
		return err
	}
	checkpoint, err := r.log.CheckpointFrom(end)
	if err != nil {
		return fmt.Errorf("read a checkpoint from index %d on: %w", end, err)
	}
	rest := checkpoint.State[min(skip, uint64(len(checkpoint.State))):]
	checkpoint.State = rest[:min(len(rest), chunkBytes)]
	encodeOffer(w, offer{
		term:   r.group.Term(), // after the checkpoint, so that it is no earlier
		needed: r.group.Needs(q.from), bytes: bytes,
		start: seglog.Boundary{First: segments[0].First, Base: segments[0].Base}, checkpoint: checkpoint,
	}, len(rest) > chunkBytes)
	return nil
}

// planStep returns the last index of a step from an index on, and its bytes of records.
//
// A step becomes one segment, so it keeps to about a segment's size, and to records that retention
// would remove at about the same time. But it ends beyond the follower's last index, or at the floor,
// so that it is sure to bring something.
func (r *Replica) planStep(segments []seglog.Segment, from, last types.Index) (end types.Index, bytes int64, err error) {
	policy, floor := r.Settings(), r.log.Floor().Index
	oldest := types.NoTimestamp
	for _, s := range segments {
		if s.First > floor {
			break
		} else if s.Next <= from {
			continue
		}
		c, err := r.contents(s)
		if err != nil {
			return 0, 0, err
		}
		if oldest < 0 {
			oldest = c.MaxTimestamp
		}
		apart := policy.Delete && policy.Retention >= 0 && int64(c.MaxTimestamp-oldest) > policy.Retention.Milliseconds()/10
		if end > last && bytes > 0 && (apart || bytes+c.RecordBytes > max(minStepBytes, policy.SegmentBytes)) {
			return end, bytes, nil
		}
		end, bytes = s.Next-1, bytes+c.RecordBytes
	}
	return floor, bytes, nil
}

// records returns some of the entries with records between two indexes, and where to go on.
func (d donor) records(ctx context.Context, from, through types.Index) (seglog.Run, error) {
	in, err := d.call(ctx, methodRecords, [3]uint64{uint64(from), uint64(through)})
	if err != nil {
		return seglog.Run{}, err
	}
	run, err := decodeRecords(in)
	if err == nil && run.Next <= from {
		err = fmt.Errorf("its log does not go on from index %d", from)
	}
	return run, err
}

func (r *Replica) serveRecords(q request, w *wire.Writer) error {
	from, through := types.Index(q.args[0]), types.Index(q.args[1])
	run, err := r.log.Stored(from, min(through, r.log.Saved()), chunkBytes)
	if err != nil {
		r.noteReadError(err)
		return err
	}
	encodeRecords(w, run)
	return nil
}

func (d donor) logStart(ctx context.Context) (types.Offset, error) {
	in, err := d.call(ctx, methodLogStart, [3]uint64{})
	if err != nil {
		return 0, err
	}
	return decodeLogStart(in)
}
