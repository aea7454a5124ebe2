package profile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"highwater/internal/suggest"
	"highwater/internal/textfile"
	"highwater/internal/vfs"
)

// Profile holds values of connection flags, by the flags' names.
type Profile map[string]string

// File is the user's profiles.
type File struct {
	// Current names the profile that applies when none is asked for. It may be empty.
	Current  string             `json:"current"`
	Profiles map[string]Profile `json:"profiles"`
}

// formatVersion is that of a file that names none, too.
const formatVersion = 1

type storedFile struct {
	Version int `json:"format_version"`
	*File
}

// locate returns where the profiles are kept.
func locate() (string, error) {
	if path := os.Getenv("HIGHWATER_PROFILE_FILE"); path != "" {
		return path, nil
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("there is no place for profiles: %w; set HIGHWATER_PROFILE_FILE", err)
	}
	return filepath.Join(dir, "highwater", "profiles.json"), nil
}

// Load reads the profiles. A user without a file, or without a home, has none.
func Load() (*File, error) {
	var data []byte
	path, err := locate()
	if err == nil {
		if data, err = textfile.Read(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cannot read the profiles: %w", err)
		}
	}
	f, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("cannot read the profiles in %s: %w; correct or delete that file", path, err)
	}
	return f, nil
}

func parse(data []byte) (*File, error) {
	f := &File{}
	if len(bytes.TrimSpace(data)) > 0 {
		stored := storedFile{File: f}
		err := json.Unmarshal(data, &stored)
		if stored.Version > formatVersion {
			return nil, fmt.Errorf("it has format version %d, from a newer Highwater", stored.Version)
		}
		if err != nil {
			return nil, withLine(data, err)
		}
	}
	if f.Profiles == nil {
		f.Profiles = map[string]Profile{}
	}
	if _, found := f.Profiles[f.Current]; f.Current != "" && !found {
		return nil, fmt.Errorf("the current profile, %q, is not in it", f.Current)
	}
	return f, nil
}

func withLine(data []byte, err error) error {
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mistyped.Offset
	}
	return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:max(offset-1, 0)], []byte("\n")), err)
}

// Save replaces the file in one step.
func (f *File) Save() error {
	path, err := locate()
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(storedFile{formatVersion, f}, "", "  ")
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err == nil {
		err = vfs.WriteFileAtomic(vfs.OS, path, append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("cannot save the profiles: %w", err)
	}
	return nil
}

// Names lists the profiles in order.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.Profiles)) }

// Get returns a profile, or an error that suggests the nearest name.
func (f *File) Get(name string) (Profile, error) {
	if p, found := f.Profiles[name]; found {
		return p, nil
	}
	if nearest, ok := suggest.Nearest(name, f.Names()); ok {
		return nil, fmt.Errorf("there is no profile %q; did you mean %q?", name, nearest)
	}
	return nil, fmt.Errorf("there is no profile %q; see `highwater profile list`", name)
}
