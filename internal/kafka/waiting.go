package kafka

import (
	"fmt"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// defaultTimeout applies to a request that names none. It is the clients' usual limit.
	defaultTimeout = 30 * time.Second
	maxTimeout     = 5 * time.Minute
	// lookupTimeout bounds what a client expects at once. It is below their limits, so that they
	// hear which partitions are in trouble.
	lookupTimeout = 5 * time.Second
	// maxConcurrentSteps bounds the goroutines of one request.
	maxConcurrentSteps = 32
)

// timeout returns how long a request with this timeout field may take.
func timeout(millis int32) time.Duration {
	if millis <= 0 {
		return defaultTimeout
	}
	return min(time.Duration(millis)*time.Millisecond, maxTimeout)
}

// concurrently runs steps that each wait for other nodes, so that their round trips overlap.
// A panic in one of them is raised again in the caller, whose connection it then costs.
func concurrently(steps []func()) {
	if len(steps) == 1 {
		steps[0]()
		return
	}
	var group errgroup.Group
	group.SetLimit(maxConcurrentSteps)
	for _, step := range steps {
		group.Go(func() (err error) {
			defer func() {
				if v := recover(); v != nil {
					err = fmt.Errorf("%v\n%s", v, debug.Stack())
				}
			}()
			step()
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		panic(err)
	}
}
