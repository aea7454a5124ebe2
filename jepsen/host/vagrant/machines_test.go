//go:build vagrant

// This test needs the machines to be up: `make test-vagrant`.

package vagrant

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/host"
)

const guestData = "/var/lib/highwater-jepsen/disk/data"

// lab is an open cluster, with ways to observe it that do not go through guest.sh.
type lab struct {
	*testing.T
	*Cluster
}

func (l lab) shell(id types.NodeID, script string) (string, error) {
	var out strings.Builder
	err := l.machines[id-1].ssh.run(l.Context(), nil, &out, "sh", "-c", script)
	return strings.TrimSpace(out.String()), err
}

func (l lab) mustShell(id types.NodeID, script string) string {
	l.Helper()
	out, err := l.shell(id, script)
	must(l, err)
	return out
}

// fetch asks for a node's /healthz from another node, or from here, and returns how long it took.
func (l lab) fetch(from, to types.NodeID) (time.Duration, error) {
	limit := l.info.Scale(2 * time.Second)
	if from == host.Clients {
		conn, err := net.DialTimeout("tcp", l.info.Nodes[to-1].Address, limit)
		if err == nil {
			err = conn.Close()
		}
		return 0, err
	}
	seconds, err := l.shell(from, fmt.Sprintf("curl -sSf -o /dev/null -w %%{time_total}s -m %f http://%s/healthz",
		limit.Seconds(), l.machines[to-1].config["http-listen"]))
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(seconds)
}

func (l lab) awaitReach(from, to types.NodeID) {
	l.Helper()
	for deadline := time.Now().Add(l.info.Scale(30 * time.Second)); ; time.Sleep(200 * time.Millisecond) {
		if _, err := l.fetch(from, to); err == nil {
			return
		} else if time.Now().After(deadline) {
			l.Fatalf("%d does not reach %d: %v", from, to, err)
		}
	}
}

func (l lab) wantCut(from, to types.NodeID) {
	l.Helper()
	if _, err := l.fetch(from, to); err == nil {
		l.Errorf("%d still reaches %d", from, to)
	}
}

func (l lab) wantRunning(id types.NodeID, want bool) {
	l.Helper()
	if got, err := l.Running(l.Context(), id); err != nil || got != want {
		l.Fatalf("Running(%d) = %v, %v; want %v", id, got, err, want)
	}
}

func TestFaultsTakeEffectAndHeal(t *testing.T) {
	c, err := Open(t.Context(), Options{Dir: "../../.."})
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	must(t, c.Install(t.Context(), host.Program{Binary: "../../../bin/guest/highwater-node"}))

	for _, step := range []struct {
		name string
		run  func(lab)
	}{
		{"signals", testSignals}, {"network", testNetwork}, {"clock", testClock},
		{"disk", testDisk}, {"files", testFiles}, {"power", testPower},
	} {
		t.Run(step.name, func(t *testing.T) {
			for _, id := range c.info.IDs() {
				must(t, c.Start(t.Context(), id))
				lab{t, c}.awaitReach(id, id)
			}
			step.run(lab{t, c})
		})
	}
}

func testSignals(l lab) {
	ctx := l.Context()
	must(l, l.Pause(ctx, 1))
	l.wantRunning(1, true)
	l.wantCut(2, 1)
	must(l, l.Resume(ctx, 1))
	l.awaitReach(2, 1)

	must(l, errors.Join(l.Kill(ctx, 1), l.Kill(ctx, 1), l.Stop(ctx, 2), l.Stop(ctx, 2), l.Resume(ctx, 2)))
	l.wantRunning(1, false)
	l.wantRunning(2, false)
	var log strings.Builder
	if err := l.CopyLog(ctx, 2, &log); err != nil || log.Len() == 0 {
		l.Errorf("the log has %d bytes: %v", log.Len(), err)
	}
}

