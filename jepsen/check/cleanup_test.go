package check

import (
	"maps"
	"slices"
	"testing"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/history"
)

var (
	aged      = history.Policy{Retention: time.Second}
	sized     = history.Policy{RetentionBytes: 200, RecordBytes: 100}
	consumed  = history.Policy{Retention: time.Second, Groups: []string{"g"}}
	trimmed   = history.Policy{Trimmed: true}
	compacted = history.Policy{Compact: true, DeleteRetention: time.Second}
)

// under sets the policy. The values 1, 2 and 3 get the keys a, b and c.
func (s *story) under(p history.Policy) *story {
	s.Policies = map[string]history.Policy{"p": p}
	for _, op := range s.Ops {
		if op.Kind == history.Send && p.Compact {
			op.Key = string(rune('a' + op.Offset))
		}
	}
	return s
}

func (s *story) wait(d time.Duration) *story {
	s.now += d
	return s
}

func (s *story) trim(before types.Offset) *history.Op {
	return s.add(history.Op{Kind: history.Trim, Offset: before})
}

func (s *story) put(key string, v history.Value, at types.Offset) *history.Op {
	return s.add(history.Op{Kind: history.Send, Key: key, Value: v, Offset: at})
}

func (s *story) tombstone(key string, v history.Value, at types.Offset) *history.Op {
	return s.add(history.Op{Kind: history.Send, Key: key, Tombstone: true, Value: v, Offset: at})
}

func (s *story) fetch(from types.Offset, got ...history.Record) {
	s.add(history.Op{Kind: history.Fetch, Offset: from, Records: got})
}

func at(o types.Offset, v history.Value) history.Record { return history.Record{Offset: o, Value: v} }

func drop(records *[]history.Record, offsets ...types.Offset) {
	*records = slices.DeleteFunc(*records, func(r history.Record) bool { return slices.Contains(offsets, r.Offset) })
}

// lack takes records out of the final read, which is the last operation, and out of both replicas.
func (s *story) lack(offsets ...types.Offset) {
	drop(&s.Ops[len(s.Ops)-1].Records, offsets...)
	for i := range s.Replicas {
		drop(&s.Replicas[i].Records, offsets...)
	}
}

// endFrom is end for a log whose start has moved.
func (s *story) endFrom(start types.Offset, more ...history.Value) {
	end := s.end(more...).Offset
	for o := range start {
		s.lack(o)
	}
	s.Replicas[0].LogStart, s.Replicas[1].LogStart = start, start
	s.logStart(start)
	s.watermark(end)
}

func TestWhatCleanupMayRemoveIsExcused(t *testing.T) {
	for name, tell := range map[string]func(*story){
		"old records expire": func(s *story) { s.under(aged).wait(time.Second).send(4, 3); s.endFrom(3, 4) },
		"a log expires whole and goes on": func(s *story) {
			s.under(aged).wait(time.Second).logStart(3)
			s.send(4, 3)
			s.endFrom(3, 4)
		},
		"a clock that is ahead expires records early": func(s *story) {
			s.Faults[0].Span, s.Faults[0].Shift = history.Span{End: s.now}, time.Minute
			s.under(aged).endFrom(3)
		},
		"a clock's error expires records early": func(s *story) { s.ClockError = time.Second; s.under(aged).endFrom(3) },
		"enough bytes are left":                 func(s *story) { s.under(sized).endFrom(1) },
		"committed records go":                  func(s *story) { s.under(consumed).endFrom(2) },
		"a commit of unknown outcome lets records go": func(s *story) {
			s.under(consumed).commit(3, 101).Outcome = history.Unknown
			s.endFrom(3)
		},
		"a trim takes effect":             func(s *story) { s.under(trimmed).trim(2); s.endFrom(2) },
		"a trim of unknown outcome does":  func(s *story) { s.under(trimmed).trim(2).Outcome = history.Unknown; s.endFrom(2) },
		"a trim lies below the start":     func(s *story) { s.under(trimmed).trim(2); s.trim(1); s.endFrom(2) },
		"a read misses a concurrent trim": func(s *story) { overlap(s.under(trimmed).trim(2), s.logStart(0)); s.endFrom(2) },
		"a consumer begins at the start":  func(s *story) { s.under(trimmed).trim(2); s.poll("other", 2, 3); s.endFrom(2) },
		"a replica has yet to hear of a trim": func(s *story) {
			s.under(trimmed).trim(2)
			s.endFrom(2)
			s.Replicas[1].LogStart, s.Replicas[1].Records = 0, records(0, []history.Value{1, 2, 3})
		},
		"files expire after the last report": func(s *story) {
			s.under(aged).wait(time.Second).endFrom(1)
			s.Replicas[1].Records = nil
		},
		"a group is overtaken": func(s *story) {
			s.send(4, 3)
			s.send(5, 4)
			s.under(trimmed).trim(4)
			s.poll("member.2", 4, 5).Group = "g"
			s.endFrom(4, 4, 5)
		},
		"a later value has the key":      func(s *story) { s.under(compacted).put("a", 4, 3); s.end(4); s.lack(0) },
		"a fetch finds a value gone":     func(s *story) { s.under(compacted).put("b", 4, 3); s.fetch(0, at(0, 1), at(2, 3)); s.end(4) },
		"only one replica has compacted": func(s *story) { s.under(compacted).put("a", 4, 3); s.end(4); drop(&s.Replicas[0].Records, 0) },
		"a tombstone expires, at the log's end": func(s *story) {
			s.under(compacted).tombstone("a", 4, 3)
			s.wait(time.Second).end(4)
			s.lack(0, 3)
		},
		"a tombstone that nobody saw has come and gone": func(s *story) {
			s.under(compacted).tombstone("a", 4, -1).Outcome = history.Unknown
			s.put("d", 5, 4)
			s.wait(time.Second).end(4, 5)
			s.lack(0, 3)
		},
		"a deleted key is written again": func(s *story) {
			s.under(compacted).tombstone("a", 4, 3)
			s.put("a", 5, 4)
			s.end(4, 5)
			drop(&s.Replicas[0].Records, 3)
		},
		"a young record is compacted, and its old segment expires": func(s *story) {
			s.under(history.Policy{Compact: true, Retention: time.Second}).wait(time.Second)
			s.put("d", 4, 3)
			s.put("d", 5, 4)
			s.endFrom(4, 4, 5)
		},
	} {
		s := cleanStory()
		tell(s)
		if v, _ := History(&s.History); len(v) > 0 {
			t.Errorf("%s:\n%s", name, describe(v))
		}
	}
}

