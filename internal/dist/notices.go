package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const noticesPreface = `Highwater's programs contain the works below, unchanged, under the terms that follow each name.
For a Go module, "go mod download NAME@VERSION" fetches the source.
`

var isLicence = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-_][\w.-]+|\.txt|\.md)?$`)

// goPackage is part of what `go list` says.
type goPackage struct {
	Dir        string
	EmbedFiles []string
	Module     *struct { // nil in the standard library
		Path, Version, Dir string
		Main               bool
	}
}

// notices returns the licences of all that is linked into the programs.
func notices(t target, goVersion string) ([]byte, error) {
	args := []string{"list", "-deps", "-json=Dir,EmbedFiles,Module"}
	for _, program := range programs {
		args = append(args, program.source)
	}
	listing, err := t.goCommand(args...)
	if err != nil {
		return nil, err
	}
	goRoot, err := t.goCommand("env", "GOROOT")
	if err != nil {
		return nil, err
	}
	works := map[string]*work{}
	add := func(name, root, dir string) {
		if works[name] == nil {
			works[name] = &work{root: root}
		}
		works[name].dirs = append(works[name].dirs, dir)
	}
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		switch {
		case p.Module == nil:
			root := string(bytes.TrimSpace(goRoot))
			add("The Go standard library "+goVersion, root, root)
		case !p.Module.Main:
			add(p.Module.Path+" "+p.Module.Version, p.Module.Dir, p.Dir)
		default: // The console embeds its libraries from vendor/NAME.
			for _, embedded := range p.EmbedFiles {
				if dir := path.Dir(embedded); path.Base(path.Dir(dir)) == "vendor" {
					add(path.Base(dir)+", in the web console", filepath.Join(p.Dir, dir), filepath.Join(p.Dir, dir))
				}
			}
		}
	}

	text := bytes.NewBufferString(noticesPreface)
	for _, name := range slices.Sorted(maps.Keys(works)) {
		licences, err := works[name].licences()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		for _, licence := range licences {
			rule := strings.Repeat("=", 80)
			fmt.Fprintf(text, "\n%s\n%s: %s\n%[1]s\n\n%[4]s\n", rule, name, licence.path, bytes.TrimRight(licence.data, "\r\n"))
		}
	}
	return text.Bytes(), nil
}

// work is a library, of which the code in dirs is used.
type work struct {
	root string
	dirs []string
}

// licences looks from each directory up to the root, as a part may have terms of its own.
func (w *work) licences() ([]file, error) {
	places := map[string]bool{".": true}
	for _, dir := range w.dirs {
		relative, err := filepath.Rel(w.root, dir)
		if err != nil {
			return nil, err
		}
		for ; relative != "."; relative = filepath.Dir(relative) {
			places[relative] = true
		}
	}
	var found []file
	for _, place := range slices.Sorted(maps.Keys(places)) {
		entries, err := os.ReadDir(filepath.Join(w.root, place))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() || filepath.Ext(entry.Name()) == ".go" || !isLicence.MatchString(entry.Name()) {
				continue
			}
			data, err := os.ReadFile(filepath.Join(w.root, place, entry.Name()))
			if err != nil {
				return nil, err
			}
			found = append(found, file{path: path.Join(place, entry.Name()), data: data})
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s has no licence, so it cannot be shipped", w.root)
	}
	return found, nil
}
