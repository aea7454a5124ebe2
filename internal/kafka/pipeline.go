package kafka

import (
	"sync"
	"sync/atomic"
)

// maxPipelined bounds the requests of a connection that have started and wait to be answered.
const maxPipelined = 128

// pipeline runs steps in order on a goroutine of its own, which starts with the first step and
// ends in close. Only the connection's goroutine calls its methods. Those that wait rely on the
// steps being cancellable.
type pipeline struct {
	steps      chan func()
	unfinished atomic.Int32
	idle       sync.WaitGroup // counts the unfinished steps too
	runner     sync.WaitGroup

	// broken is for the steps alone: one of them failed, so later replies would be out of order.
	broken bool
}

// tryAdd queues the step unless that would wait.
func (p *pipeline) tryAdd(step func()) bool {
	if p.unfinished.Load() >= maxPipelined {
		return false
	}
	p.add(step)
	return true
}

func (p *pipeline) add(step func()) {
	if p.steps == nil {
		p.steps = make(chan func(), maxPipelined)
		p.runner.Go(p.run)
	}
	p.unfinished.Add(1)
	p.idle.Add(1)
	p.steps <- step
}

func (p *pipeline) run() {
	for step := range p.steps {
		step()
		p.unfinished.Add(-1)
		p.idle.Done()
	}
}

func (p *pipeline) empty() bool { return p.unfinished.Load() == 0 }

func (p *pipeline) drain() { p.idle.Wait() }

// close waits for the queued steps.
func (p *pipeline) close() {
	if p.steps != nil {
		close(p.steps)
		p.runner.Wait()
	}
}
