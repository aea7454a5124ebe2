package kafka

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"highwater/internal/units"
)

// A description can be far larger than the request for it, and so is paid for from the budget of records.
const (
	// freeDescribedBytes lets a small description pass the fetches that wait.
	freeDescribedBytes = 64 * units.KiB
	// maxDescribedBytes is where a reply stops describing groups or transactions.
	maxDescribedBytes = 16 * units.MiB
	// maxConfigured bounds the resources whose settings one reply lists, and configuredBytes is the memory of each.
	maxConfigured   = 10_000
	configuredBytes = 8 * units.KiB
)

// codeAskAgain makes Kafka's admin clients repeat a request for just the groups or transactions that got it.
var codeAskAgain = kerr.CoordinatorLoadInProgress.Code

// described counts the bytes that a reply's descriptions take once they are encoded.
type described struct{ atomic.Int64 }

func (d *described) full() bool { return d.Load() >= maxDescribedBytes }

// reserve waits for the memory of a description, once in a request. One that is larger than the budget runs alone.
func (c call) reserve(ctx context.Context, bytes int64) error {
	if bytes <= freeDescribedBytes {
		return nil
	}
	return c.records.take(ctx, min(int(bytes), c.records.budget.size))
}

// reserveConfigs is reserve for the settings of n resources.
func (c call) reserveConfigs(ctx context.Context, n int) error {
	if err := checkConfigured(n); err != nil {
		return err
	}
	return c.reserve(ctx, int64(n)*configuredBytes)
}

func checkConfigured(n int) error {
	if n > maxConfigured {
		return refuse(kerr.PolicyViolation, "a request takes at most %d resources, not %d", maxConfigured, n)
	}
	return nil
}
