package check

import (
	"maps"
	"slices"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/history"
)

// keyIndex holds what decides which records of a compacted partition may be missing.
type keyIndex struct {
	// last is the highest offset known to have each key.
	last map[string]types.Offset
	// superseded is when the first send began that has the same key and a higher offset.
	superseded map[types.Offset]time.Duration
	// unplaced are, by key, the sends of unknown outcome that nobody saw. One may have been stored
	// and removed in between two reads, at any of the offsets of which nothing is known.
	unplaced map[string][]*history.Op
	// lastUnknown is the highest such offset.
	lastUnknown types.Offset
}

func (p *partition) indexKeys() {
	if !p.policy.Compact {
		return
	}
	k := keyIndex{map[string]types.Offset{}, map[types.Offset]time.Duration{}, map[string][]*history.Op{}, types.NoOffset}
	firstSent, placed := map[string]time.Duration{}, map[*history.Op]bool{}
	var end types.Offset
	for _, o := range slices.Backward(slices.Sorted(maps.Keys(p.sendAt))) {
		send := p.sendAt[o]
		placed[send], end = true, max(end, o+1)
		if sent, ok := firstSent[send.Key]; ok {
			k.superseded[o], firstSent[send.Key] = sent, min(sent, send.Start)
		} else {
			k.last[send.Key], firstSent[send.Key] = o, send.Start
		}
	}
	for _, op := range p.ops {
		if op.Kind == history.Send && op.Outcome == history.Unknown && !placed[op] {
			k.unplaced[op.Key] = append(k.unplaced[op.Key], op)
		} else if op.Is(history.Watermark) {
			end = max(end, op.Offset)
		}
	}
	for k.lastUnknown = end - 1; p.sendAt[k.lastUnknown] != nil; {
		k.lastUnknown--
	}
	p.keys = k
}

// compactable reports whether compaction may have removed the record at an offset by a time.
func (p *partition) compactable(o types.Offset, at time.Duration) bool {
	if !p.policy.Compact {
		return false
	}
	send := p.sendAt[o]
	if send == nil {
		return len(p.keys.unplaced) > 0
	}
	age := p.clock.latest(at) - send.Start
	if age < p.policy.CompactionLag {
		return false
	}
	if since, ok := p.keys.superseded[o]; ok && since <= at || send.Tombstone && age >= p.policy.DeleteRetention {
		return true
	}
	// The last record of a key is never lost from sight, unless it is a tombstone.
	return o < p.keys.lastUnknown && slices.ContainsFunc(p.keys.unplaced[send.Key], func(later *history.Op) bool {
		return later.Start <= at && (later.Tombstone || o < p.keys.last[send.Key])
	})
}

// deletion returns the send at an offset, if it is a tombstone and the last known record of its key.
func (p *partition) deletion(o types.Offset) *history.Op {
	if send := p.sendAt[o]; p.policy.Compact && send != nil && send.Tombstone && p.keys.last[send.Key] == o {
		return send
	}
	return nil
}

// checkDeletionsLast requires that once a fetch has found a key's last tombstone gone, no later
// one gets a value from before it. That holds whichever replicas answer them.
func (p *partition) checkDeletionsLast(v *Verdict) {
	if !p.policy.Compact {
		return
	}
	expired := map[string]sighting{} // by key: the first record that a fetch got in its tombstone's place
	for _, op := range p.ops {
		if op.Kind != history.Fetch && op.Kind != history.Final {
			continue
		}
		next := p.startAtMost(op.End)
		if op.Kind == history.Fetch {
			next = max(next, op.Offset)
		}
		for _, r := range op.Records {
			for ; next < r.Offset; next++ {
				if t := p.deletion(next); t != nil && expired[t.Key].op == nil {
					expired[t.Key] = sighting{r, op}
				}
			}
			next = max(next, r.Offset+1)
			send := p.sends[r.Value]
			if send == nil || send.Tombstone {
				continue
			}
			if after, deleted := expired[send.Key], p.keys.last[send.Key]; after.op != nil && after.op.End < op.Start && r.Offset < deleted {
				v.add(RevivedKey, ops(p.sendAt[deleted], after.witness(), only(op, r)),
					"%s: key %s was read at offset %d, after its tombstone at offset %d had expired", p.name, send.Key, r.Offset, deleted)
			}
		}
	}
}
