package check

import (
	"highwater/internal/types"
	"highwater/jepsen/history"
)

// partition is the part of a history that concerns one partition.
type partition struct {
	name     string
	ops      []*history.Op
	replicas []history.Replica
	sends    map[history.Value]*history.Op
	// sightings are all claims that a value lies at an offset, in the order in which they were made.
	sightings []sighting
	final     *history.Op // nil if the run did not get that far
	finalAt   map[types.Offset]history.Value
}

// sighting is an acknowledgement, or one record of a read.
type sighting struct {
	history.Record
	op *history.Op
}

// witness returns the operation with only this record.
func (s sighting) witness() *history.Op {
	if s.op == nil || s.op.Kind == history.Send {
		return s.op
	}
	return only(s.op, s.Record)
}

func only(op *history.Op, records ...history.Record) *history.Op {
	cut := *op
	cut.Records = records
	return &cut
}

func split(h *history.History) map[string]*partition {
	partitions := map[string]*partition{}
	get := func(name string) *partition {
		if partitions[name] == nil {
			partitions[name] = &partition{name: name, sends: map[history.Value]*history.Op{}, finalAt: map[types.Offset]history.Value{}}
		}
		return partitions[name]
	}
	for _, op := range h.Ops {
		get(op.Partition).add(op)
	}
	for _, r := range h.Replicas {
		p := get(r.Partition)
		p.replicas = append(p.replicas, r)
	}
	return partitions
}

func (p *partition) add(op *history.Op) {
	p.ops = append(p.ops, op)
	if op.Kind == history.Send {
		p.sends[op.Value] = op
	}
	if op.Is(history.Send) {
		p.sightings = append(p.sightings, sighting{history.Record{Offset: op.Offset, Value: op.Value}, op})
	}
	for _, r := range op.Records {
		p.sightings = append(p.sightings, sighting{r, op})
	}
	if op.Kind == history.Final {
		p.final = op
		for _, r := range op.Records {
			p.finalAt[r.Offset] = r.Value
		}
	}
}

// finalEnd returns the offset after the last record of the final read.
func (p *partition) finalEnd() types.Offset {
	if p.final == nil || len(p.final.Records) == 0 {
		return 0
	}
	return p.final.Records[len(p.final.Records)-1].Offset + 1
}

// finalFrom returns the final read with only its first record at or after an offset, or else its last.
func (p *partition) finalFrom(o types.Offset) *history.Op {
	if p.final == nil || len(p.final.Records) == 0 {
		return p.final
	}
	if value, ok := p.finalAt[o]; ok {
		return only(p.final, history.Record{Offset: o, Value: value})
	}
	return only(p.final, p.final.Records[len(p.final.Records)-1])
}
