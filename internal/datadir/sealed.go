package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"

	"highwater/internal/vfs"
)

// formatVersion covers the directory's layout and its JSON files.
const formatVersion = 1

// A sealed file is a JSON object that an operator can read, with two fields added.
const (
	versionField  = "format_version"
	checksumField = "checksum" // CRC-32C of the other fields as compact JSON, sorted by name
)

var errDamaged = errors.New("is damaged")

type fields map[string]json.RawMessage

func (f fields) checksum() (json.RawMessage, error) {
	compact, err := json.Marshal(f)
	return fmt.Appendf(nil, `"%08x"`, crc32.Checksum(compact, crc32.MakeTable(crc32.Castagnoli))), err
}

func writeSealed(fs vfs.FS, path string, v any) error {
	data, err := seal(v)
	if err != nil {
		return fmt.Errorf("encode %s: %w", path, err)
	}
	return vfs.WriteFileAtomic(fs, path, data)
}

func seal(v any) ([]byte, error) {
	plain, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	var f fields
	if err := json.Unmarshal(plain, &f); err != nil {
		return nil, err
	}
	f[versionField] = json.RawMessage(strconv.Itoa(formatVersion))
	if f[checksumField], err = f.checksum(); err != nil {
		return nil, err
	}
	data, err := json.MarshalIndent(f, "", "  ")
	return append(data, '\n'), err
}

func readSealed(fs vfs.FS, path string, v any) error {
	data, err := vfs.ReadFile(fs, path)
	if err != nil {
		return err
	}
	if err := unseal(data, v); err != nil {
		return fmt.Errorf("%s %w", path, err)
	}
	return nil
}

func unseal(data []byte, v any) error {
	var f fields
	if err := json.Unmarshal(data, &f); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	// The version comes first, as a newer format may have another checksum.
	if version, err := strconv.Atoi(string(f[versionField])); err == nil && version > formatVersion {
		return fmt.Errorf("has format version %d, newer than the %d that this Highwater reads; run a newer version", version, formatVersion)
	}
	stored := f[checksumField]
	delete(f, checksumField)
	if sum, err := f.checksum(); err != nil || string(sum) != string(stored) {
		return fmt.Errorf("%w or was edited: it fails its checksum", errDamaged)
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return nil
}
