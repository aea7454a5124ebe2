package consume

import (
	"maps"
	"math"
	"sync"

	"highwater/internal/clientcmd/position"
	"highwater/internal/types"
)

// goal knows how far each partition has been read, and which are still short of where reading stops.
type goal struct {
	ends position.Offsets // exclusive; nil when following for ever

	mu    sync.Mutex       // guards what follows, which a group changes from its own goroutine
	next  position.Offsets // 0 for a partition that was added since the start
	short position.Offsets // the end of each partition still to finish; nil while nothing is assigned
}

// assign sets the partitions to read, with the offset that each starts at.
func (g *goal) assign(starts position.Offsets) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.next, g.short = position.Offsets{}, position.Offsets{}
	for partition, start := range starts {
		g.next[partition] = start
		if end := g.ends[partition]; start < end {
			g.short[partition] = end
		}
	}
}

// unassign holds the goal open while a group rebalances.
func (g *goal) unassign() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.short = nil
}

// end returns the first offset of a partition that is not wanted.
func (g *goal) end(partition position.Partition) types.Offset {
	if g.ends == nil {
		return math.MaxInt64
	}
	return g.ends[partition]
}

// advance notes that a partition was read up to next, and reports whether that is its end.
func (g *goal) advance(partition position.Partition, next types.Offset) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.next[partition] = max(g.next[partition], next)
	if next < g.end(partition) {
		return false
	}
	delete(g.short, partition)
	return true
}

// position returns the offset that a partition was read up to.
func (g *goal) position(partition position.Partition) types.Offset {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.next[partition]
}

func (g *goal) reached() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.ends != nil && g.short != nil && len(g.short) == 0
}

func (g *goal) missing() position.Offsets {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.short)
}
