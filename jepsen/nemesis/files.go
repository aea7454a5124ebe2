package nemesis

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// Patterns for replicas' directories. Those of the coordinators start with @, and are many and small.
const (
	anyReplica   = "*"
	topicReplica = "[^@]*"
)

// lastSegments returns the segment that takes the appends, for each of the replicas.
func lastSegments(dir, replicas string) ([]string, error) {
	segments, err := fs.Glob(os.DirFS(dir), replicas+"/*.log")
	slices.Reverse(segments)
	return slices.CompactFunc(segments, func(a, b string) bool { return path.Dir(a) == path.Dir(b) }), err
}

// chooseFile picks, with equal chances: a last segment, any segment, another file of a
// replica, or one of the node's own files.
func chooseFile(dir string, random *rand.Rand) (string, error) {
	var names []string
	var err error
	replicas := []string{anyReplica, topicReplica}[random.IntN(2)]
	switch random.IntN(4) {
	case 0:
		names, err = lastSegments(dir, replicas)
	case 1:
		names, err = fs.Glob(os.DirFS(dir), replicas+"/*.log")
	case 2:
		patterns := []string{"*.index", "*.checkpoint", "recovery.checkpoint", "synced", "replica.json"}
		names, err = fs.Glob(os.DirFS(dir), replicas+"/"+patterns[random.IntN(len(patterns))])
	}
	if err != nil {
		return "", err
	}
	if len(names) == 0 {
		names = []string{"meta.json", "raft.db", "metadata.db"}
	}
	return names[random.IntN(len(names))], nil
}

func removeFile(dir string, random *rand.Rand) (string, error) {
	name, err := chooseFile(dir, random)
	if err != nil {
		return "", err
	}
	return name, os.Remove(filepath.Join(dir, name))
}

func flipBit(dir string, random *rand.Rand) (string, error) {
	for range 100 {
		name, err := chooseFile(dir, random)
		if err != nil {
			return "", err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return "", err
		}
		if len(data) > 0 { // a kill can leave an empty file
			at, bit := random.IntN(len(data)), random.IntN(8)
			data[at] ^= 1 << bit
			return fmt.Sprintf("%s, bit %d of byte %d", name, bit, at), os.WriteFile(filepath.Join(dir, name), data, 0o600)
		}
	}
	return "", errors.New("the node's files are empty")
}

// tearTails appends to each log what an unfinished write can leave: zeros, noise or stale bytes.
// It cuts nothing off, since a disk that loses synced data is another fault.
func tearTails(dir string, random *rand.Rand) (string, error) {
	segments, err := lastSegments(dir, anyReplica)
	if err != nil || len(segments) == 0 {
		return "", errors.Join(errors.New("the node has no log"), err)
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
