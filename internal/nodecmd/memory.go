package nodecmd

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/hashicorp/go-hclog"

	"highwater/internal/units"
)

// heapPercent leaves the rest of a cgroup's limit to what it counts and Go does not: the program,
// the sockets' buffers and the page cache.
const heapPercent = 80

// limitMemory makes the garbage collector keep within the cap that it is told of, unless GOMEMLIMIT
// is set. Otherwise the heap grows to twice what is in use, whatever the cap.
func limitMemory(findCap memlimit.Provider, logger hclog.Logger) {
	switch limit, err := memlimit.Set(memlimit.WithProvider(findCap), memlimit.WithRatio(heapPercent/100.0)); {
	case err != nil: // as on a system without cgroups
		logger.Debug("found no limit on memory", "reason", err)
	case limit != math.MaxInt64:
		logger.Info("collecting garbage to stay within a limit", "memory", units.FormatSize(limit/units.MiB*units.MiB))
	}
}
