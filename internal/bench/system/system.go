package system

import (
	"context"
	"time"

	"highwater/internal/clientcmd/bench"
)

// Replicas is the number of nodes in a cluster, and of copies of each partition.
const Replicas = 3

// Patience is how long anything may go without progress.
const Patience = time.Minute

// Cluster serves one run, with one topic.
type Cluster interface {
	// Create makes the topic, and waits until all its replicas are in sync.
	Create(ctx context.Context, partitions int) (bench.Topic, error)
	// Pids returns the nodes' processes, or nothing if they are not known.
	Pids() []int
	// Close leaves the system idle or stopped. The data of one that was given a directory stays there.
	Close() error
}
