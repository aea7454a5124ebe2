package vagrant

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"highwater/internal/types"
	"highwater/jepsen/host"
)

// PowerOff implements [host.Disks] by cutting the power of the whole machines.
func (c *Cluster) PowerOff(ctx context.Context, ids []types.NodeID) error {
	return c.onEach(ids, func(m *machine) error { return m.powerOff(ctx) })
}

// PowerOn implements [host.Disks]. Network faults outlast a power loss. Disk and clock faults do not.
func (c *Cluster) PowerOn(ctx context.Context, ids []types.NodeID) error {
	if err := c.onEach(ids, func(m *machine) error { return m.powerOn(ctx) }); err != nil {
		return err
	}
	return c.applyNetwork(ctx)
}

// FillDisk implements [host.Disks].
func (c *Cluster) FillDisk(ctx context.Context, id types.NodeID, leave int64) error {
	return c.act(ctx, id, "fill-disk", strconv.FormatInt(leave, 10))
}

// FailDisk implements [host.Disks]. Writes fail when they reach the device, so at the latest in fsync.
func (c *Cluster) FailDisk(ctx context.Context, id types.NodeID) error {
	return c.act(ctx, id, "fail-disk")
}

// HealDisk implements [host.Disks].
func (c *Cluster) HealDisk(ctx context.Context, id types.NodeID) error {
	return unlessOff(c.act(ctx, id, "heal-disk"))
}

// Wipe implements [host.Disks].
func (c *Cluster) Wipe(ctx context.Context, id types.NodeID) error {
	return c.act(ctx, id, "wipe")
}

// ReadFiles implements [host.Disks] on a local copy, which it then deletes.
func (c *Cluster) ReadFiles(ctx context.Context, id types.NodeID, read func(dir string) error) error {
	dir, err := os.MkdirTemp(c.scratch, "data-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // Close tries again, and reports it
	err = c.on(id, func(m *machine) error {
		return pipe(
			func(w io.Writer) error { return m.stream(ctx, nil, w, "export") },
			func(r io.Reader) error { return unpack(r, dir) })
	})
	if err != nil {
		return err
	}
	return read(dir)
}

// EditFiles implements [host.Disks] by replacing the data directory with an edited copy.
func (c *Cluster) EditFiles(ctx context.Context, id types.NodeID, edit func(dir string) error) error {
	return c.ReadFiles(ctx, id, func(dir string) error {
		if err := edit(dir); err != nil {
			return err
		}
		return c.on(id, func(m *machine) error {
			return pipe(
				func(w io.Writer) error { return pack(w, dir) },
				func(r io.Reader) error { return m.stream(ctx, r, nil, "import") })
		})
	})
}

// EditLiveFiles is not supported, since edits are made on a copy.
func (*Cluster) EditLiveFiles(context.Context, types.NodeID, func(string) error) error {
	return host.ErrUnsupported
}

// pipe runs write and read at once, the one feeding the other. A failure of either ends both.
func pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		w.CloseWithError(err)
		written <- err
	}()
	err := read(r)
	if err == nil {
		_, err = io.Copy(io.Discard, r) // tar pads an archive past its end
	}
	r.CloseWithError(err)
	return cmp.Or(err, <-written)
}

func pack(w io.Writer, dir string) error {
	archive := tar.NewWriter(w)
	if err := archive.AddFS(os.DirFS(dir)); err != nil {
		return err
	}
	return archive.Close()
}

// unpack writes an archive's directories and plain files under dir, and nowhere else.
func unpack(r io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	archive := tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := filepath.Clean(header.Name)
		switch header.Typeflag {
		case tar.TypeDir:
			err = root.MkdirAll(name, 0o755)
		case tar.TypeReg:
			err = unpackFile(root, name, archive)
		default:
			err = fmt.Errorf("%q is neither a plain file nor a directory", name)
		}
		if err != nil {
			return err
		}
	}
}

func unpackFile(root *os.Root, name string, content io.Reader) error {
	file, err := root.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
