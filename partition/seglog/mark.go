package seglog

import (
	"errors"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// The mark is a tiny file that names an index up to which the log is durable. It is overwritten
// after each sync without being synced itself, so it may lag but never leads. It is the only
// witness for the newest frames, and for a segment that lost its end.

func encodeMark(synced types.Index) []byte {
	return appendChecksum(appendUint64s(preamble(markMagic), uint64(synced)))
}

func decodeMark(b []byte) (types.Index, error) {
	r, err := unwrap(markMagic, b, 8)
	if err != nil {
		return 0, err
	}
	if len(r) != 8 {
		return 0, errors.New("the file is too long")
	}
	return types.Index(r.uint64()), nil
}

func readMark(fs vfs.FS, path string) (types.Index, error) {
	b, err := vfs.ReadFile(fs, path)
	if err != nil {
		return 0, err
	}
	synced, err := decodeMark(b)
	return synced, blame(path, err)
}

// mark is the open file.
type mark struct {
	file  vfs.File
	dirty bool
}

func (m *mark) set(synced types.Index) error {
	m.dirty = true
	return m.file.WriteAt(0, encodeMark(synced))
}

func (m *mark) sync() error {
	if !m.dirty {
		return nil
	}
	m.dirty = false
	return m.file.Sync()
}
