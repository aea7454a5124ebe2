package transaction

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"highwater/fsm"
	"highwater/internal/coordination"
	"highwater/internal/types"
)

var someScope = scope{[]types.RaftGroup{1 << 32, 2<<32 | 5}, []string{"g", "h"}}

func FuzzRecord(f *testing.F) {
	r, now := newRecord(), time.Unix(1e9, 0)
	r.replace(NoProducer, timeout, 1)
	f.Add(r.encode())
	_, _ = r.add(someScope, now) // within the limits
	r.decide(true)
	_, _ = r.add(someScope, now)
	f.Add(r.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := decodeRecord(data)
		if err != nil {
			return
		}
		if again, err := decodeRecord(r.encode()); err != nil || !bytes.Equal(again.encode(), r.encode()) || again.shown().String() == "" {
			t.Fatalf("the record changes when it is stored again: %v", err)
		}
	})
}

func FuzzOrder(f *testing.F) {
	for _, command := range []fsm.Command{fsm.Enlist{}, fsm.Marker{Commit: true}, fsm.Remove{}} {
		f.Add(order{command}.Encode(targetsOf(someScope.partitions)), []byte{1, 3})
	}
	f.Fuzz(func(t *testing.T, body, answer []byte) {
		o, targets, err := decodeOrder(body)
		if err != nil {
			return
		}
		if again, same, err := decodeOrder(o.Encode(targets)); err != nil || again != o || len(same) != len(targets) {
			t.Fatalf("the order %v changes on its way: %v", o, err)
		}
		if o.DecodeAnswer(targets, answer) != nil && slices.ContainsFunc(targets, func(t *coordination.Target) bool { return t.Status != coordination.Open }) {
			t.Fatal("a malformed answer settled a partition")
		}
	})
}

func FuzzPetition(f *testing.F) {
	verdicts := verdictsOf(someScope.partitions)
	verdicts[0].Status, verdicts[0].err = coordination.Done, ErrFenced
	f.Add((&petition{id: "t", scope: someScope, lease: lease}).Encode(verdicts), encodeVerdicts(verdicts))
	f.Fuzz(func(t *testing.T, body, answer []byte) {
		p, shards, err := decodePetition(body)
		if err != nil {
			return
		}
		verdicts := verdictsOf(shards)
		if again, _, err := decodePetition(p.Encode(verdicts)); err != nil || !bytes.Equal(again.Encode(verdicts), p.Encode(verdicts)) {
			t.Fatalf("the petition %+v changes on its way: %v", p, err)
		}
		if p.DecodeAnswer(verdicts, answer) != nil && slices.ContainsFunc(verdicts, func(v *verdict) bool { return v.Status != coordination.Open }) {
			t.Fatal("a malformed answer gave a verdict")
		}
	})
}

func TestARecordOfANewerFormatStopsTransactionsButNotGroups(t *testing.T) {
	scenario(t, func(f *fake) {
		l, _ := f.Host(1).Lead(f.Shard)
		f.Is(coordination.Apply(f.Context(), l, fsm.Put{Key: keyPrefix + "t", Value: []byte{recordVersion + 1}}), nil)
		f.Elect(f.Shard, 2)
		c := f.client(2, "t")
		f.Is(c.init(), coordination.ErrNotCoordinator)
		c.reads(types.NoOffset)
	})
}
