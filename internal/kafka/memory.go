package kafka

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"highwater/internal/settings"
	"highwater/internal/units"
)

const (
	// otherFramesBytes is the budget of the frames that are not Produce's.
	otherFramesBytes = 16 * units.MiB
	// unreadRepliesBytes is that of the replies, besides their records, which clients are slow to read.
	unreadRepliesBytes = 32 * units.MiB
	// minRecordsBytes has room for two of the largest batches.
	minRecordsBytes = 32 * units.MiB
	// hugeBytes is more than the slack between Go's memory limit and a small cap is sure to hold.
	hugeBytes = 32 << 20
	// elementBytes estimates what one array element costs, decoded and in the reply.
	elementBytes = 256
	// freeElements, and a frame that fits the read buffer, are free for a connection's only request.
	// So metadata, heartbeats and small fetches never wait for memory.
	freeElements = 128
)

// purpose names one of the node's memory budgets. A request takes from them in this order, so
// requests cannot wait for each other in a circle.
type purpose int

const (
	forProduceCredit purpose = iota // Produce frames that have their memory before their bytes
	forProduce                      // Produce frames, until they are answered
	forOtherCredit                  // those two for the other APIs
	forOtherFrames
	forElements // decoded requests and their replies
	forRecords  // the batches in Fetch replies, and large descriptions
	forUnreadReplies
	purposes
)

// budget is an amount of memory that all connections share, first come first served.
type budget struct {
	size    int
	free    *semaphore.Weighted
	waiters atomic.Int32
}

type budgets [purposes]budget

// budgetSizes makes each budget at least as large as the most that one request can ask of it, but
// for those of frames and replies. One that is larger takes all of its budget, and so runs alone.
func budgetSizes(s settings.Node) [purposes]int64 {
	return [purposes]int64{
		forProduceCredit: s.QueuedRequestBytes / 2,
		forProduce:       s.QueuedRequestBytes,
		forOtherCredit:   otherFramesBytes / 2,
		forOtherFrames:   otherFramesBytes,
		forUnreadReplies: unreadRepliesBytes,
		forElements:      2 * maxElements * elementBytes,
		forRecords:       max(2*s.FetchMaxBytes, minRecordsBytes),
	}
}

func newBudgets(s settings.Node) *budgets {
	var b budgets
	for p, size := range budgetSizes(s) {
		b[p].size, b[p].free = int(size), semaphore.NewWeighted(size)
	}
	return &b
}

// account is what one connection holds of one budget.
type account struct {
	budget *budget
	held   atomic.Int64
}

// take waits until n bytes are free.
func (a *account) take(ctx context.Context, n int) error {
	if a.tryTake(n) {
		return nil
	}
	a.budget.waiters.Add(1)
	defer a.budget.waiters.Add(-1)
	if err := a.budget.free.Acquire(ctx, int64(n)); err != nil {
		return err
	}
	a.held.Add(int64(n))
	return nil
}

// tryTake takes n bytes if they are free and nobody waits for them.
func (a *account) tryTake(n int) bool {
	if n > 0 && !a.budget.free.TryAcquire(int64(n)) {
		return false
	}
	a.held.Add(int64(n))
	return true
}

func (a *account) release(n int) {
	if n > 0 {
		a.held.Add(-int64(n))
		a.budget.free.Release(int64(n))
	}
}

func (a *account) settle() { a.release(int(a.held.Load())) }

// wallet holds a connection's accounts.
type wallet [purposes]account

func (b *budgets) newWallet() *wallet {
	var w wallet
	for p := range w {
		w[p].budget = &b[p]
	}
	return &w
}

// settle gives everything back. The connection must have no request in progress.
func (w *wallet) settle() {
	for p := range w {
		w[p].settle()
	}
}

// inTheWay reports whether a request waits for memory of which this connection holds some.
func (w *wallet) inTheWay() bool {
	for p := range w {
		if w[p].held.Load() > 0 && w[p].budget.waiters.Load() > 0 {
			return true
		}
	}
	return false
}

// collectBefore collects garbage if a huge allocation would pass Go's memory limit. The runtime
// would do so only afterwards, by when a cgroup may have killed the node.
func collectBefore(n int) {
	if n < hugeBytes {
		return
	}
	s := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/gomemlimit:bytes"}}
	if metrics.Read(s); s[0].Value.Uint64()-s[1].Value.Uint64()+uint64(n) > s[2].Value.Uint64() {
		runtime.GC()
	}
}
