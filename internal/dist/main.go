package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	out := flag.String("o", "dist", "the `DIR` to write to")
	flag.Parse()
	if err := run(*out, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

const checksumsName = "SHA256SUMS"

// run works in the top directory of the source tree.
func run(out string, names []string) error {
	targets, err := parseTargets(names)
	if err != nil {
		return err
	}
	// Files are written last, or those in a directory that Git sees would make the next build dirty.
	var made []file
	for _, target := range targets {
		fmt.Fprintf(os.Stderr, "building for %s/%s\n", target.os, target.arch)
		r, err := build(target)
		if err != nil {
			return err
		}
		packages, err := r.packages()
		if err != nil {
			return err
		}
		made = append(made, packages...)
	}
	var checksums strings.Builder
	for _, f := range made {
		fmt.Fprintf(&checksums, "%x  %s\n", sha256.Sum256(f.data), f.path)
	}
	if err := errors.Join(os.MkdirAll(out, 0o755), removeEarlier(out)); err != nil {
		return err
	}
	for _, f := range append(made, file{path: checksumsName, data: []byte(checksums.String())}) {
		path := filepath.Join(out, f.path)
		if err := os.WriteFile(path, f.data, 0o644); err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}

// removeEarlier removes what the last run listed, and nothing else.
func removeEarlier(out string) error {
	checksums, err := os.ReadFile(filepath.Join(out, checksumsName))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for line := range strings.Lines(string(checksums)) {
		if _, name, ok := strings.Cut(strings.TrimSpace(line), "  "); ok && strings.HasPrefix(name, project) {
			if failure := os.Remove(filepath.Join(out, filepath.Base(name))); !errors.Is(failure, os.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}
