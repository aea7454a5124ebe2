package netns

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

// EXT4_IOC_SHUTDOWN, and the two ways in which it is used here.
const (
	ext4Shutdown = 0x8004587d
	flushFirst   = 0 // EXT4_GOING_FLAGS_DEFAULT
	flushNothing = 2 // EXT4_GOING_FLAGS_NOLOGFLUSH
)

// What the root of a disk holds.
const (
	dataName    = "data"
	ballastName = "ballast"
	canaryName  = "canary"
)

const blockSize = 1024

// disk is an ext4 file system, mounted in no directory: paths reach it through the descriptor.
type disk struct {
	*loop
	size   int64
	root   *os.File // nil while it is not mounted
	failed bool
}

func newDisk(ctx context.Context, size int64) (*disk, error) {
	l, err := newLoop(size)
	if err != nil {
		return nil, err
	}
	d := &disk{loop: l, size: size}
	err = run(exec.CommandContext(ctx, "mkfs.ext4", "-q", "-m", "0", "-b", fmt.Sprint(blockSize), "-i", "8192", l.device.Name()))
	if err == nil {
		err = d.mount()
	}
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (d *disk) path(name string) string { return fmt.Sprintf("/proc/self/fd/%d/%s", d.root.Fd(), name) }

// mount turns off what would make unsynced data durable by luck: the journal's timer, and the
// flush before a rename.
func (d *disk) mount() error {
	if d.root != nil {
		return nil
	}
	config, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return fmt.Errorf("mount %s: %w", d.device.Name(), err)
	}
	defer func() { _ = unix.Close(config) }()
	err = errors.Join(
		unix.FsconfigSetString(config, "source", d.device.Name()),
		unix.FsconfigSetString(config, "commit", "300"),
		unix.FsconfigSetFlag(config, "noauto_da_alloc"),
		unix.FsconfigSetFlag(config, "noinit_itable"))
	if err == nil {
		err = unix.FsconfigCreate(config)
	}
	root := -1
	if err == nil {
		root, err = unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	}
	if err != nil {
		return fmt.Errorf("mount %s: %w", d.device.Name(), err)
	}
	d.root, d.failed = os.NewFile(uintptr(root), d.device.Name()), false
	return nil
}

// unmount waits until the kernel has let go, or the next mount would get the old file system with
// all that it has cached.
func (d *disk) unmount(ctx context.Context) error {
	if d.root == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := d.root.Close()
	d.root = nil
	if err != nil {
		return err
	}
	for {
		if busy, err := d.inUse(); !busy {
			return err
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("%s is still in use: %w", d.device.Name(), ctx.Err())
		}
	}
}

// shutDown stops the file system: every later call on it fails.
func (d *disk) shutDown(how int) error {
	if d.failed {
		return nil
	}
	dir, err := os.Open(d.path("."))
	if err != nil {
		return err
	}
	defer dir.Close()
	// On any other device, the call would stop a disk of this machine.
	if err := d.requireHolds(dir); err != nil {
		return err
	}
	if err := unix.IoctlSetPointerInt(int(dir.Fd()), ext4Shutdown, how); err != nil {
		return fmt.Errorf("shut down the file system on %s: %w", d.device.Name(), err)
	}
	d.failed = true
	return nil
}

// cutPower loses what was not synced. No process may be using the disk: an fsync that races with
// the shutdown can report success for data that is then lost.
func (d *disk) cutPower(ctx context.Context) error {
	if d.root == nil {
		return nil
	}
	// A disk that is full or has failed takes no canary, and then none survives.
	_ = os.WriteFile(d.path(canaryName), []byte("never synced"), 0o600)
	if err := d.shutDown(flushNothing); err != nil {
		return err
	}
	return d.unmount(ctx)
}

// restorePower mounts the disk, and makes sure that the loss of power was real.
func (d *disk) restorePower() error {
	if err := d.mount(); err != nil {
		return err
	}
	if kept, _ := os.ReadFile(d.path(canaryName)); len(kept) > 0 && kept[0] != 0 {
		return fmt.Errorf("the power loss took no effect: %s kept data that was never synced", d.device.Name())
	}
	return nil
}

// fill takes the free blocks for a ballast file. They are never written, so they cost no memory.
func (d *disk) fill(leave int64) error {
	ballast, err := os.OpenFile(d.path(ballastName), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer ballast.Close()
	for taken, step := int64(0), d.size; step >= blockSize; {
		if leave > 0 {
			var space unix.Statfs_t
			if err := unix.Fstatfs(int(ballast.Fd()), &space); err != nil {
				return err
			}
			if step = min(step, int64(space.Bavail)*blockSize-leave); step < blockSize {
				break
			}
		}
		switch err := unix.Fallocate(int(ballast.Fd()), 0, taken, step); {
		case err == nil:
			taken += step
		case errors.Is(err, unix.ENOSPC):
			step /= 2
		case !errors.Is(err, unix.EINTR):
			return fmt.Errorf("fill %s: %w", d.device.Name(), err)
		}
	}
	return ballast.Sync()
}

// heal mounts a failed disk afresh, which no process may be using, and removes the ballast.
func (d *disk) heal(ctx context.Context) error {
	if d.failed {
		if err := d.unmount(ctx); err != nil {
			return err
		}
	}
	if err := d.mount(); err != nil {
		return err
	}
	if err := os.Remove(d.path(ballastName)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return d.sync()
}

func (d *disk) sync() error {
	dir, err := os.Open(d.path("."))
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}

func (d *disk) close() (err error) {
	if d.root != nil {
		err = d.root.Close()
	}
	return errors.Join(err, d.device.Close())
}
