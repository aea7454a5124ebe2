package diskspace

import "testing"

func TestLevelsFollowTheFreeSpace(t *testing.T) {
	const floor = 1600
	level := Ample
	for _, step := range []struct {
		free int64
		want Level
	}{
		{1600, Ample}, {1599, Low}, {1799, Low}, {800, Low}, {799, Scarce}, {100, Scarce}, {99, Exhausted}, {1700, Low}, {1800, Ample},
	} {
		if level = level.next(step.free, floor); level != step.want {
			t.Fatalf("with %d bytes free the level is %v, want %v", step.free, level, step.want)
		}
	}
	if level := Low.next(0, 0); level != Ample {
		t.Fatalf("without a floor the level is %v", level)
	}
}
