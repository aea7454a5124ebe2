package cleaner

import (
	"context"
	"math"
	"slices"

	"highwater/internal/batch"
	"highwater/internal/types"
	"highwater/partition/seglog"
)

// compact maps the keys of as many dirty records as fit, removes all that those supersede and the
// tombstones that have expired, and then saves how far it got.
//
// The tombstones that it removes lie below the progress that was saved before it began. So whatever
// a crash leaves, no older value of their keys is left with it.
func (p *pass) compact(ctx context.Context, plan plan) error {
	next := *p.progress.Load()
	if len(plan.expired) > 0 {
		p.expiredBefore = plan.expired[len(plan.expired)-1].to
		next.tombstones = next.within(p.expiredBefore, math.MaxInt64)
	}
	var found stretch
	if len(plan.dirty) > 0 {
		end := plan.dirty[len(plan.dirty)-1].End
		p.aimFor(end) // Should the keys not fit, the rest is not left to wait for the ratio.
		keys, err := newKeyMap(int64(end-plan.from), p.budget.KeyBytes)
		if err != nil {
			return err
		}
		defer keys.release()
		p.keys, p.result.KeyBytes = keys, int64(len(keys.slots))
		if p.mappedTo, found, err = p.mapKeys(ctx, plan.dirty, plan.from); err != nil {
			return err
		}
		next.compacted = p.mappedTo
	}

	err := p.sweep(ctx, overlapping(plan.segments, 0, max(p.mappedTo, p.expiredBefore)), func(s segment) (bool, error) {
		if p.keys == nil && !slices.ContainsFunc(plan.expired, func(t stretch) bool { return t.from < s.End && s.Base < t.to }) {
			return false, nil
		}
		return p.losesRecords(ctx, s)
	})
	if err != nil {
		return err
	}
	if found.to > 0 {
		found.since = p.now()
		next.note(found)
	}
	if err := next.write(p.fs, p.dir); err != nil {
		return err
	}
	p.progress.Store(&next)
	return nil
}

// mapKeys fills the map from an offset on. It returns the offset of the first record that it left
// out, and where it saw tombstones.
func (p *pass) mapKeys(ctx context.Context, dirty []segment, from types.Offset) (to types.Offset, tombstones stretch, err error) {
	for _, s := range dirty {
		for r, err := range p.outlines(ctx, s, from) {
			switch {
			case p.gone(s, err):
			case err != nil:
				return 0, stretch{}, err
			case r.Key == nil:
			case !p.keys.put(r.Key, r.Offset):
				return r.Offset, tombstones, nil
			case r.Tombstone && tombstones.to == 0:
				tombstones = stretch{from: r.Offset, to: r.Offset + 1}
			case r.Tombstone:
				tombstones.to = r.Offset + 1
			}
		}
	}
	return dirty[len(dirty)-1].End, tombstones, nil
}

// keeps decides on a record. One without a key dates from before the topic was compacted, and stays.
func (p *pass) keeps(r batch.Outline) bool {
	switch {
	case r.Key == nil:
		return true
	case r.Tombstone && r.Offset < p.expiredBefore:
		return false
	}
	return r.Offset >= p.mappedTo || !p.keys.supersedes(r.Key, r.Offset)
}

// losesRecords reads a segment up to the first record that goes. One that has none is not rewritten.
func (p *pass) losesRecords(ctx context.Context, s segment) (bool, error) {
	for r, err := range p.outlines(ctx, s, p.scope.LogStart) {
		if err != nil || r.Offset >= max(p.mappedTo, p.expiredBefore) {
			return false, err
		}
		if !p.keeps(r) {
			return true, nil
		}
	}
	return false, nil
}

// filter returns what is left of an entry of records, if anything.
func (p *pass) filter(e seglog.Entry) (_ seglog.Entry, left bool, err error) {
	if e.NextOffset <= p.scope.LogStart {
		return e, false, nil
	}
	b, err := batch.Parse(e.Data)
	if err == nil && b.BaseOffset() < max(p.mappedTo, p.expiredBefore) {
		b, err = b.Filter(p.keeps)
	}
	if err != nil {
		return e, false, undecodable(e, err)
	}
	e.Data, e.Size, e.MaxTimestamp = b, len(b), b.MaxTimestamp()
	// Only a batch moves a consumer on. Without the last, one would never reach the high watermark.
	return e, b.RecordCount() > 0 || e.NextOffset >= p.scope.HighWatermark, nil
}