var anomalousCleanup = []anomalousStory{
	{"the log start goes back", LogStartRegression, 2, func(s *story) { s.under(sized).logStart(1); s.logStart(0); s.endFrom(1) }},
	{"an acknowledged trim is undone", LogStartRegression, 2, func(s *story) { s.under(trimmed).trim(2); s.endFrom(1) }},
	{"a topic that keeps everything is trimmed", ExcessiveTrim, 2, func(s *story) { s.endFrom(1) }},
	{"a young record expires", ExcessiveTrim, 2, func(s *story) { s.under(aged).wait(time.Second).send(4, 3); s.endFrom(4, 4) }},
	{"records expire before a clock jumps", ExcessiveTrim, 2, func(s *story) {
		s.under(aged).endFrom(3)
		s.Faults[0].Span, s.Faults[0].Shift = history.Span{Start: time.Second, End: 2 * time.Second}, time.Minute
	}},
	{"too few bytes are left", ExcessiveTrim, 2, func(s *story) { s.under(sized).endFrom(2) }},
	{"old records go uncommitted", ExcessiveTrim, 2, func(s *story) { s.under(consumed).wait(time.Minute).endFrom(3) }},
	{"one of two groups has not committed", ExcessiveTrim, 2, func(s *story) { s.under(history.Policy{Groups: []string{"g", "h"}}).endFrom(1) }},
	{"a trim takes one more", ExcessiveTrim, 2, func(s *story) { s.under(trimmed).trim(1); s.endFrom(2) }},
	{"a refused trim takes effect", ExcessiveTrim, 2, func(s *story) { s.under(trimmed).trim(2).Outcome = history.Failed; s.endFrom(2) }},
	{"the log start moves before the trim", ExcessiveTrim, 2, func(s *story) { s.under(trimmed).logStart(2); s.trim(2); s.endFrom(2) }},
	{"the log start passes the high watermark", ExcessiveTrim, 1, func(s *story) { s.under(trimmed).trim(9); s.watermark(3); s.end() }},
	{"one replica has trimmed too far", ExcessiveTrim, 0, func(s *story) { s.under(trimmed).trim(1); s.endFrom(1); s.Replicas[1].LogStart = 2 }},
	{"one replica has deleted files above its start", Divergence, 0, func(s *story) {
		s.under(trimmed).trim(1)
		s.endFrom(1)
		drop(&s.Replicas[1].Records, 1)
	}},
	{"a replica has a hole above the start", Divergence, 0, func(s *story) {
		s.under(aged).wait(time.Second).send(4, 3)
		s.endFrom(1, 4)
		drop(&s.Replicas[1].Records, 2)
	}},
	{"the only replica with an expired record has another value", Divergence, 1, func(s *story) {
		s.under(trimmed).trim(1)
		s.endFrom(1)
		s.Replicas[1].Records = records(0, []history.Value{9, 2, 3})
	}},
	{"a record above the start is lost", LostWrite, 2, func(s *story) { s.under(trimmed).trim(1); s.end(); s.lack(0, 1); s.logStart(1) }},
	{"a consumer skips what expires only later", Skip, 1, func(s *story) {
		s.under(trimmed).poll("other", 2, 3)
		s.logStart(0)
		s.trim(2)
		s.endFrom(2)
	}},
	{"offsets start again", OffsetRestart, 2, func(s *story) { s.under(aged).wait(time.Second).logStart(3); s.send(4, 0); s.end() }},
	{"a key's last value is gone", LostWrite, 2, func(s *story) { s.under(compacted).put("a", 4, 3); s.end(4); s.lack(3) }},
	{"one replica lacks a key's last value", LostKey, 1, func(s *story) { s.under(compacted).end(); drop(&s.Replicas[1].Records, 1) }},
	{"a value goes for one that was never stored", LostKey, 1, func(s *story) {
		s.under(compacted).put("a", 4, -1).Outcome = history.Unknown
		s.put("d", 5, 4)
		s.end(4, 5)
		s.lack(0, 3)
	}},
	{"a value goes for a tombstone that has no place in the log", LostKey, 1, func(s *story) {
		s.under(compacted).tombstone("a", 4, -1).Outcome = history.Unknown
		s.end()
		s.lack(0)
	}},
	{"a young tombstone is gone", LostKey, 1, func(s *story) { s.under(compacted).tombstone("a", 4, 3); s.end(4); s.lack(0, 3) }},
	{"a record is compacted within the lag", LostWrite, 2, func(s *story) {
		s.under(history.Policy{Compact: true, CompactionLag: time.Second}).put("a", 4, 3)
		s.end(4)
		s.lack(0)
	}},
	{"a value is gone before the next is sent", Skip, 1, func(s *story) { s.under(compacted).fetch(0, at(1, 2)); s.put("a", 4, 3); s.end(4) }},
	{"one replica has a deleted key", RevivedKey, 2, func(s *story) {
		s.under(compacted).tombstone("a", 4, 3)
		s.wait(time.Second).end(4)
		s.lack(3)
		drop(&s.Replicas[0].Records, 0)
	}},
	{"a fetch gets a deleted key", RevivedKey, 3, func(s *story) {
		s.under(compacted).tombstone("a", 4, 3)
		s.put("d", 5, 4)
		s.wait(time.Second).fetch(3, at(4, 5))
		s.fetch(0, at(0, 1))
		s.end(4, 5)
		s.lack(0, 3)
	}},
	{"a log start never moves", Unexercised, 0, func(s *story) { s.under(aged).end() }},
	{"nothing is repaired", Unexercised, 0, func(s *story) { s.Required = []history.Mechanism{history.Repair}; s.end() }},
	{"nothing is compacted", Unexercised, 0, func(s *story) {
		s.Required = []history.Mechanism{history.Compaction}
		s.under(compacted).put("a", 4, 3)
		s.end(4)
	}},
}

