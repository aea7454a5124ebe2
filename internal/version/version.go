package version

import (
	"runtime/debug"
	"strings"
)

// unknown is the version of a build that Git did not describe, such as one by `go run`.
const unknown = "0.0.0-dev"

// release is for a packager who builds without Git, and sets it with -ldflags -X.
var release string

// String returns the version of the running program.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		return Of(info)
	}
	return unknown
}

// Of returns the version that the go command took from Git: 1.2.0 at the tag v1.2.0, and
// 1.2.1-0.20260131090000-3403c20f1b7e after it. Uncommitted changes add "+dirty".
func Of(build *debug.BuildInfo) string {
	if version, ok := strings.CutPrefix(build.Main.Version, "v"); ok {
		return version
	}
	return unknown
}
