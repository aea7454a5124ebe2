package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"highwater/internal/raftgroup"
)

// Where the files of a replica go that is no member of its partition any more, but whose records
// may still be wanted.
const (
	// supersededDir holds them until the replica that has taken their place has the log.
	supersededDir = ".superseded"
	// asideDir holds them until an operator deletes them.
	asideDir = "aside"
)

// Supersede makes room for a closed replica's next generation, and keeps its files for now.
func (d *Dir) Supersede(l Label) error {
	if found, err := d.readLabel(l.Name()); err != nil || found != l {
		_, err := d.SetAside(l) // nothing will be able to tell whose they are
		return err
	}
	d.settle(l)
	return d.move(d.file(l.Name()), d.superseded(l))
}

func (d *Dir) superseded(l Label) string { return filepath.Join(d.Path, supersededDir, l.uniqueName()) }

// Superseded lists the replicas that Supersede has kept.
func (d *Dir) Superseded() ([]Label, error) {
	names, err := d.fs.ReadDir(d.file(supersededDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var labels []Label
	for _, name := range names {
		if l, err := d.readLabel(filepath.Join(supersededDir, name)); err == nil && l.uniqueName() == name {
			labels = append(labels, l)
		}
	}
	return labels, err
}

// DiscardSuperseded deletes the files that Supersede has kept.
func (d *Dir) DiscardSuperseded(l Label) error { return d.trash(d.superseded(l), l) }

// SetAsideSuperseded keeps them for good instead, and returns where.
func (d *Dir) SetAsideSuperseded(l Label) (string, error) { return d.setAside(d.superseded(l), l) }

// SetAside keeps a closed replica's files for good, and returns where. That is "" if it has none.
func (d *Dir) SetAside(l Label) (string, error) {
	if found, err := d.readLabel(l.Name()); !d.has(l.Name()) || err == nil && found.TopicID != l.TopicID {
		return "", nil
	}
	d.settle(l)
	return d.setAside(d.file(l.Name()), l)
}

func (d *Dir) setAside(path string, l Label) (string, error) {
	name := filepath.Join(asideDir, l.uniqueName())
	for n := 2; d.has(name); n++ {
		name = filepath.Join(asideDir, fmt.Sprint(l.uniqueName(), "-", n))
	}
	return d.file(name), d.move(path, d.file(name))
}

// Inherit gives a closed replica's files to a later generation, unless that has them already.
func (d *Dir) Inherit(from, heir Label) error {
	switch found, err := d.readLabel(from.Name()); {
	case err == nil && found == heir:
		return nil
	case err == nil && found == from:
		return writeSealed(d.fs, filepath.Join(d.Path, heir.Name(), labelFile), heir)
	case err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged):
		return fmt.Errorf("%w: %s no longer holds the copy that the partition was recovered from", raftgroup.ErrLostState, d.file(from.Name()))
	default:
		return err
	}
}
