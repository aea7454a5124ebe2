package partition

import (
	"fmt"
	"sync"
	"time"

	"highwater/fsm"
	"highwater/internal/notify"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
	"highwater/partition/seglog"
)

// A restart replays the entries that follow the last checkpoint. These bound that work.
const (
	checkpointBytes = 16 << 20
	entryCost       = 256 // what replaying an entry costs besides its bytes
	// A replica that is written to slowly gets a checkpoint too, or thousands of them would add up.
	staleCheckpointBytes = 256 << 10
	staleCheckpointAge   = time.Minute
)

// checkpointer saves the state machine now and then, without making it wait for the disk.
type checkpointer struct {
	log  *seglog.Log
	wake chan struct{}

	// Guarded by the replica's lock.
	lastIndex types.Index
	lastTime  time.Time
	lastSize  int
	since     int // bytes applied since the last

	mu    sync.Mutex // guards queue
	queue []seglog.Checkpoint
}

func (c *checkpointer) init(log *seglog.Log, recovered types.Index) {
	c.log, c.wake, c.lastIndex, c.lastTime = log, make(chan struct{}, 1), recovered, time.Now()
}

// count notes an applied entry. A large state is saved less often, so that it stays a small part
// of what is written.
func (c *checkpointer) count(state *fsm.State, size int) {
	if c.since += size + entryCost; c.since >= max(checkpointBytes, 8*c.lastSize) {
		c.take(state)
	}
}

func (c *checkpointer) takeIfStale(state *fsm.State) {
	if c.since >= max(staleCheckpointBytes, c.lastSize) && time.Since(c.lastTime) >= staleCheckpointAge {
		c.take(state)
	}
}

// take queues a checkpoint, unless the last one is of this very state.
func (c *checkpointer) take(state *fsm.State) {
	if state.Applied().Index > c.lastIndex {
		c.takeBase(state)
	}
}

// takeBase queues the state before a segment's first entry, which the log keeps with that segment.
func (c *checkpointer) takeBase(state *fsm.State) {
	at := state.Applied()
	if at.Index == 0 {
		return
	}
	encoded := state.Checkpoint()
	c.lastIndex, c.lastTime, c.lastSize, c.since = at.Index, time.Now(), len(encoded), 0
	c.mu.Lock()
	c.queue = append(c.queue, seglog.Checkpoint{Index: at.Index, Term: at.Term, State: encoded})
	c.mu.Unlock()
	notify.Poke(c.wake)
}

func (c *checkpointer) run(group *raftgroup.Group) {
	for {
		select {
		case <-c.wake:
			if err := c.saveQueued(); err != nil {
				group.Fail(err)
			}
		case <-group.Done():
			return
		}
	}
}

// saveQueued keeps their order, so that a restart replays, and takes again, any that was not saved.
func (c *checkpointer) saveQueued() error {
	c.mu.Lock()
	queue := c.queue
	c.queue = nil
	c.mu.Unlock()
	for _, checkpoint := range queue {
		if err := c.log.SaveCheckpoint(checkpoint); err != nil {
			return fmt.Errorf("save the checkpoint at index %d: %w", checkpoint.Index, err)
		}
	}
	return nil
}
