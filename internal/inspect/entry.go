package inspect

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"highwater/fsm"
	"highwater/internal/batch"
	"highwater/internal/types"
	"highwater/internal/units"
	"highwater/partition/seglog"
	"highwater/transport"
)

// entry is a log entry with its payload decoded, in the shape of the JSON output.
type entry struct {
	File       string       `json:"file"`
	Position   int64        `json:"position"`
	Index      types.Index  `json:"index"`
	Term       types.Term   `json:"term"`
	Kind       string       `json:"kind"`
	BaseOffset types.Offset `json:"base_offset"`
	NextOffset types.Offset `json:"next_offset"`
	Bytes      int          `json:"bytes"`

	Batch   *batchSummary `json:"batch,omitempty"`
	Command string        `json:"command,omitempty"`
	Servers []server      `json:"servers,omitempty"`
	Records []record      `json:"records,omitempty"`
	// Error says why the payload makes no sense, though it is what was written.
	Error string `json:"error,omitempty"`
}

type batchSummary struct {
	Records       int32           `json:"records"`
	Codec         string          `json:"codec"`
	MaxTimestamp  types.Timestamp `json:"max_timestamp"`
	Producer      *producer       `json:"producer,omitempty"`
	Transactional bool            `json:"transactional,omitempty"`
	Marker        *marker         `json:"marker,omitempty"`
}

type marker struct {
	Outcome          string `json:"outcome"`
	Transaction      uint64 `json:"transaction"`
	CoordinatorEpoch int32  `json:"coordinator_epoch"`
}

type producer struct {
	ID           int64 `json:"id,string"` // too large for many readers of JSON
	Epoch        int16 `json:"epoch"`
	BaseSequence int32 `json:"base_sequence"`
	LastSequence int32 `json:"last_sequence"`
}

type server struct {
	ID       string `json:"id"`
	Suffrage string `json:"suffrage"`
}

func decode(s seglog.Stored, withRecords bool) entry {
	e := entry{
		File: filepath.Base(s.Path), Position: s.Position, Index: s.Index, Term: s.Term, Kind: s.Kind.String(),
		BaseOffset: s.BaseOffset, NextOffset: s.NextOffset, Bytes: s.Size,
	}
	var err error
	switch s.Kind {
	case seglog.KindRecords:
		err = e.decodeBatch(s, withRecords)
	case seglog.KindCommand:
		var c fsm.Command
		if c, err = fsm.DecodeCommand(s.Data); err == nil {
			e.Command = c.String()
		}
	case seglog.KindConfiguration:
		e.Servers, err = decodeServers(s.Data)
	case seglog.KindEmpty, seglog.KindNoop:
	}
	if err != nil {
		e.Error = err.Error()
	}
	return e
}

func (e *entry) decodeBatch(s seglog.Stored, withRecords bool) error {
	b, err := batch.Parse(s.Data)
	if err == nil {
		err = b.Verify()
	}
	if err != nil {
		return err
	}
	e.Batch = &batchSummary{Records: b.RecordCount(), Codec: b.Codec().String(), MaxTimestamp: b.MaxTimestamp(), Transactional: b.Transactional()}
	if m, ok := b.Marker(); ok {
		e.Batch.Marker = &marker{m.Outcome(), m.Number, m.CoordinatorEpoch}
	}
	if b.ProducerID() != batch.NoProducer {
		e.Batch.Producer = &producer{b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.LastSequence()}
	}
	// The batch's own checksum does not cover its base offset.
	// A gap may come before it, left by compaction or brought along by a restore.
	if b.BaseOffset() < s.BaseOffset || b.NextOffset() != s.NextOffset {
		return fmt.Errorf("the batch has offsets %s, but its place in the log is %s",
			offsetRange(b.BaseOffset(), b.NextOffset()), offsetRange(s.BaseOffset, s.NextOffset))
	}
	if e.BaseOffset = b.BaseOffset(); !withRecords || b.Control() {
		return nil
	}
	for r, err := range b.Records() {
		if err != nil {
			return err
		}
		e.Records = append(e.Records, record(r))
	}
	return nil
}

func decodeServers(data []byte) (servers []server, err error) {
	configuration, err := transport.DecodeConfiguration(data)
	if err != nil {
		return nil, errors.New("the Raft configuration cannot be decoded")
	}
	for _, s := range configuration.Servers {
		servers = append(servers, server{ID: string(s.ID), Suffrage: strings.ToLower(s.Suffrage.String())})
	}
	return servers, nil
}

func offsetRange(base, next types.Offset) string {
	switch next - base {
	case 0:
		return "-"
	case 1:
		return fmt.Sprint(base)
	}
	return fmt.Sprintf("%d-%d", base, next-1)
}

// detail describes the payload in a few words.
func (e entry) detail() string {
	var parts []string
	if b := e.Batch; b != nil && b.Marker != nil && b.Producer != nil {
		parts = append(parts, fmt.Sprintf("%s marker of transaction %d", b.Marker.Outcome, b.Marker.Transaction), formatTime(b.MaxTimestamp),
			fmt.Sprintf("producer %d epoch %d", b.Producer.ID, b.Producer.Epoch), fmt.Sprintf("coordinator epoch %d", b.Marker.CoordinatorEpoch))
	} else if b != nil {
		parts = append(parts, units.Count(b.Records, "record"), "codec "+b.Codec)
		if b.Records > 0 { // Compaction may leave a batch without any.
			parts = append(parts, formatTime(b.MaxTimestamp))
		}
		if p := b.Producer; p != nil {
			parts = append(parts, fmt.Sprintf("producer %d epoch %d sequence %d", p.ID, p.Epoch, p.BaseSequence))
		}
		if b.Transactional {
			parts = append(parts, "transactional")
		}
	}
	if e.Command != "" {
		parts = append(parts, e.Command)
	}
	for _, s := range e.Servers {
		parts = append(parts, s.Suffrage+" "+s.ID)
	}
	if e.Error != "" {
		parts = append(parts, "DAMAGED: "+e.Error)
	}
	return strings.Join(parts, ", ")
}
