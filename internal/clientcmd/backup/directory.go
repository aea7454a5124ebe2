package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"highwater/internal/vfs"
)

// What a backup's directory holds.
const (
	manifestName = "manifest.json"
	// pendingName is the manifest of a backup under way, as far as it has come. Only the next backup
	// reads it. It is the first file to be written, and so marks the directory as ours.
	pendingName = "manifest.pending"
	dataName    = "data"
	lockName    = ".lock"
)

// Directory is a backup's directory, locked until Close.
type Directory struct {
	fs   vfs.FS
	path string
	lock *os.File // nil if there is none
}

// Create returns a directory to back up into: an empty one, a new one, or one that holds a backup.
func Create(path string) (*Directory, error) {
	d := &Directory{fs: vfs.OS, path: path}
	if err := vfs.MkdirAll(d.fs, path); err != nil {
		return nil, fmt.Errorf("cannot make the directory %s: %w", path, err)
	}
	if err := d.checkOurs(); err != nil { // before the lock, which would leave a file there
		return nil, err
	}
	return d, d.takeLock(os.O_RDWR|os.O_CREATE, unix.LOCK_EX)
}

// Open returns a directory to read a backup from. It writes nothing, so the medium may be read-only.
func Open(path string) (*Directory, error) {
	d := &Directory{fs: vfs.OS, path: path}
	switch info, err := d.fs.Stat(path); {
	case err != nil:
		return nil, fmt.Errorf("cannot read the backup: %w", err)
	case !info.IsDir:
		return nil, fmt.Errorf("%s is a file; name the directory that holds %s", path, manifestName)
	}
	if err := d.takeLock(os.O_RDONLY, unix.LOCK_SH); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return d, nil
}

// takeLock holds the directory until Close or the end of the process, however it ends.
func (d *Directory) takeLock(flag, how int) error {
	f, err := os.OpenFile(d.join(lockName), flag, 0o640)
	if err != nil {
		return err
	}
	if err = unix.Flock(int(f.Fd()), how|unix.LOCK_NB); err == nil {
		d.lock = f
		return nil
	}
	_ = f.Close() // never written
	if errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("%s is in use by another backup or restore; wait for that to end", d.path)
	}
	return fmt.Errorf("cannot lock %s: %w", d.path, err)
}

// Close gives the lock up.
func (d *Directory) Close() {
	if d.lock != nil {
		_ = d.lock.Close() // never written
	}
}

func (d *Directory) join(name string) string     { return filepath.Join(d.path, name) }
func (d *Directory) dataPath(name string) string { return filepath.Join(d.path, dataName, name) }

// checkOurs refuses a directory that holds something other than a backup.
func (d *Directory) checkOurs() error {
	names, err := d.fs.ReadDir(d.path)
	switch {
	case err != nil:
		return err
	case slices.Contains(names, manifestName):
		_, err := d.readManifest(manifestName)
		return startAnew(err)
	case slices.Contains(names, pendingName):
		return nil
	}
	for _, name := range names {
		if name != lockName && name != pendingName+vfs.TempSuffix && name != "lost+found" {
			return fmt.Errorf("%s holds %q but no %s, so it is not a backup; choose an empty or a new directory", d.path, name, manifestName)
		}
	}
	return nil
}

// startAnew adds the next step to a reason why no backup can follow the one in a directory.
func startAnew(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; back up into a new directory", err)
}

// readManifest returns nil if there is no such file.
func (d *Directory) readManifest(name string) (*manifest, error) {
	data, err := vfs.ReadFile(d.fs, d.join(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	m, err := decodeManifest(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", d.join(name), err)
	}
	return m, nil
}

// finished returns the last backup that came to its end.
func (d *Directory) finished() (*manifest, error) {
	m, err := d.readManifest(manifestName)
	if m != nil || err != nil {
		return m, err
	}
	if _, err := d.fs.Stat(d.join(pendingName)); err == nil {
		return nil, fmt.Errorf("%s is missing, as the backup was interrupted; run `highwater backup` again to finish it", d.join(manifestName))
	}
	return nil, fmt.Errorf("%s is missing, so the directory holds no backup", d.join(manifestName))
}

func (d *Directory) writeManifest(name string, m *manifest) error {
	data, err := m.encode()
	if err != nil {
		return err
	}
	return vfs.WriteFileAtomic(d.fs, d.join(name), data)
}

// syncDataNames must come between finishing a data file and naming it in a manifest.
func (d *Directory) syncDataNames() error { return d.fs.SyncDir(d.join(dataName)) }

// sweep removes the data files that none of the manifests names. Other people's files stay.
func (d *Directory) sweep(manifests ...*manifest) error {
	named := map[string]bool{}
	for _, m := range manifests {
		m.addFileNames(named)
	}
	names, err := d.fs.ReadDir(d.join(dataName))
	for _, name := range names {
		if _, ours := fileNumber(name); ours && !named[name] {
			err = errors.Join(err, d.fs.Remove(d.dataPath(name)))
		}
	}
	return err
}
