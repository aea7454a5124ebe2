package journal

import "fmt"

// Stream is one log's share of the journal. Calls of Commit and Void must not overlap.
type Stream struct {
	journal *Journal
	name    string
	nameSum uint32
	sync    func() error

	// Guarded by the journal's mu. The places count while the stream is live, which it is from the
	// taking of a record until none counts.
	first     place // of its oldest record
	end       place // of its last commit
	taken     place // the end of its newest record
	abandoned bool
	replayed  bool // since it was abandoned
}

// Attach starts a stream. If an earlier one of that name has left records, it voids them first.
//
// The journal calls sync to have all that the stream has committed made durable in its own files.
// That must wait for a Commit under way, but not for a Void. If it fails, the stream is abandoned,
// so no Commit may be under way by then, or follow.
func (j *Journal) Attach(name string, sync func() error) (*Stream, error) {
	if name == "" || len(name) > maxLabel {
		return nil, fmt.Errorf("the journal cannot take %q as a name", name)
	}
	if old := j.liveStream(name); old != nil {
		if err := old.Void(); err != nil {
			return nil, err
		}
	}
	return &Stream{journal: j, name: name, nameSum: checksum([]byte(name)), sync: sync}, nil
}

// Settle makes the files of the named stream do without the journal, as they must before they are
// moved out of a replay's reach.
func (j *Journal) Settle(name string) error {
	if s := j.liveStream(name); s != nil {
		return s.settle()
	}
	return nil
}

func (j *Journal) liveStream(name string) *Stream {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.live[name]
}

// Commit makes a record durable, with a note of 1 to 255 bytes. If it returns false, the caller
// must sync its own file instead, and the record may or may not be replayed after a crash.
func (s *Stream) Commit(note []byte, data [][]byte) bool {
	return len(note) > 0 && len(note) <= maxLabel && s.journal.commit(s, note, data) == nil
}

// Void makes the stream's own files durable, and then sees to it that none of its records is ever
// replayed. It must precede any change to what they wrote.
func (s *Stream) Void() error {
	j := s.journal
	if err := s.settle(); err != nil {
		return err
	}
	if j.commit(s, nil, nil) == nil {
		return nil
	}
	// A journal that has failed takes no record, but it can be emptied.
	err := j.Tidy()
	if err == nil {
		err = j.commit(s, nil, nil)
	}
	if err != nil {
		return fmt.Errorf("void the journal's records of %s: %w", s.name, err)
	}
	return nil
}

// Abandon says that the stream's own files may have lost what it has committed, and that it
// commits no more. Its records are replayed before they go.
func (s *Stream) Abandon() {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	s.abandoned = true
}

func (s *Stream) voidSize() place { return place(recordHeaderSize + len(s.name)) }

func (s *Stream) state() (needed, abandoned bool) {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	return s.journal.live[s.name] == s && !s.replayed, s.abandoned
}

// settle makes the stream's files do without the records that it has committed so far.
func (s *Stream) settle() error {
	if needed, abandoned := s.state(); !needed || !abandoned && s.sync() == nil {
		return nil
	}
	s.Abandon()
	j := s.journal
	j.replayMu.Lock()
	defer j.replayMu.Unlock()
	if needed, _ := s.state(); !needed {
		return nil
	}
	records, err := j.readBack(s)
	if err == nil && len(records) > 0 {
		err = j.replay(s.name, records)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	s.replayed = err == nil
	return err
}
