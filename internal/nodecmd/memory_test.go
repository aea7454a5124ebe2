package nodecmd

import (
	"errors"
	"math"
	"runtime/debug"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/hashicorp/go-hclog"
)

func TestTheCollectorKeepsWithinTheCap(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	failing := func(err error) memlimit.Provider { return func() (uint64, error) { return 0, err } }
	for name, c := range map[string]struct {
		variable string
		findCap  memlimit.Provider
		want     int64
	}{
		"a cap":      {"", memlimit.Limit(10 << 30), 8 << 30},
		"GOMEMLIMIT": {"off", memlimit.Limit(10 << 30), math.MaxInt64},
		"no cap":     {"", failing(memlimit.ErrNoLimit), math.MaxInt64},
		"no cgroups": {"", failing(errors.New("none")), math.MaxInt64},
	} {
		t.Setenv("GOMEMLIMIT", c.variable)
		debug.SetMemoryLimit(math.MaxInt64)
		limitMemory(c.findCap, hclog.NewNullLogger())
		if got := debug.SetMemoryLimit(-1); got != c.want {
			t.Errorf("%s: the limit is %d, want %d", name, got, c.want)
		}
	}
}
