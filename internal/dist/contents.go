package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"highwater/internal/reference"
)

const dataDir = "/var/lib/highwater"

// contents is what an archive and a Debian package both hold, beside the programs.
type contents struct {
	licence, config []byte
	manual          []file                       // the README and docs
	manPages        []file                       // from share/man
	completions     map[string]map[string][]byte // by shell, then by the name that the shell looks for
}

func (r *release) contents() (*contents, error) {
	config, err := reference.ConfigFile(dataDir)
	if err != nil {
		return nil, err
	}
	c := &contents{config: []byte(config), completions: map[string]map[string][]byte{}}
	if c.licence, err = os.ReadFile("LICENSE"); err != nil {
		return nil, err
	}
	if c.manual, err = manual(); err != nil {
		return nil, err
	}
	for _, page := range reference.ManPages(r.version, r.time) {
		c.manPages = append(c.manPages, file{path: fmt.Sprintf("man%d/%s.%[1]d", page.Section, page.Name), data: []byte(page.Text)})
	}
	for shell, name := range map[string]string{"bash": "%s", "zsh": "_%s", "fish": "%s.fish"} {
		c.completions[shell] = map[string][]byte{}
		for _, program := range []reference.Program{reference.Client(), reference.Node()} {
			script, err := program.Completion(shell)
			if err != nil {
				return nil, err
			}
			c.completions[shell][fmt.Sprintf(name, program.Name)] = []byte(script)
		}
	}
	return c, nil
}

// manual returns the files that Git tracks, so that nothing which merely lies in docs is shipped.
func manual() ([]file, error) {
	names, err := exec.Command("git", "ls-files", "-z", "README.md", "docs").Output()
	if err != nil {
		return nil, fmt.Errorf("git ls-files: %w", err)
	}
	var files []file
	for name := range strings.SplitSeq(strings.TrimSuffix(string(names), "\x00"), "\x00") {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		files = append(files, file{path: name, data: data})
	}
	return files, nil
}

// completionFiles lays the scripts out under share. Systems differ in where zsh looks.
func (c *contents) completionFiles(zshDir string) []file {
	var files []file
	for shell, dir := range map[string]string{"bash": "bash-completion/completions", "zsh": zshDir, "fish": "fish/vendor_completions.d"} {
		for name, script := range c.completions[shell] {
			files = append(files, file{path: dir + "/" + name, data: script})
		}
	}
	return files
}

// packages returns the archive, and for Linux the Debian package.
func (r *release) packages() ([]file, error) {
	c, err := r.contents()
	if err != nil {
		return nil, err
	}
	archive, err := r.archive(c)
	if err != nil || r.os != "linux" {
		return []file{archive}, err
	}
	deb, err := r.debian(c)
	return []file{archive, deb}, err
}

// archive holds bin and share as a prefix such as /usr/local does. It has no entries for
// directories, so that unpacking it there changes no directory's owner or mode.
func (r *release) archive(c *contents) (file, error) {
	documents := slices.Concat(c.manual, []file{
		{path: "LICENSE", data: c.licence},
		{path: "THIRD-PARTY-NOTICES", data: r.notices},
		{path: "node.conf", data: c.config},
	})
	if r.os == "linux" {
		documents = append(documents, file{path: "highwater.service", data: unit("/usr/local/bin")})
	}
	name := fmt.Sprintf("%s-%s-%s-%s", project, r.version, r.os, r.arch)
	data, err := tarball(under(name, slices.Concat(
		r.programs,
		under("share/doc/"+project, documents...),
		under("share/man", c.manPages...),
		under("share", c.completionFiles("zsh/site-functions")...),
	)...), r.time)
	return file{path: name + ".tar.gz", data: data}, err
}
