package metadata

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"highwater/internal/access"
	"highwater/internal/types"
)

// formatVersion is the first byte of a stored command or state. JSON follows it.
const formatVersion = 1

type savedState struct {
	Protocol   types.Protocol    `json:"protocol"`
	Nodes      []Node            `json:"nodes"`
	Removed    []types.NodeID    `json:"removed,omitempty"`
	Era        types.Generation  `json:"era,omitempty"`
	Topics     []*Topic          `json:"topics"`
	LastSerial types.TopicSerial `json:"last_serial"`
	Access     access.Records    `json:"access,omitzero"`
}

// Encode returns the command as the metadata log holds it.
func (c Command) Encode() ([]byte, error) { return encode(c) }

// DecodeCommand is the inverse of Command.Encode. It refuses a field that it does not know, as
// applying part of a newer version's command would make this node's state differ from the others'.
func DecodeCommand(data []byte) (Command, error) {
	var c Command
	err := decode(data, &c)
	return c, err
}

// Checkpoint encodes the state.
func (s *State) Checkpoint() ([]byte, error) {
	return encode(savedState{Protocol: s.protocol, Nodes: s.nodes, Removed: s.removed, Era: s.era, Topics: s.topics, LastSerial: s.lastSerial, Access: s.Policy().Records})
}

// Restore is the inverse of State.Checkpoint.
func Restore(checkpoint []byte) (*State, error) {
	var saved savedState
	if err := decode(checkpoint, &saved); err != nil {
		return nil, err
	}
	var last types.TopicSerial
	for _, t := range saved.Topics {
		if t == nil || t.Serial <= last || t.Serial > saved.LastSerial {
			return nil, errors.New("metadata checkpoint: topics are out of order")
		}
		last = t.Serial
	}
	s := &State{protocol: saved.Protocol, nodes: saved.Nodes, removed: saved.Removed, era: saved.Era, topics: saved.Topics, lastSerial: saved.LastSerial}
	s.policy = access.NewPolicy(saved.Access)
	s.index()
	return s, nil
}

func encode(v any) ([]byte, error) {
	body, err := json.Marshal(v)
	if err != nil {
		return nil, fmt.Errorf("encode metadata: %w", err)
	}
	return append([]byte{formatVersion}, body...), nil
}

// decode is given only what has passed a checksum, so what it cannot read is not damaged but newer.
func decode(data []byte, v any) error {
	if len(data) == 0 || data[0] != formatVersion {
		return fmt.Errorf("metadata is not in format %d: %w", formatVersion, types.ErrNewerFormat)
	}
	d := json.NewDecoder(bytes.NewReader(data[1:]))
	d.DisallowUnknownFields()
	if err := d.Decode(v); err != nil {
		return fmt.Errorf("decode metadata: %w: %w", err, types.ErrNewerFormat)
	}
	return nil
}
