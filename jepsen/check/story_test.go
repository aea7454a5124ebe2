package check

import (
	"cmp"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/history"
)

// story writes a history of the partition p and the group g, one operation after the other.
type story struct {
	history.History
	now time.Duration
}

// cleanStory has the values 1, 2 and 3 at the offsets 0, 1 and 2, and enough of everything to pass.
func cleanStory() *story {
	s := &story{}
	s.Setup = history.Setup{
		Partitions: []string{"p"}, Groups: []string{"g"}, FaultNames: []string{"kill-one"},
		PartitionLimit: 10 * time.Second, GroupLimit: 13 * time.Second, MinSends: 3,
	}
	s.Faults = []history.Fault{{Name: "kill-one", Effective: true}}
	s.committed(-1, history.NoValue)
	s.send(1, 0)
	s.send(2, 1)
	s.send(3, 2)
	s.poll("consumer", 0, 1, 2, 3)
	s.poll("member.1", 0, 1, 2, 3).Group = "g"
	s.watermark(3)
	s.logStart(0)
	s.commit(2, 100)
	s.committed(2, 100)
	return s
}

func (s *story) add(op history.Op) *history.Op {
	s.now += 2 * time.Millisecond
	op.Span = history.Span{Start: s.now - time.Millisecond, End: s.now}
	op.Partition, op.Outcome, op.Process = "p", history.OK, cmp.Or(op.Process, "prober")
	s.Ops = append(s.Ops, &op)
	return &op
}

func records(from types.Offset, values []history.Value) (list []history.Record) {
	for i, v := range values {
		list = append(list, history.Record{Offset: from + types.Offset(i), Value: v})
	}
	return list
}

func (s *story) send(v history.Value, at types.Offset) *history.Op {
	return s.add(history.Op{Kind: history.Send, Value: v, Offset: at})
}

func (s *story) poll(process string, from types.Offset, values ...history.Value) *history.Op {
	return s.add(history.Op{Kind: history.Poll, Process: process, Records: records(from, values)})
}

func (s *story) watermark(o types.Offset) *history.Op {
	return s.add(history.Op{Kind: history.Watermark, Offset: o})
}

func (s *story) logStart(o types.Offset) *history.Op {
	return s.add(history.Op{Kind: history.LogStart, Offset: o})
}

func (s *story) commit(o types.Offset, tag history.Value) *history.Op {
	return s.add(history.Op{Kind: history.Commit, Group: "g", Offset: o, Value: tag})
}

func (s *story) committed(o types.Offset, tag history.Value) {
	s.add(history.Op{Kind: history.Committed, Group: "g", Offset: o, Value: tag})
}

// end gives the final read and two replicas the values 1, 2 and 3, and then these.
func (s *story) end(more ...history.Value) *history.Op {
	values := append([]history.Value{1, 2, 3}, more...)
	end := types.Offset(len(values))
	for id := range types.NodeID(2) {
		s.Replicas = append(s.Replicas, history.Replica{Node: id + 1, Partition: "p", At: s.now, HighWatermark: end, Records: records(0, values)})
	}
	return s.add(history.Op{Kind: history.Final, Process: "final", Offset: end, Records: records(0, values)})
}

// overlap makes the operations concurrent, by starting all with the first.
func overlap(list ...*history.Op) {
	for _, op := range list {
		op.Start = list[0].Start
	}
}

func fromProducer(list ...*history.Op) {
	for _, op := range list {
		op.Process, op.Ordered = "producer", true
	}
	overlap(list...)
}