func TestEachMechanismIsCountedByItsOwnEvidence(t *testing.T) {
	for _, c := range []struct {
		want Uses
		tell func(*story)
	}{
		{Uses{}, func(s *story) { s.end() }},
		{Uses{history.CatchUp: 2}, func(s *story) { s.Seen = map[history.Mechanism]int{history.CatchUp: 2}; s.end() }},
		{Uses{history.Trimming: 1}, func(s *story) { s.under(trimmed).trim(2); s.endFrom(2) }},
		{Uses{history.Retention: 1}, func(s *story) { s.under(sized).endFrom(1) }},
		{Uses{history.Retention: 1, history.WholeExpiry: 1}, func(s *story) {
			s.under(history.Policy{Retention: time.Second, Quiet: true}).wait(time.Second).logStart(3)
			s.watermark(3)
			s.send(4, 3)
			s.endFrom(3, 4)
		}},
		{Uses{history.Compaction: 2, history.TombstoneExpiry: 1}, func(s *story) {
			s.under(compacted).tombstone("a", 4, 3)
			s.wait(time.Second).end(4)
			s.lack(0)
			drop(&s.Replicas[0].Records, 3)
		}},
	} {
		s := cleanStory()
		c.tell(s)
		if v, uses := History(&s.History); len(v) > 0 || !maps.Equal(uses, c.want) {
			t.Errorf("want %v, got %v and:\n%s", c.want, uses, describe(v))
		}
	}
}
