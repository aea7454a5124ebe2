package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/hashicorp/go-hclog"

	"highwater/fsm"
	"highwater/internal/diskspace"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
	"highwater/partition/cleaner"
	"highwater/partition/seglog"
)

// Files are the files of a replica, which need not be running.
type Files struct {
	Host *Host
	Dir  string
	// Replica is nil if it is closed. Then nobody may open it during Mend.
	Replica *Replica
	Damage  *Damage
	Logger  hclog.Logger
}

// Donor passes a request to Files.Donate of another replica, and returns the answer.
type Donor func(ctx context.Context, request []byte) ([]byte, error)

// BeyondMending reports whether an error of Mend says that files are damaged, and that the donors'
// entries do not help. Any other error is a fault that may pass.
func BeyondMending(err error) bool {
	_, holes := errors.AsType[*seglog.HolesError](err)
	_, corrupt := errors.AsType[*seglog.CorruptError](err)
	return holes || corrupt
}

func (f Files) salvage() seglog.Salvage {
	if f.Replica != nil {
		return f.Replica.log.Salvage()
	}
	return seglog.SalvageClosed(f.Host.FS, f.Dir)
}

// Mend repairs the files that are known to be damaged, and reports whether it has changed any. The
// replica keeps its identity and its vote, as it gets back only what it had, or what is committed.
// One that is running goes on doing so.
func (f Files) Mend(ctx context.Context, donors []Donor) (changed bool, err error) {
	suspects := f.Damage.suspects()
	if len(suspects) == 0 {
		return false, nil
	}
	rescue, err := f.rescue(ctx, donors)
	if err != nil {
		return false, err
	}
	for _, bad := range suspects {
		mended, mendErr := f.salvage().Mend(bad.Path, rescue)
		if ctx.Err() != nil {
			return changed, ctx.Err()
		}
		if other, ok := errors.AsType[*seglog.CorruptError](mendErr); ok {
			f.Damage.Note(other) // a neighbour, which has to be mended first
		}
		if mendErr == nil && mended.Changed {
			f.Logger.Info("mended the log", "damage", bad, "entries_from_peers", mended.Entries)
		}
		f.Damage.settle(bad.Path, mendErr)
		changed, err = changed || mended.Changed, cmp.Or(err, mendErr)
	}
	return changed, err
}

func (f Files) rescue(ctx context.Context, donors []Donor) (seglog.Rescue, error) {
	rescue := seglog.Rescue{
		Pace: func(int) error { return ctx.Err() },
		Room: func() error {
			if f.Host.Disk.Level() == diskspace.Exhausted {
				return errors.New("the disk has no room for a new copy of the damaged segment")
			}
			return nil
		},
	}
	for _, donor := range donors {
		rescue.Donors = append(rescue.Donors, func(w seglog.Wish) (seglog.Gift, error) {
			answer, err := donor(ctx, encodeWish(w))
			if err != nil {
				return seglog.Gift{}, err
			}
			return decodeGift(answer)
		})
	}
	if r := f.Replica; r != nil {
		r.Peek(func(s *fsm.State) { rescue.LogStart = s.LogStart() })
		rescue.State, rescue.Swap = r.presentCheckpoint, r.rewindCleaner
		return rescue, f.checkPresent()
	}
	rescue.Swap = func(from types.Offset, swap func() error) error {
		if err := cleaner.Rewind(f.Host.FS, f.Dir, from); err != nil {
			return err
		}
		return swap()
	}
	checkpoint, err := f.salvage().Checkpoint()
	if err != nil || checkpoint.Index == 0 {
		return rescue, err
	}
	state, err := fsm.Restore(checkpoint.State)
	if err == nil {
		rescue.LogStart = state.LogStart()
	}
	return rescue, err
}

func (r *Replica) presentCheckpoint() (c seglog.Checkpoint) {
	r.Peek(func(s *fsm.State) {
		c = seglog.Checkpoint{Index: s.Applied().Index, Term: s.Applied().Term, State: s.Checkpoint()}
	})
	return c
}

// checkPresent stops a running replica whose directory is gone. It would go on acknowledging
// entries that it writes to a file without a name.
func (f Files) checkPresent() error {
	_, err := f.Host.FS.Stat(f.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: %s is missing", raftgroup.ErrLostState, f.Dir)
		f.Replica.group.Fail(err)
	}
	return err
}

// Donate answers the request of another replica's Mend, from whatever is intact.
func (f Files) Donate(request []byte) ([]byte, error) {
	wish, err := decodeWish(request)
	if err != nil {
		return nil, err
	}
	// Before the entries are read: what replaces them afterwards may be committed, but they are not.
	var applied types.Index
	if f.Replica != nil {
		f.Replica.Peek(func(s *fsm.State) { applied = s.Applied().Index })
	}
	gift, err := f.salvage().Give(wish)
	if _, corrupt := errors.AsType[*seglog.CorruptError](err); corrupt && f.Replica != nil {
		f.Replica.noteReadError(err)
	}
	if err != nil {
		return nil, err
	}
	gift.Committed = max(gift.Committed, applied)
	return encodeGift(gift), nil
}

// ScrubStep is the outcome of Scrub.
type ScrubStep struct {
	// Next is where the scrub goes on, or 0 at the end of the log.
	Next types.Index
	// Damage is the first that was found. It is either rebuilt already, or noted for Mend.
	Damage error
}

// Scrub checks the segment of a running replica that holds entry from, and the files that belong to
// it. From 0 it checks the first, and the log's other files. It tells pace of the bytes that it reads.
func (f Files) Scrub(from types.Index, pace func(bytes int) error) (ScrubStep, error) {
	if err := f.checkPresent(); errors.Is(err, raftgroup.ErrLostState) {
		return ScrubStep{Damage: err}, err
	}
	r := f.Replica
	found, err := r.log.Scrub(from, r.presentCheckpoint, pace)
	step := ScrubStep{Next: found.Next}
	if found.Damage != nil {
		r.noteReadError(found.Damage)
		step.Damage = found.Damage
	}
	for _, bad := range found.Rebuilt {
		f.Logger.Warn("rebuilt a damaged file", "damage", bad)
		step.Damage = cmp.Or(step.Damage, error(bad))
	}
	if errors.Is(err, seglog.ErrPoisoned) {
		r.group.Fail(err)
	}
	return step, err
}
