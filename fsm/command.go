package fsm

import (
	"fmt"

	"highwater/internal/types"
	"highwater/internal/wire"
)

// Command is a change to a partition's state other than a batch of records. It takes no offset.
type Command interface {
	fmt.Stringer
	kind() commandKind
	encode(w *wire.Writer)
	apply(s *State) error
}

// commandKind is the first byte of an encoded command. The fields of a kind never change: a new
// layout gets a new kind, so that every stored command can still be read.
type commandKind byte

const (
	kindPut              commandKind = 1
	kindRemove           commandKind = 2
	kindCommitOffset     commandKind = 3
	kindDeleteOffset     commandKind = 4
	kindTrim             commandKind = 5
	kindExpireTombstones commandKind = 6
	kindPlace            commandKind = 7
	kindEndRestore       commandKind = 8
	kindEnlist           commandKind = 9
	kindStageOffset      commandKind = 10
	kindMarker           commandKind = 11
	kindExpireProducers  commandKind = 12
)

var commandDecoders = map[commandKind]func(*wire.Reader) Command{
	kindPut:              decodePut,
	kindRemove:           decodeRemove,
	kindCommitOffset:     decodeCommitOffset,
	kindDeleteOffset:     decodeDeleteOffset,
	kindTrim:             decodeTrim,
	kindExpireTombstones: decodeExpireTombstones,
	kindPlace:            decodePlace,
	kindEndRestore:       decodeEndRestore,
	kindEnlist:           decodeEnlist,
	kindStageOffset:      decodeStageOffset,
	kindMarker:           decodeMarker,
	kindExpireProducers:  decodeExpireProducers,
}

// EncodeCommand returns the command as a log entry holds it.
func EncodeCommand(c Command) []byte {
	var w wire.Writer
	w.Byte(byte(c.kind()))
	c.encode(&w)
	return w.Encoded()
}

// DecodeCommand is the inverse of EncodeCommand. The command may share memory with data.
func DecodeCommand(data []byte) (Command, error) {
	r := wire.NewReader(data)
	kind := commandKind(r.Byte())
	decode, ok := commandDecoders[kind]
	if !ok {
		return nil, fmt.Errorf("command of unknown kind %d: %w", kind, types.ErrNewerFormat)
	}
	c := decode(r)
	if err := r.Finish(); err != nil {
		return nil, fmt.Errorf("command of kind %d: %w", kind, err)
	}
	return c, nil
}
