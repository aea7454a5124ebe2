package consumer

import (
	"context"
	"errors"
	"flag"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"highwater/internal/types"
)

var (
	seedFlag = flag.Uint64("seed", 0, "first seed of the random histories; 0 draws one")
	runsFlag = flag.Uint64("histories", 50, "number of random histories")
)

// access is one operation on a group's offset. Deleting is writing NoOffset.
type access struct {
	write  bool
	offset types.Offset
}

var register = porcupine.Model{
	Init: func() any { return types.NoOffset },
	Step: func(state, input, _ any) (bool, any) {
		a := input.(access)
		return a.write || a.offset == state, a.offset
	},
}

// dice is a source of random numbers that goroutines can share.
type dice struct {
	mu     sync.Mutex // guards source
	source *rand.Rand
}

func (d *dice) roll(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.source.IntN(n)
}

func (d *dice) wait(most time.Duration) { time.Sleep(time.Duration(d.roll(int(most)))) }

// unreliable delays calls, loses answers, and delivers calls long after their callers gave up.
func unreliable(f *fake, d *dice) network {
	return func(ctx context.Context, o *order, deliver func() ([]byte, error)) ([]byte, error) {
		d.wait(100 * time.Millisecond)
		switch d.roll(8) {
		case 0:
			_, _ = deliver()
			return nil, errFake
		case 1, 2:
			if o.action != actionFetch && d.roll(3) > 0 {
				<-ctx.Done()
			}
			f.background.Go(func() {
				d.wait(3 * time.Second)
				_, _ = deliver()
			})
			return nil, errFake
		}
		defer d.wait(100 * time.Millisecond)
		return deliver()
	}
}

// history records the accesses to one group's offset.
type history struct {
	clock   atomic.Int64
	mu      sync.Mutex // guards the operations
	certain []porcupine.Operation
	unknown []porcupine.Operation
}

func (h *history) record(do func() (access, error)) error {
	op := porcupine.Operation{Call: h.clock.Add(1)}
	a, err := do()
	op.Input, op.Return = a, h.clock.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		h.certain = append(h.certain, op)
	} else if errors.Is(err, ErrOutcomeUnknown) {
		h.unknown = append(h.unknown, op)
	}
	return err
}

// linearizable lets a write of unknown outcome take effect late, but not after a commit that began
// later has been acknowledged.
func (h *history) linearizable() bool {
	all := h.certain
	for _, op := range h.unknown {
		limit := int64(math.MaxInt64)
		for _, later := range h.certain {
			if a := later.Input.(access); a.write && a.offset != types.NoOffset && later.Call > op.Return {
				limit = min(limit, later.Return)
			}
		}
		op.Return = limit
		all = append(all, op)
	}
	return porcupine.CheckOperations(register, all)
}

// work commits few distinct offsets, so that many commits change nothing. It stays with a
// coordinator until that fails it, as real clients do.
func work(c *client, d *dice, h *history) {
	for range 40 {
		d.wait(time.Second)
		err := h.record(func() (access, error) {
			switch n := d.roll(12); {
			case n < 5:
				offset := types.Offset(d.roll(2))
				return access{true, offset}, c.commit(offset)
			case n == 5:
				return access{true, types.NoOffset}, c.deleteOffset(orders(0))
			default:
				offsets, err := c.fetch(1)
				return access{false, offsets[0]}, err
			}
		})
		if err != nil {
			c.node, _ = c.coordinators[types.NodeID(1+d.roll(3))].Locate(c.Context(), c.group) // every term has a leader
		}
	}
}

func TestOffsetsAreLinearizableUnderFaults(t *testing.T) {
	first := *seedFlag
	if first == 0 {
		first = rand.Uint64N(1 << 32)
	}
	for seed := first; seed < first+*runsFlag && !t.Failed(); seed++ {
		scenario(t, func(f *fake) {
			d := &dice{source: rand.New(rand.NewPCG(seed, 0))}
			f.setNetwork(unreliable(f, d))
			histories := map[string]*history{"g": {}, "h": {}}
			var running sync.WaitGroup
			for _, group := range []string{"g", "g", "g", "h"} {
				running.Go(func() { work(f.client(1, group), d, histories[group]) })
			}
			running.Go(func() {
				for range 10 {
					d.wait(10 * time.Second)
					id, node := []types.RaftGroup{f.shard, f.orders(0)}[d.roll(2)], types.NodeID(1+d.roll(3))
					f.usurp(id, node)
					d.wait(3 * time.Second)
					f.elect(id, node)
				}
			})
			running.Wait()
			for group, h := range histories {
				if len(h.certain) < 10 || !h.linearizable() {
					f.Errorf("-seed=%d, group %s:\nsucceeded: %+v\nunknown: %+v", seed, group, h.certain, h.unknown)
				}
			}
		})
	}
}
