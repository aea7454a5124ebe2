package raftgroup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"highwater/internal/types"
)

// Store is a raft-boltdb file. Bolt checksums none of its data, so Store ends every record with a
// seal: a format version and a CRC-32C. Bolt panics on a damaged page, so Store makes that an error.
type Store struct {
	path string
	bolt *raftboltdb.BoltStore
}

const (
	sealVersion = 1
	sealSize    = 5
)

var errChecksum = errors.New("it fails its checksum")

var (
	castagnoli    = crc32.MakeTable(crc32.Castagnoli)
	checkpointKey = []byte("checkpoint")
)

func boltOptions(readOnly bool) *bbolt.Options {
	// Without a timeout, a second process would wait for the file's lock for ever.
	return &bbolt.Options{Timeout: time.Second, ReadOnly: readOnly}
}

// OpenStore opens a store, or makes one.
func OpenStore(path string) (*Store, error) { return openStore(path, false) }

func openStore(path string, readOnly bool) (*Store, error) {
	s := &Store{path: path}
	err := s.guard(func() (err error) {
		if err := checkFile(path); err != nil {
			return err
		}
		s.bolt, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: boltOptions(readOnly), MsgpackUseNewTimeFormat: true})
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func checkFile(path string) error {
	f, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // only read
	return checkMetaPages(f)
}

// checkMetaPages insists that both of bolt's root pages are intact. Bolt would fall back on the
// older one, and so silently undo the last transaction, which may be a vote. Each fits one sector,
// so a crash cannot tear it.
func checkMetaPages(f io.ReaderAt) error {
	const pageHeader, pageSizeAt, checksumAt = 16, 8, 56
	var meta [checksumAt + 8]byte
	for page := range int64(2) {
		pageSize := int64(binary.NativeEndian.Uint32(meta[pageSizeAt:]))
		if _, err := f.ReadAt(meta[:], page*pageSize+pageHeader); err != nil {
			return fmt.Errorf("root page %d is unreadable: %w", page, err)
		}
		sum := fnv.New64a()
		sum.Write(meta[:checksumAt])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[checksumAt:]) {
			return fmt.Errorf("root page %d fails its checksum", page)
		}
	}
	return nil
}

// guard runs a call into bolt, and names the file in its error.
func (s *Store) guard(call func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is damaged: %v", s.path, cause)
		}
	}()
	if err := call(); err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	return nil
}

// Close releases the file.
func (s *Store) Close() error { return s.guard(s.bolt.Close) }

// LastIndex implements Log.
func (s *Store) LastIndex() (index uint64, err error) {
	err = s.guard(func() error {
		index, err = s.bolt.LastIndex()
		return err
	})
	return index, err
}

// GetLog implements Log.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	return s.guard(func() (err error) {
		*entry = raft.Log{}
		if err := s.bolt.GetLog(index, entry); err != nil {
			return err
		}
		if entry.Extensions, err = unseal(entry.Extensions, entryChecksum(entry)); errors.Is(err, types.ErrNewerFormat) {
			return fmt.Errorf("record %d: %w", index, err)
		} else if err != nil || entry.Index != index {
			return errors.Join(fmt.Errorf("record %d is damaged", index), err)
		}
		return nil
	})
}

// StoreLogs implements Log.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	sealed := make([]*raft.Log, len(entries))
	for i, e := range entries {
		sealed[i] = &raft.Log{Index: e.Index, Term: e.Term, Type: e.Type, Data: e.Data, Extensions: seal(e.Extensions, entryChecksum(e))}
	}
	return s.guard(func() error { return s.bolt.StoreLogs(sealed) })
}

// DeleteRange implements Log.
func (s *Store) DeleteRange(first, last uint64) error {
	return s.guard(func() error { return s.bolt.DeleteRange(first, last) })
}

// SaveCheckpoint durably replaces the one checkpoint that a store holds beside its log.
func (s *Store) SaveCheckpoint(checkpoint []byte) error {
	return s.guard(func() error { return s.bolt.Set(checkpointKey, seal(checkpoint, 0)) })
}

// Checkpoint returns what SaveCheckpoint last saved, or nil.
func (s *Store) Checkpoint() (checkpoint []byte, err error) {
	err = s.guard(func() error {
		sealed, err := s.bolt.Get(checkpointKey)
		if errors.Is(err, raftboltdb.ErrKeyNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		if checkpoint, err = unseal(sealed, 0); err != nil {
			return fmt.Errorf("checkpoint: %w", err)
		}
		return nil
	})
	return checkpoint, err
}

// entryChecksum covers all of an entry but its extensions, which carry the seal.
func entryChecksum(e *raft.Log) uint32 {
	fields := binary.BigEndian.AppendUint64(nil, e.Index)
	fields = binary.BigEndian.AppendUint64(fields, e.Term)
	return crc32.Update(crc32.Checksum(append(fields, byte(e.Type)), castagnoli), castagnoli, e.Data)
}

func seal(data []byte, sum uint32) []byte {
	sealed := append(slices.Clip(data), sealVersion)
	return binary.BigEndian.AppendUint32(sealed, crc32.Update(sum, castagnoli, sealed))
}

func unseal(sealed []byte, sum uint32) ([]byte, error) {
	end := len(sealed) - sealSize
	if end < 0 || crc32.Update(sum, castagnoli, sealed[:end+1]) != binary.BigEndian.Uint32(sealed[end+1:]) {
		return nil, errChecksum
	}
	if sealed[end] != sealVersion {
		return nil, fmt.Errorf("it has format %d: %w", sealed[end], types.ErrNewerFormat)
	}
	return sealed[:end:end], nil
}

// VerifyStore checks every record of a store that no process has open, and changes nothing.
func VerifyStore(path string) error {
	s, err := openStore(path, true)
	if err != nil {
		return err
	}
	indexes, err := s.indexes()
	for i := 0; err == nil && i < len(indexes); i++ {
		err = s.GetLog(indexes[i], new(raft.Log))
	}
	if err == nil {
		_, err = s.Checkpoint()
	}
	return errors.Join(err, s.Close())
}

// indexes lists the records, which raft-boltdb cannot do where they are not consecutive.
func (s *Store) indexes() (indexes []uint64, err error) {
	err = s.guard(func() error {
		db, err := bbolt.Open(s.path, 0, boltOptions(true))
		if err != nil {
			return err
		}
		defer func() { _ = db.Close() }() // only read
		return db.View(func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte("logs")).ForEach(func(key, _ []byte) error {
				indexes = append(indexes, binary.BigEndian.Uint64(key))
				return nil
			})
		})
	})
	return indexes, err
}
