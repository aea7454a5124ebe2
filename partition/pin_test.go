package partition

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/batch/batchtest"
	"highwater/internal/pin"
	"highwater/internal/types"
	"highwater/internal/wire"
	"highwater/partition/seglog"
	"highwater/transport"
)

func TestCallsArePinned(t *testing.T) {
	mesh := transport.NewMesh(transport.Config{
		Self:     transport.Identity{Cluster: "test", Member: types.Member{Node: 1, Incarnation: 1}},
		Listener: listen(t), ElectionTimeout: time.Hour, SessionTimeout: time.Hour, Logger: hclog.NewNullLogger(),
	})
	defer mesh.Close()
	var facts []string
	answer := func(method transport.Method, write func(*wire.Writer)) {
		mesh.Handle(method, func(_ context.Context, _ types.NodeID, request []byte) ([]byte, error) {
			var w wire.Writer
			write(&w)
			reply := encodeAnswer(1, w.Encoded())
			facts = append(facts, pin.Call(method, request, reply)...)
			return reply, nil
		})
	}
	b := batchtest.Build(values("v"))
	entry := seglog.Entry{
		Header: seglog.Header{Index: 7, Term: 3, Kind: seglog.KindRecords, NextOffset: 1, MaxTimestamp: b.MaxTimestamp(), Size: len(b)},
		Data:   b,
	}
	run := seglog.Run{Entries: []seglog.Entry{entry}, Next: 8}
	step := offer{4, true, 500, seglog.Boundary{First: 6, Base: 10}, seglog.Checkpoint{Index: 9, Term: 3, State: []byte("state")}}
	answer(methodOffer, func(w *wire.Writer) { encodeOffer(w, step, false) })
	answer(methodRecords, func(w *wire.Writer) { encodeRecords(w, run) })
	answer(methodLogStart, func(w *wire.Writer) { encodeLogStart(w, 10) })

	d := donor{mesh, 1, testGroup}
	gotStep, offerErr := d.offer(t.Context(), 7, 5)
	gotRun, recordsErr := d.records(t.Context(), 7, 9)
	start, startErr := d.logStart(t.Context())
	if err := errors.Join(offerErr, recordsErr, startErr); err != nil || !reflect.DeepEqual(gotStep, step) || !reflect.DeepEqual(gotRun, run) || start != 10 {
		t.Fatalf("the follower got %+v, %+v and %d, %v", gotStep, gotRun, start, err)
	}

	// internal/cluster pins this call's name, and what goes around the wish.
	wish := seglog.Wish{From: 7, Through: 900, Anchor: types.Position{Index: 901, Term: 3}}
	gift := seglog.Gift{Run: run, Matches: true, Committed: 9}
	pin.Check(t, "peer-partition", append(facts, pin.Call("within repair.donate", encodeWish(wish), encodeGift(gift))...))
}
