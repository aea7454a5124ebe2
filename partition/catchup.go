package partition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"highwater/fsm"
	"highwater/internal/diskspace"
	"highwater/internal/notify"
	"highwater/internal/types"
	"highwater/partition/cleaner"
	"highwater/partition/seglog"
)

// A follower that is behind its leader's floor cannot be brought up to date by appends: the
// entries are gone, or only their records are left. It copies those records and a checkpoint while
// it goes on voting as before, and then stops, installs both at once, and starts again. So it never
// counts as having an entry without having the records up to there.
//
// A long way is made in steps, each of which a crash leaves done or undone.

var errNoRoom = errors.New("the disk has no room")

// catchUp is one step, copied and ready to be installed.
type catchUp struct {
	applied    types.Index // by the follower, when it began
	start      seglog.Boundary
	draft      *seglog.Draft
	checkpoint seglog.Checkpoint
	nextOffset types.Offset
}

// Floor implements raftgroup.Archive.
func (s logStore) Floor() types.Position {
	h := s.r.log.Floor()
	return types.Position{Index: h.Index, Term: h.Term}
}

// Reach implements raftgroup.Archive.
func (s logStore) Reach(leader types.Member, floor types.Position) bool {
	holds, err := s.r.holds(floor.Index, floor.Term)
	if !holds && err == nil {
		select {
		case s.r.summoned <- leader.Node:
		default: // it is at work, and the leader will ask again
		}
	}
	return holds
}

// holds reports whether the log has all up to a committed entry.
func (r *Replica) holds(index types.Index, term types.Term) (bool, error) {
	h, err := r.log.Header(index)
	if errors.Is(err, seglog.ErrNotFound) {
		return index <= r.log.Floor().Index, nil
	}
	r.noteReadError(err)
	return err == nil && h.Term == term, err
}

// answerSummons runs until the replica stops, which it makes it do once it has a step to install.
func (r *Replica) answerSummons() {
	const minPause, maxPause = 10 * time.Millisecond, 2 * time.Second
	ctx := r.group.Context()
	var complained time.Time
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		var leader types.NodeID
		select {
		case leader = <-r.summoned:
		case <-ctx.Done():
			return
		}
		r.copying.Store(true)
		step, err := r.copyStep(ctx, donor{r.host.Mesh, leader, r.id})
		if err == nil {
			r.copied = step
			r.group.Fail(ErrRestart)
			return
		}
		r.copying.Store(false)
		if pause == maxPause && ctx.Err() == nil && time.Since(complained) > time.Minute {
			complained = time.Now()
			r.logger.Warn("cannot copy from the leader, and will try again", "leader", leader, "error", err)
		}
		notify.Sleep(ctx, pause)
	}
}

func (r *Replica) copyStep(ctx context.Context, from donor) (_ *catchUp, err error) {
	var v view
	r.Peek(v.read)
	o, err := from.offer(ctx, v.commitIndex+1, r.log.Last().Index)
	if err != nil {
		return nil, err
	}
	// A log must hold nothing of which its term does not show that it is committed.
	if term := r.group.Term(); o.term > term {
		return nil, fmt.Errorf("it is in term %d, and this replica in %d", o.term, term)
	}
	// It goes below the floor of free space only if commits are waiting for that.
	fits := o.needed || o.bytes == 0 || r.host.Disk.Fits(o.bytes)
	if r.cramped.Store(!fits); !fits {
		return nil, fmt.Errorf("%w for the next %d bytes", errNoRoom, o.bytes)
	}
	state, err := fsm.Restore(o.checkpoint.State)
	if err != nil {
		return nil, err
	}
	step := &catchUp{applied: v.commitIndex, start: o.start, checkpoint: o.checkpoint, nextOffset: state.HighWatermark()}
	if o.start.First <= step.applied+1 {
		step.start = seglog.Boundary{First: step.applied + 1, Base: v.highWatermark}
	}
	if step.draft, err = seglog.NewDraft(r.host.FS, r.dir, step.start); err != nil {
		return nil, err
	}
	if err := r.copyRecords(ctx, from, step); err != nil {
		step.draft.Discard()
		return nil, err
	}
	return step, nil
}

func (r *Replica) copyRecords(ctx context.Context, from donor, step *catchUp) error {
	for next := step.start.First; next <= step.checkpoint.Index; {
		run, err := from.records(ctx, next, step.checkpoint.Index)
		if err != nil {
			return err
		}
		if len(run.Entries) > 0 && r.host.Disk.Level() >= diskspace.Exhausted {
			return errNoRoom
		}
		for _, e := range run.Entries {
			if err := step.draft.Add(e); err != nil {
				return err
			}
		}
		next = run.Next
	}
	return nil
}

// closeAndInstall closes the log of a replica that has stopped, and installs the step that it
// copied. It does not if appends have come meanwhile, as it might erase some that were acknowledged.
func (r *Replica) closeAndInstall(step *catchUp) error {
	defer step.draft.Discard()
	holds, err := r.holds(step.checkpoint.Index, step.checkpoint.Term)
	if err := errors.Join(err, r.log.Close()); err != nil || holds || r.state.Applied().Index != step.applied {
		return err
	}
	if err := cleaner.Rewind(r.host.FS, r.dir, step.start.Base); err != nil {
		return err
	}
	continues := step.start.First == step.applied+1
	if err := seglog.Install(r.host.FS, r.dir, step.draft, step.checkpoint, step.nextOffset, continues); err != nil {
		return fmt.Errorf("install the leader's checkpoint at index %d: %w", step.checkpoint.Index, err)
	}
	r.logger.Info("installed the leader's checkpoint", "index", step.checkpoint.Index, "from_offset", step.start.Base, "to_offset", step.nextOffset)
	return nil
}
