package main

import (
	"bytes"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"highwater/internal/version"
)

const project = "highwater"

var programs = []struct{ name, source string }{{"highwater", "./cmd/client"}, {"highwater-node", "./cmd/node"}}

type target struct{ os, arch string }

func parseTargets(names []string) ([]target, error) {
	var targets []target
	for _, name := range names {
		system, arch, _ := strings.Cut(name, "/")
		if system != "linux" && system != "darwin" || arch != "amd64" && arch != "arm64" {
			return nil, fmt.Errorf("%q is not a target; use linux or darwin, then /amd64 or /arm64", name)
		}
		if t := (target{system, arch}); !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	if len(targets) == 0 {
		return nil, errors.New("name a target, such as linux/amd64")
	}
	return targets, nil
}

// goCommand runs go for the target, whatever the caller's environment says of builds.
func (t target) goCommand(args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+t.os, "GOARCH="+t.arch, "CGO_ENABLED=0", "GOFLAGS=-trimpath",
		"GOAMD64=v1", "GOARM64=v8.0", "GOEXPERIMENT=", "GOFIPS140=off", "GOWORK=off")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", args[0], err)
	}
	return out, nil
}

// release is what was built for one target.
type release struct {
	target
	version  string
	time     time.Time // of the commit
	programs []file
	notices  []byte
}

func build(t target) (*release, error) {
	dir, err := os.MkdirTemp("", "highwater-dist-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // only frees the space

	r := &release{target: t}
	var info *buildinfo.BuildInfo
	for _, program := range programs {
		path := filepath.Join(dir, program.name)
		// Stack traces and profiles do not need what -s drops.
		if _, err := t.goCommand("build", "-buildvcs=true", "-ldflags=-s", "-o", path, program.source); err != nil {
			return nil, err
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if info, err = buildinfo.Read(bytes.NewReader(data)); err != nil {
			return nil, err
		}
		r.programs = append(r.programs, file{path: "bin/" + program.name, data: data, executable: true})
	}

	// Asking a program makes its --version and the package's name agree.
	r.version = version.Of(info)
	for _, setting := range info.Settings {
		if setting.Key == "vcs.time" {
			r.time, err = time.Parse(time.RFC3339, setting.Value)
		}
	}
	if err != nil || r.time.IsZero() {
		return nil, errors.New("the version comes from Git, so build in a clone")
	}
	r.notices, err = notices(t, info.GoVersion)
	return r, err
}
