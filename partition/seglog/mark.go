package seglog

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// The mark is a tiny file that names an index up to which the log is durable. It is overwritten
// after each sync of a segment without being synced itself, so it may lag but never leads. It is the
// only witness for the newest frames, and for a segment that lost its end. For frames that were
// committed to the journal instead, a replay raises it.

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

// raiseMark durably has the mark of a log that takes no appends vouch for entry i at least.
func raiseMark(fs vfs.FS, dir string, i types.Index) error {
	path, flag := filepath.Join(dir, markName), os.O_RDWR
	marked, err := readMark(fs, path)
	if absent(err) {
		flag |= os.O_CREATE | os.O_TRUNC
	} else if err != nil {
		return err
	}
	f, err := fs.OpenFile(path, flag)
	if err != nil {
		return err
	}
	err = cmp.Or(f.WriteAt(0, encodeMark(max(marked, i))), f.Sync(), f.Close())
	if err == nil && flag != os.O_RDWR {
		err = fs.SyncDir(dir)
	}
	return err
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
