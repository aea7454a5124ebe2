package netns

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const loopControl = "/dev/loop-control"

// loop is a loop device over an image in memory. Both go when the descriptor and the mount have.
type loop struct {
	device *os.File
	number uint64      // the device's major and minor
	image  unix.Stat_t // tells the image from any other file
}

func newLoop(size int64) (*loop, error) {
	image, err := unix.MemfdCreate("highwater-jepsen-disk", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make a disk image: %w", err)
	}
	defer func() { _ = unix.Close(image) }() // the device holds it
	l := &loop{}
	if err := errors.Join(unix.Ftruncate(image, size), unix.Fstat(image, &l.image)); err != nil {
		return nil, fmt.Errorf("make a disk image: %w", err)
	}
	// Another program may take a free device first.
	for range 100 {
		if l.device, err = attach(image); !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("attach a loop device: %w", err)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(l.device.Fd()), &stat); err != nil {
		return nil, errors.Join(err, l.device.Close())
	}
	l.number = stat.Rdev
	return l, nil
}

func attach(image int) (*os.File, error) {
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	free, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return nil, err
	}
	device, err := os.OpenFile(fmt.Sprint("/dev/loop", free), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	config := unix.LoopConfig{Fd: uint32(image), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	if err := unix.IoctlLoopConfigure(int(device.Fd()), &config); err != nil {
		return nil, errors.Join(err, device.Close())
	}
	return device, nil
}

// requireHolds returns nil only if the file lies on this loop device, and that still has our image.
func (l *loop) requireHolds(f *os.File) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &stat); err != nil {
		return err
	}
	if stat.Dev != l.number {
		return fmt.Errorf("%s is not on the harness's own loop device %s", f.Name(), l.device.Name())
	}
	backing, err := unix.IoctlLoopGetStatus64(int(l.device.Fd()))
	if err != nil {
		return fmt.Errorf("ask %s for its image: %w", l.device.Name(), err)
	}
	if backing.Device != l.image.Dev || backing.Inode != l.image.Ino {
		return fmt.Errorf("%s does not hold the harness's own image", l.device.Name())
	}
	return nil
}

// inUse reports whether a file system still has the device.
func (l *loop) inUse() (bool, error) {
	exclusive, err := os.OpenFile(l.device.Name(), os.O_RDONLY|os.O_EXCL, 0)
	if errors.Is(err, unix.EBUSY) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	return false, exclusive.Close()
}
