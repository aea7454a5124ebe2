package netns

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"highwater/internal/types"
	"highwater/jepsen/host"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, nodes int) *cluster {
	t.Helper()
	if err := Check(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	c, err := Open(Options{Nodes: nodes, DiskBytes: 16 << 20})
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c.(*cluster)
}

func write(path string, sync bool) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.WriteString(strings.Repeat("x", 64<<10)); err != nil || !sync {
		return err
	}
	return f.Sync()
}

func size(path string) int {
	data, _ := os.ReadFile(path)
	return len(data)
}

func TestPowerLossKeepsOnlyWhatWasSynced(t *testing.T) {
	c := open(t, 1)
	d, one := c.disks[0], []types.NodeID{1}
	for range 3 {
		must(t, write(d.path("synced"), true))
		must(t, write(d.path("unsynced"), false))
		must(t, c.PowerOff(t.Context(), one))
		must(t, c.PowerOn(t.Context(), one))
		if synced, unsynced := size(d.path("synced")), size(d.path("unsynced")); synced != 64<<10 || unsynced != 0 {
			t.Fatalf("kept %d synced bytes and %d unsynced ones", synced, unsynced)
		}
	}
}

func TestFullAndFailingDisksRefuseWritesUntilHealed(t *testing.T) {
	c := open(t, 1)
	d := c.disks[0]
	must(t, write(d.path("before"), true))
	fill := func(ctx context.Context, id types.NodeID) error { return c.FillDisk(ctx, id, 0) }
	for want, harm := range map[error]func(context.Context, types.NodeID) error{syscall.ENOSPC: fill, syscall.EIO: c.FailDisk} {
		must(t, harm(t.Context(), 1))
		if err := write(d.path("during"), true); !errors.Is(err, want) {
			t.Errorf("a write gave %v, want %v", err, want)
		}
		must(t, c.HealDisk(t.Context(), 1))
		must(t, write(d.path("after"), true))
		if size(d.path("before")) == 0 {
			t.Error("synced data is gone")
		}
	}
}

func TestADiskIsFilledUpToWhatIsToBeLeft(t *testing.T) {
	const leave = 96 << 10
	c := open(t, 1)
	must(t, c.FillDisk(t.Context(), 1, leave))
	must(t, write(c.disks[0].path("fits"), true))
	if err := write(c.disks[0].path("does not"), true); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a write past the %d bytes gave %v", leave, err)
	}
}

// The foreign file system is a second disk of this test, and only the check is called.
func TestShutdownIsOnlyForTheDisksOwnDevice(t *testing.T) {
	c := open(t, 2)
	dir, err := os.Open(c.disks[0].path("."))
	must(t, err)
	defer dir.Close()
	must(t, c.disks[0].requireHolds(dir))
	if c.disks[1].requireHolds(dir) == nil {
		t.Error("a directory on another device passed")
	}
	swapped := *c.disks[0].loop
	swapped.image = c.disks[1].image
	if swapped.requireHolds(dir) == nil {
		t.Error("a device with another image passed")
	}
}

func TestNothingShowsOnTheMachine(t *testing.T) {
	c := open(t, 1)
	if _, err := net.InterfaceByName(portOf(1)); err == nil {
		t.Error("a node's link is among the machine's interfaces")
	}
	mounts, err := os.ReadFile("/proc/self/mounts")
	must(t, err)
	if device := c.disks[0].device.Name(); strings.Contains(string(mounts), device+" ") {
		t.Errorf("%s is among the machine's mounts", device)
	}
	if _, err := os.Stat(filepath.Join(c.disks[0].path("."), "lost+found")); err != nil {
		t.Errorf("the disk is not mounted: %v", err)
	}
}

func TestNetworkFaults(t *testing.T) {
	c, ctx := open(t, 2), t.Context()
	address := addressOf(2).String() + ":7"
	var listener net.Listener
	must(t, c.spaces[2].do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	defer listener.Close()
	connect := func(from types.NodeID, patience time.Duration) error {
		return c.spaces[from].do(func() error {
			conn, err := net.DialTimeout("tcp", address, patience)
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
	const short, long = 200 * time.Millisecond, 30 * time.Second
	for name, harm := range map[string]func() error{
		"partition": func() error { return c.Partition(ctx, []host.Link{{From: 1, To: 2}}) },
		"loss":      func() error { return c.Lose(ctx, 1, 100) },
		"delay":     func() error { return c.Delay(ctx, 1, short, 0) },
	} {
		must(t, harm())
		if connect(1, short) == nil {
			t.Errorf("%s: node 1 reached node 2 at once", name)
		}
		must(t, connect(host.Clients, long))
		if name == "delay" {
			must(t, connect(1, long))
		}
		must(t, c.HealNetwork(ctx))
		must(t, connect(1, long))
	}
}
