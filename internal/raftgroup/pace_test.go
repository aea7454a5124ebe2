package raftgroup

import "testing"

func TestAFollowerIsChargedOnlyForWhatShrinksItsBacklog(t *testing.T) {
	var p pacer
	for _, step := range []struct {
		size     int
		appended int64
		want     int
	}{{100, 5000, 0}, {100, 5000, 100}, {100, 5030, 70}, {100, 5500, 0}, {100, 5500, 100}} {
		if got := p.charge(2, step.size, step.appended); got != step.want {
			t.Fatalf("%+v is charged %d", step, got)
		}
	}
}
