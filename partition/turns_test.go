package partition

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"highwater/internal/settings"
	"highwater/internal/types"
)

func wish() chan turn { return make(chan turn, 1) }

func TestTurnsGoRoundInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts turns
		second, third, fourth := wish(), wish(), wish()
		first := ts.take(1, wish())
		expect(t, "a turn with none held", first.held, true)
		for _, later := range []chan turn{second, third, fourth} {
			expect(t, "a turn past the limit", ts.take(1, later).held, false)
		}
		ts.leave(third)
		ts.giveBack(first)
		expect(t, "turns sent", []int{len(second), len(third), len(fourth)}, []int{1, 0, 0})
		ts.leave(second) // which passes on the turn that it has not used
		ts.giveBack(<-fourth)
		expect(t, "turns held", ts.held, [2]int{})
	})
}

func TestALeaderThatCannotCommitLosesItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts turns
		stuck, busy, line := ts.take(2, wish()), ts.take(2, wish()), make([]chan turn, 10)
		for i := range line {
			line[i] = wish()
			ts.take(2, line[i])
		}
		for _, next := range line[:3] {
			time.Sleep(turnPatience * 3 / 5)
			ts.giveBack(busy)
			busy = <-next
		}
		expect(t, "turns sent early", len(line[3]), 0)
		time.Sleep(turnPatience * 2 / 5)
		expect(t, "turns sent once the stuck one has lapsed", []int{len(line[3]), len(line[4])}, []int{1, 0})
		ts.giveBack(stuck)
		expect(t, "turns sent for the one that came back late", len(line[4]), 0)
	})
}

func TestNobodyWaitsLongBehindLeadersThatCannotCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts turns
		for range 1000 {
			ts.take(1, wish())
		}
		healthy, began := wish(), time.Now()
		ts.take(1, healthy)
		<-healthy
		expect(t, "the wait", time.Since(began), turnPatience)
	})
}

// occupy keeps a node's leaders waiting for a turn until release is called.
func (n *testNode) occupy() (release func()) {
	ts := &n.host.turns
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.held[0], ts.ticking = ts.held[0]+cores, true
	return func() {
		for range cores {
			ts.giveBack(turn{held: true})
		}
	}
}

func TestDeferredWritesKeepTheirOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3, func(s *settings.Node) { s.RoundsPerCore = 1 })
	leader := f.nodes[0]
	release := leader.occupy()
	var writes []*Write
	for i := range 300 {
		if i == 150 {
			leader.expectMarks(0, 0)
			release() // The rest race with those that waited.
		}
		writes = append(writes, leader.send(sequenced(7, int32(i), fmt.Sprint(i)), AcksAll))
	}
	for i, w := range writes {
		appended, err := w.Wait(f.ctx)
		f.must(err)
		expect(t, "the offset", appended.BaseOffset, types.Offset(i))
	}
}

func TestADeferredWriteIsRefusedWhenItsLeaderStops(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3, func(s *settings.Node) { s.RoundsPerCore = 1 })
	leader := f.nodes[0]
	release := leader.occupy()
	w := leader.send(values("a"), AcksAll)
	leader.stop()
	_, err := w.Wait(f.ctx)
	expectError(t, "the write", err, ErrNotLeader)
	release()
	expect(t, "turns held", leader.host.turns.held, [2]int{})
}
