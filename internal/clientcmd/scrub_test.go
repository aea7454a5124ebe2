package clientcmd

import (
	"testing"
	"time"

	"highwater/internal/admin"
)

func TestWhichNodesAScrubWaitsFor(t *testing.T) {
	const running, done, silent, down = admin.ScrubRunning, admin.ScrubDone, admin.ScrubSilent, admin.ScrubDown
	// A node answers once a second, and has two and a half to come back.
	for name, c := range map[string]struct {
		answers []admin.ScrubState // the last of which ends the scrub
		want    admin.ScrubState
	}{
		"a slow one":              {[]admin.ScrubState{running, running, running, running, running, done}, done},
		"one that was never up":   {[]admin.ScrubState{down}, down},
		"one that is starting":    {[]admin.ScrubState{silent, silent, running, done}, done},
		"one that restarts":       {[]admin.ScrubState{running, down, silent, running, done}, done},
		"one that dies":           {[]admin.ScrubState{running, silent, down, down}, down},
		"one that is never ready": {[]admin.ScrubState{silent, silent, silent, silent}, silent},
	} {
		tracker, now := newScrubTracker(2500*time.Millisecond), time.Now()
		for i, state := range c.answers {
			// Node 2 is done at once, and then restarts.
			other := admin.NodeScrub{ID: 2, State: running}
			if i == 0 {
				other.State = done
			}
			status, finished := tracker.update(admin.ScrubStatus{Nodes: []admin.NodeScrub{{ID: 1, State: state}, other}}, now)
			if last := i == len(c.answers)-1; finished != last || last && status.Nodes[0].State != c.want {
				t.Errorf("%s: after answer %d, finished is %t with %+v", name, i, finished, status)
			}
			now = now.Add(time.Second)
		}
	}
}
