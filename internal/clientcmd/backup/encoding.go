package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"unicode/utf8"
)

// formatVersion covers the manifest, the data files and the layout of the directory.
const formatVersion = 1

// A manifest is JSON whose first line holds the SHA-256 of all the bytes after that line.
const (
	headFormat = `{"highwater_backup": %d, "sha256": "%x", "backup":` + "\n"
	tail       = "}\n"
)

var versionPattern = regexp.MustCompile(`^\{"highwater_backup": ([0-9]{1,9}),`)

func headOf(body []byte) []byte {
	return fmt.Appendf(nil, headFormat, formatVersion, sha256.Sum256(body))
}

func (m *manifest) encode() ([]byte, error) {
	body, err := json.MarshalIndent(m, "", " ")
	body = append(body, tail...)
	return append(headOf(body), body...), err
}

// decodeManifest words its errors to follow the file's name.
func decodeManifest(data []byte) (*manifest, error) {
	// The version comes first, as a newer format may have another checksum.
	if match := versionPattern.FindSubmatch(data); match != nil {
		if version, _ := strconv.Atoi(string(match[1])); version > formatVersion {
			return nil, fmt.Errorf("has format version %d, newer than the %d that this Highwater reads; run a newer version", version, formatVersion)
		}
	}
	head := data[:bytes.IndexByte(data, '\n')+1]
	body := data[len(head):]
	switch {
	case len(data) == 0:
		return nil, errors.New("is empty")
	case !bytes.Contains(bytes.ReplaceAll(data, []byte{0}, nil), []byte(`"highwater_backup"`)): // UTF-16 has the zeros
		return nil, errors.New("is damaged, or is not the manifest of a Highwater backup")
	case !bytes.Equal(head, headOf(body)):
		return nil, errors.New("fails its checksum: it was cut short, edited, or copied with its line ends or encoding changed")
	}
	var m manifest
	d := json.NewDecoder(bytes.NewReader(bytes.TrimSuffix(body, []byte(tail))))
	d.DisallowUnknownFields() // or the next increment would drop them, and delete the files that they name
	if err := d.Decode(&m); err != nil {
		return nil, fmt.Errorf("is intact, but this Highwater cannot read it; run a newer version: %w", err)
	}
	if err := m.check(); err != nil {
		return nil, fmt.Errorf("is invalid: %w", err)
	}
	return &m, nil
}

// anyBytes is text that need not be UTF-8, which JSON would not keep. Such bytes, and '%', are
// written as in a URL.
type anyBytes string

// MarshalText implements encoding.TextMarshaler.
func (s anyBytes) MarshalText() ([]byte, error) {
	out := make([]byte, 0, len(s))
	for rest := string(s); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if r == '%' || r == utf8.RuneError && size == 1 {
			out = fmt.Appendf(out, "%%%02X", rest[0])
		} else {
			out = append(out, rest[:size]...)
		}
		rest = rest[size:]
	}
	return out, nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *anyBytes) UnmarshalText(text []byte) error {
	plain, err := url.PathUnescape(string(text))
	*s = anyBytes(plain)
	return err
}