func testNetwork(l lab) {
	ctx := l.Context()
	must(l, l.Partition(ctx, []host.Link{{From: 1, To: 2}, {From: host.Clients, To: 3}}))
	must(l, l.Partition(ctx, []host.Link{{From: 2, To: host.Clients}}))
	l.wantCut(1, 2)
	l.wantCut(host.Clients, 2)
	l.wantCut(host.Clients, 3)
	l.awaitReach(2, 3)
	l.awaitReach(host.Clients, 1)
	must(l, l.HealNetwork(ctx))

	const late = 300 * time.Millisecond
	must(l, errors.Join(l.Lose(ctx, 3, 1), l.Delay(ctx, 1, late, 0)))
	// A handshake and a request are two round trips.
	if took, err := l.fetch(2, 1); err != nil || took < 4*late {
		l.Errorf("a request over the slow link took %v: %v", took, err)
	}
	must(l, l.Lose(ctx, 3, 100))
	l.wantCut(2, 3)
	l.awaitReach(host.Clients, 3)

	must(l, l.HealNetwork(ctx))
	l.awaitReach(2, 3)
	if queues := l.mustShell(2, "tc qdisc show"); strings.Contains(queues, "netem") {
		l.Errorf("a delay is left: %s", queues)
	}
}

func testClock(l lab) {
	for _, offset := range []time.Duration{36 * time.Hour, -time.Hour, 0} {
		must(l, l.ShiftClock(l.Context(), 1, offset))
		seconds, err := strconv.ParseInt(l.mustShell(1, "date +%s"), 10, 64)
		must(l, err)
		if ahead := time.Until(time.Unix(seconds, 0)); (ahead - offset).Abs() > time.Minute {
			l.Errorf("the clock is %v ahead, want %v", ahead, offset)
		}
	}
}

func testDisk(l lab) {
	ctx := l.Context()
	const write = "dd if=/dev/zero of=" + guestData + "/probe bs=64K count=16 conv=fsync && rm " + guestData + "/probe"
	l.mustShell(3, "cd "+guestData+" && echo kept >kept && sync kept .")
	fill := func(ctx context.Context, id types.NodeID) error { return l.FillDisk(ctx, id, 512<<10) }
	for _, harm := range []func(context.Context, types.NodeID) error{fill, l.FailDisk} {
		must(l, harm(ctx, 3))
		_, err := l.shell(3, write)
		if err == nil {
			l.Error("a write succeeded")
		}
		l.Log(err)
		must(l, l.HealDisk(ctx, 3))
		l.mustShell(3, write)
	}
	if got := l.mustShell(3, "cd "+guestData+" && cat kept && rm kept"); got != "kept" {
		l.Errorf("a synced file holds %q", got)
	}
}

func testFiles(l lab) {
	ctx := l.Context()
	must(l, l.Stop(ctx, 3))
	l.mustShell(3, "touch "+guestData+"/doomed")
	must(l, l.EditFiles(ctx, 3, func(dir string) error {
		return errors.Join(os.Remove(filepath.Join(dir, "doomed")), os.WriteFile(filepath.Join(dir, "new"), []byte("edited"), 0o644))
	}))
	if got := l.mustShell(3, "cd "+guestData+" && test -s meta.json -a ! -e doomed && cat new && rm new"); got != "edited" {
		l.Errorf("the new file holds %q", got)
	}
}

func testPower(l lab) {
	ctx := l.Context()
	one := []types.NodeID{1}
	boot := l.mustShell(1, "cat /proc/sys/kernel/random/boot_id")
	must(l, l.Partition(ctx, []host.Link{{From: 2, To: 1}}))
	l.mustShell(1, "cd "+guestData+" && touch unsynced && echo kept >synced && sync synced . && echo lost >unsynced")
	must(l, errors.Join(l.PowerOff(ctx, one), l.PowerOff(ctx, one)))
	l.wantRunning(1, false)
	must(l, errors.Join(l.PowerOn(ctx, one), l.PowerOn(ctx, one)))

	l.wantRunning(1, false)
	if l.mustShell(1, "cat /proc/sys/kernel/random/boot_id") == boot {
		l.Error("the machine did not boot again")
	}
	if got := l.mustShell(1, "cd "+guestData+" && cat synced unsynced"); got != "kept" {
		l.Errorf("the files hold %q, want only what was synced", got)
	}
	must(l, l.Start(ctx, 1))
	l.awaitReach(3, 1)
	l.wantCut(2, 1)

	must(l, errors.Join(l.Kill(ctx, 1), l.Wipe(ctx, 1)))
	if left := l.mustShell(1, "ls -A "+guestData); left != "" {
		l.Errorf("a wipe left %q", left)
	}
}
