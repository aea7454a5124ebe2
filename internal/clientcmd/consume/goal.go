package consume

import (
	"maps"
	"math"
	"sync"

	"highwater/internal/clientcmd/position"
	"highwater/internal/types"
)

// goal knows which partitions are still short of where reading stops.
type goal struct {
	ends position.Offsets // exclusive; nil when following for ever

	mu    sync.Mutex       // guards short, which a group changes from its own goroutine
	short position.Offsets // the end of each partition still to finish; nil while nothing is assigned
}

// assign sets the partitions to read, with the offset that each starts at.
func (g *goal) assign(starts position.Offsets) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.short = position.Offsets{}
	for partition, start := range starts {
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
	if next < g.end(partition) {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.short, partition)
	return true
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
