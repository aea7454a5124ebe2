package consumer

import (
	"highwater/fsm"
	"highwater/internal/types"
	"highwater/internal/wire"
)

// action is what an order does to each of its partitions.
type action byte

const (
	actionCommit action = iota
	actionDelete
	actionFetch
)

// status is how far an order has got in one partition.
type status byte

const (
	statusOpen         status = iota // not known to be done; it is safe to ask again
	statusDone                       // applied, or read
	statusDropped                    // the partition's fence refused it, and always will
	statusTopicDeleted               // found by the coordinator, and never sent
)

// settled reports whether the partition is as the order wanted it, or is no more.
func (s status) settled() bool { return s == statusDone || s == statusTopicDeleted }

// order is what a coordinator wants from some partitions. Each leader gets its part in one call.
type order struct {
	action action
	group  string
	fence  fsm.Fence
	items  []*item // ascending by partition once forwarded
}

type item struct {
	name      TopicPartition // for the coordinator's reply; not sent
	partition types.RaftGroup
	mustWrite bool          // an earlier command for the partition is unresolved
	committed fsm.Committed // to commit, or as fetched
	status    status
}

func (o *order) encode(items []*item) []byte {
	var w wire.Writer
	w.Byte(byte(o.action))
	w.Text(o.group)
	o.fence.Encode(&w)
	w.Count(len(items))
	for _, it := range items {
		w.Uint(uint64(it.partition))
		if o.action == actionCommit {
			w.Bool(it.mustWrite)
			it.committed.Encode(&w)
		}
	}
	return w.Encoded()
}

func decodeOrder(body []byte) (*order, error) {
	const minItemSize = 5 // a topic's serial takes the high half of a Raft group
	r := wire.NewReader(body)
	o := &order{action: action(r.Byte()), group: r.Text(), fence: fsm.DecodeFence(r)}
	if o.action > actionFetch || len(o.group) > maxGroupIDBytes {
		r.Fail()
	}
	var previous types.RaftGroup
	for range r.Count(minItemSize) {
		it := &item{partition: types.RaftGroup(r.Uint())}
		if o.action == actionCommit {
			it.mustWrite, it.committed = r.Bool(), fsm.DecodeCommitted(r)
		}
		if it.partition <= previous { // so that the work is bounded by the partitions that a node has
			return nil, wire.ErrMalformed
		}
		o.items, previous = append(o.items, it), it.partition
	}
	return o, r.Finish()
}

// maxAnswerBytes keeps an answer below the limit of a call. What does not fit is asked for again.
const maxAnswerBytes = 8 << 20

// encodeAnswer writes the outcome of every item.
func (o *order) encodeAnswer() []byte {
	var w wire.Writer
	for _, it := range o.items {
		if len(w.Encoded()) > maxAnswerBytes {
			it.status = statusOpen
		}
		w.Byte(byte(it.status))
		if o.action == actionFetch && it.status == statusDone {
			it.committed.Encode(&w)
		}
	}
	return w.Encoded()
}

// decodeAnswer fills in the items that were sent. It changes none unless the whole answer is sound.
func (o *order) decodeAnswer(items []*item, answer []byte) error {
	r := wire.NewReader(answer)
	answered := make([]item, len(items))
	for i, it := range items {
		a := &answered[i]
		*a = *it
		if a.status = status(r.Byte()); a.status > statusDropped {
			r.Fail()
		}
		if o.action == actionFetch && a.status == statusDone {
			a.committed = fsm.DecodeCommitted(r)
		}
	}
	if err := r.Finish(); err != nil {
		return err
	}
	for i, it := range items {
		*it = answered[i]
	}
	return nil
}
