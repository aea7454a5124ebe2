package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"highwater/internal/vfs"
)

// ReplicaPath returns the directory that a replica has if it is on disk.
func (d *Dir) ReplicaPath(l Label) string { return d.file(l.Name()) }

// CheckLabel returns nil if a replica's directory has this very label. It changes nothing.
func (d *Dir) CheckLabel(want Label) error {
	found, err := d.readLabel(want.Name())
	if err == nil && found != want {
		err = fmt.Errorf("%s holds another replica", d.ReplicaPath(want))
	}
	return err
}

// MendLabel writes a label again if it is damaged or missing, and returns what was wrong. It is for
// a replica that is running, and so knows whose files it has.
func (d *Dir) MendLabel(l Label) (damage, err error) {
	switch err := d.CheckLabel(l); {
	case err == nil:
		return nil, nil
	case errors.Is(err, errDamaged), errors.Is(err, fs.ErrNotExist), d.isNearly(l):
		return err, writeSealed(d.fs, d.labelPath(l), l)
	default:
		return nil, err
	}
}

// RestoreLabel is MendLabel for a replica that is closed, and reports whether it has written the
// label. Only a file that is a single byte off can vouch for the directory.
func (d *Dir) RestoreLabel(l Label) bool {
	return d.CheckLabel(l) != nil && d.isNearly(l) && writeSealed(d.fs, d.labelPath(l), l) == nil
}

// isNearly reports whether a directory's label differs from l in exactly one byte. Any other
// replica's differs in at least two: in a field, and in the checksum.
func (d *Dir) isNearly(l Label) bool {
	found, readErr := vfs.ReadFile(d.fs, d.labelPath(l))
	want, sealErr := seal(l)
	if readErr != nil || sealErr != nil || len(found) != len(want) {
		return false
	}
	differences := 0
	for i := range want {
		if found[i] != want[i] {
			differences++
		}
	}
	return differences == 1
}

func (d *Dir) labelPath(l Label) string { return filepath.Join(d.ReplicaPath(l), labelFile) }
