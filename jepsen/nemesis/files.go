package nemesis

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/partition/seglog"
)

// Patterns for replicas' directories. Those of the coordinators start with @, and are many and small.
const (
	anyReplica   = "*"
	topicReplica = "[^@]*"
)

var errNoLog = errors.New("the node has no log")

// lastSegments returns the segment that takes the appends, for each of the replicas.
func lastSegments(dir, replicas string) ([]string, error) {
	segments, err := fs.Glob(os.DirFS(dir), replicas+"/*.log")
	slices.Reverse(segments)
	return slices.CompactFunc(segments, func(a, b string) bool { return path.Dir(a) == path.Dir(b) }), err
}

// target picks something in a data directory, and returns its path from there.
type target func(dir string, random *rand.Rand) (string, error)

func pick(names []string, random *rand.Rand) string { return names[random.IntN(len(names))] }

func nodeFile(_ string, random *rand.Rand) (string, error) {
	return pick([]string{"meta.json", "raft.db", "metadata.db", "journal"}, random), nil
}

func replicaDir(dir string, random *rand.Rand) (string, error) {
	segments, err := lastSegments(dir, pick([]string{anyReplica, topicReplica}, random))
	if err != nil || len(segments) == 0 {
		return "", errors.Join(errNoLog, err)
	}
	return path.Dir(pick(segments, random)), nil
}

// replicaFile picks a replica, and then with equal chances its last segment, any segment, or
// another kind of file.
func replicaFile(dir string, random *rand.Rand) (string, error) {
	replica, err := replicaDir(dir, random)
	if err != nil {
		return "", err
	}
	entries, err := os.ReadDir(filepath.Join(dir, replica))
	if err != nil {
		return "", err
	}
	byKind := map[string][]string{}
	for _, e := range entries {
		kind := strings.TrimLeft(e.Name(), "0123456789-")
		byKind[kind] = append(byKind[kind], path.Join(replica, e.Name()))
	}
	segments := byKind[".log"]
	delete(byKind, ".log")
	switch choice := random.IntN(3); {
	case choice == 0:
		return segments[len(segments)-1], nil
	case choice == 1 || len(byKind) == 0:
		return pick(segments, random), nil
	default:
		return pick(byKind[pick(slices.Sorted(maps.Keys(byKind)), random)], random), nil
	}
}

func remove(choose target) edit {
	return func(dir string, random *rand.Rand) (string, error) {
		name, err := choose(dir, random)
		if err != nil {
			return "", err
		}
		return name, os.RemoveAll(filepath.Join(dir, name))
	}
}

func flipBit(choose target) edit {
	return func(dir string, random *rand.Rand) (string, error) {
		for range 100 {
			name, err := choose(dir, random)
			if err != nil {
				return "", err
			}
			info, err := os.Stat(filepath.Join(dir, name))
			if err != nil {
				return "", err
			}
			if info.Size() > 0 { // a kill can leave an empty file
				at, bit := random.Int64N(info.Size()), random.IntN(8)
				return fmt.Sprintf("%s, bit %d of byte %d", name, bit, at), flip(filepath.Join(dir, name), at, bit)
			}
		}
		return "", errors.New("the node's files are empty")
	}
}

// flip writes in place, as the file may be open.
func flip(name string, at int64, bit int) error {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	var b [1]byte
	if _, err = file.ReadAt(b[:], at); err == nil {
		b[0] ^= 1 << bit
		_, err = file.WriteAt(b[:], at)
	}
	return errors.Join(err, file.Close())
}

// frameHeader is how many bytes of a segment come before each entry's data.
const frameHeader = 56

// flipEntries returns an edit that flips a bit in one committed entry of each of the partitions
// that it finds. Used on several nodes, it never takes the same entry twice.
func flipEntries(partitions []string) edit {
	taken := map[string][]types.Index{}
	return func(dir string, random *rand.Rand) (string, error) {
		var flipped []string
		for _, name := range partitions {
			var entries []seglog.Stored
			// An error means that the replica is elsewhere, or that a running node has just removed a file.
			report, err := seglog.Scan(vfs.OS, filepath.Join(dir, name), func(e seglog.Stored) error {
				entries = append(entries, e)
				return nil
			})
			entries = slices.DeleteFunc(entries, func(e seglog.Stored) bool {
				return e.Index > report.Checkpoint || slices.Contains(taken[name], e.Index)
			})
			if err != nil || len(entries) == 0 {
				continue
			}
			e := entries[random.IntN(len(entries))]
			err = flip(e.Path, e.Position+random.Int64N(frameHeader+int64(len(e.Data))), random.IntN(8))
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
				continue
			} else if err != nil {
				return "", err
			}
			taken[name], flipped = append(taken[name], e.Index), append(flipped, fmt.Sprintf("%s:%d", name, e.Index))
		}
		return "in the entries " + strings.Join(flipped, " "), nil
	}
}

// tearTails appends to each log what an unfinished write can leave: zeros, noise or stale bytes.
// It cuts nothing off, since a disk that loses synced data is another fault.
func tearTails(dir string, random *rand.Rand) (string, error) {
	segments, err := lastSegments(dir, anyReplica)
	if err != nil {
		return "", err
	}
	for _, name := range segments {
		file := filepath.Join(dir, name)
		data, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		tail := make([]byte, 1+random.IntN(600))
		switch random.IntN(3) {
		case 0:
			for i := range tail {
				tail[i] = byte(random.Uint32())
			}
		case 1:
			copy(tail, data[random.IntN(len(data)+1):])
		}
		if err := os.WriteFile(file, append(data, tail...), 0o600); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("in %d logs", len(segments)), nil
}
