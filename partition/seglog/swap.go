package seglog

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"highwater/internal/vfs"
)

// swap removes a run of segments and brings in drafts, all or nothing. It is the one way in which
// entries leave a log other than at its end.
//
// All that needs room on the disk is written first, under names that Open would remove. The swap
// is committed when the new manifest appears as the intent. From then on it takes only renames and
// removals, which can be repeated, and the last of them makes the intent the manifest.
type swap struct {
	manifest
	fs     vfs.FS
	dir    string
	added  []*segment
	doomed []string
}

func (s *swap) join(name string) string { return filepath.Join(s.dir, name) }

// addSegment seals a draft, and makes it a part of the swap. See Draft.seal for the arguments.
func (s *swap) addSegment(d *Draft, h segmentHeader, next segmentName) (*segment, error) {
	if filepath.Clean(d.dir) != filepath.Clean(s.dir) {
		return nil, errors.New("the draft was written in another directory, " + d.dir)
	}
	seg, err := d.seal(h, next)
	if err != nil {
		return nil, err
	}
	s.added, s.moves = append(s.added, seg), append(s.moves, move{draft: d.id, name: seg.fileName(segmentSuffix)})
	return seg, nil
}

// addFile writes a small file that the swap will put in place.
func (s *swap) addFile(name string, data []byte) error {
	m := move{draft: newDraftID(), name: name}
	s.moves = append(s.moves, m)
	return vfs.WriteSynced(s.fs, s.join(draftName(m.draft)), data)
}

func (s *swap) brings(name string) bool {
	return slices.ContainsFunc(s.moves, func(m move) bool { return m.name == name })
}

// dooms reports whether the swap removes a file. Where a new segment takes the name of an old one,
// the rename replaces that, its index goes, and its base stays: the state before it is the same.
func (s *swap) dooms(name string) bool {
	n, suffix := parseName(name)
	if suffix == "" || n.first < s.from || n.first >= s.next {
		return false
	}
	return suffix == indexSuffix || !s.brings(n.fileName(segmentSuffix))
}

// doom notes which of the files are to be removed. It comes after the last addition.
func (s *swap) doom(names []string) {
	for _, name := range names {
		if s.dooms(name) {
			s.doomed = append(s.doomed, name)
		}
	}
}

// prepare writes the intent under a temporary name. The log is as it was, even if that fails.
func (s *swap) prepare() error {
	if len(s.moves) > 0 {
		if err := s.fs.SyncDir(s.dir); err != nil { // An intent must not outlive a crash without its drafts.
			return err
		}
	}
	return vfs.WriteSynced(s.fs, s.join(intentName+vfs.TempSuffix), s.encode())
}

// abandon removes the drafts of a swap that was never prepared. What it leaves, Open removes.
func (s *swap) abandon() {
	for _, m := range s.moves {
		_ = s.fs.Remove(s.join(draftName(m.draft)))
	}
}

// finish commits a prepared swap and carries it out, or goes on from wherever that was interrupted.
func (s *swap) finish() error {
	if err := s.renameDurably(intentName+vfs.TempSuffix, intentName); err != nil {
		return err
	}
	for _, m := range s.moves {
		if err := s.rename(draftName(m.draft), m.name); err != nil {
			return err
		}
	}
	if err := removeAll(s.fs, s.dir, s.doomed); err != nil {
		return err
	}
	if err := s.fs.SyncDir(s.dir); err != nil {
		return err
	}
	if err := s.renameDurably(intentName, manifestName); err != nil {
		return err
	}
	for _, seg := range s.added {
		seg.staged.Store(0)
	}
	return nil
}

// rename renames a file, unless that has been done.
func (s *swap) rename(from, to string) error {
	if err := s.fs.Rename(s.join(from), s.join(to)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func (s *swap) renameDurably(from, to string) error {
	if err := s.rename(from, to); err != nil {
		return err
	}
	return s.fs.SyncDir(s.dir)
}
