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

// mark writes the file. It opens it each time, which costs little beside the sync that came before,
// and spares a node with thousands of logs as many descriptors.
type mark struct {
	fs    vfs.FS
	path  string
	dirty bool
}

func (m *mark) set(synced types.Index) error {
	m.dirty = true
	return m.use(func(f vfs.File) error { return f.WriteAt(0, encodeMark(synced)) })
}

func (m *mark) setDurably(synced types.Index) error {
	m.dirty = false
	return m.use(func(f vfs.File) error { return cmp.Or(f.WriteAt(0, encodeMark(synced)), f.Sync()) })
}

func (m *mark) use(write func(vfs.File) error) error {
	f, err := m.fs.OpenFile(m.path, os.O_RDWR)
	if errors.Is(err, os.ErrNotExist) {
		return nil // A lost mark vouches for nothing, until a scrub or Open makes another.
	} else if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}
