package datadir

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"strings"

	"highwater/internal/raftgroup"
	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/partition/seglog"
)

const labelFile = "replica.json"

// Label says whose records a replica's directory holds. Its name cannot: a topic that is deleted
// and made again has the same one.
type Label struct {
	Cluster    string            `json:"cluster_id"`
	Topic      string            `json:"topic"`
	TopicID    types.TopicID     `json:"topic_id"`
	Serial     types.TopicSerial `json:"topic_serial"`
	Partition  types.PartitionID `json:"partition"`
	Generation types.Generation  `json:"generation,omitempty"`
}

// Name returns the name of the replica's directory, such as "orders-0".
func (l Label) Name() string { return fmt.Sprintf("%s-%d", l.Topic, l.Partition) }

// uniqueName tells the replica from all others that the node has had, within a file name's length.
func (l Label) uniqueName() string {
	return fmt.Sprintf("%.200s-%d.%d.%d", l.Topic, l.Partition, l.Serial, l.Generation)
}

// Group returns the replica's Raft group.
func (l Label) Group() types.RaftGroup { return l.Serial.Group(l.Partition) }

// replicaDirs returns the names of the directories that have a label.
func (d *Dir) replicaDirs() ([]string, error) {
	names, err := d.fs.ReadDir(d.Path)
	var labelled []string
	for _, name := range names {
		if _, err := d.fs.Stat(filepath.Join(d.Path, name, labelFile)); err == nil {
			labelled = append(labelled, name)
		}
	}
	return labelled, err
}

func (d *Dir) readLabel(name string) (Label, error) {
	var l Label
	err := readSealed(d.fs, filepath.Join(d.Path, name, labelFile), &l)
	return l, err
}

// Replicas lists the replicas of this cluster that are on disk. A directory that it cannot vouch
// for is left out, and so is never deleted.
func (d *Dir) Replicas() ([]Label, error) {
	names, err := d.replicaDirs()
	var labels []Label
	for _, name := range names {
		if l, err := d.readLabel(name); err == nil && l.Cluster == d.Identity.Cluster && l.Name() == name {
			labels = append(labels, l)
		}
	}
	return labels, err
}

// Claim returns the directory of a replica, which it makes and labels if need be.
func (d *Dir) Claim(want Label) (string, error) {
	path := d.file(want.Name())
	claiming := &d.claiming[byte(crc32.ChecksumIEEE([]byte(strings.ToLower(want.Name()))))]
	claiming.Lock()
	defer claiming.Unlock()
	switch found, err := d.readLabel(want.Name()); {
	case err == nil && found == want:
		return path, d.fs.SyncDir(d.Path) // an earlier run may have died just before that
	case err == nil && found.TopicID == want.TopicID && found.Cluster == want.Cluster:
		return "", fmt.Errorf("%w: %s holds generation %d, not %d", raftgroup.ErrLostState, path, found.Generation, want.Generation)
	case err == nil && found.Topic != want.Topic && strings.EqualFold(found.Topic, want.Topic):
		return "", fmt.Errorf("this file system ignores case, so topic %q cannot be stored beside %q; delete the one that is not needed", want.Topic, found.Topic)
	case err == nil:
		return "", fmt.Errorf("%s holds topic %q with id %s of cluster %s, not id %s; move it out of the data directory",
			path, found.Topic, found.TopicID, found.Cluster, want.TopicID)
	case errors.Is(err, errDamaged):
		return "", fmt.Errorf("%w: %w", raftgroup.ErrLostState, err)
	case !errors.Is(err, fs.ErrNotExist):
		return "", err
	}
	if err := d.fs.Mkdir(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if hasLog, err := seglog.Exists(d.fs, path); err != nil {
		return "", err
	} else if hasLog {
		return "", fmt.Errorf("%w: %s holds a log, but its %s is missing", raftgroup.ErrLostState, path, labelFile)
	}
	if err := writeSealed(d.fs, filepath.Join(path, labelFile), want); err != nil {
		return "", err
	}
	return path, d.fs.SyncDir(d.Path)
}

// Discard deletes the directory of a replica that is closed, if it has this very label. One rename
// takes it out of sight, so that a crash never leaves half a replica.
func (d *Dir) Discard(l Label) error {
	if found, err := d.readLabel(l.Name()); errors.Is(err, fs.ErrNotExist) || err == nil && found != l {
		return nil
	} else if err != nil {
		return err
	}
	return d.trash(d.file(l.Name()), l)
}

func (d *Dir) trash(path string, l Label) error {
	doomed := filepath.Join(d.file(trashDir), l.uniqueName())
	if err := d.move(path, doomed); err != nil {
		return err
	}
	return d.removeAll(doomed)
}

// move renames durably, into a directory that it makes if need be.
func (d *Dir) move(from, to string) error {
	if err := vfs.MkdirAll(d.fs, filepath.Dir(to)); err != nil {
		return err
	}
	if err := d.fs.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(d.fs.SyncDir(filepath.Dir(to)), d.fs.SyncDir(filepath.Dir(from)))
}

func (d *Dir) emptyTrash() error {
	if !d.has(trashDir) {
		return nil
	}
	return d.removeAll(d.file(trashDir))
}

func (d *Dir) removeAll(path string) error {
	if d.fs.Remove(path) == nil {
		return nil
	}
	names, err := d.fs.ReadDir(path)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := d.removeAll(filepath.Join(path, name)); err != nil {
			return err
		}
	}
	return d.fs.Remove(path)
}
