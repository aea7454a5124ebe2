package version

import "runtime/debug"

// release is a variable so that a packager can set it with -ldflags -X.
var release = "0.1.0-dev"

// String returns the release, and the commit if the build recorded one: 0.1.0+3403c20.
// Uncommitted changes add ".modified".
func String() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return release
	}
	var commit, modified string
	for _, s := range info.Settings {
		switch {
		case s.Key == "vcs.revision":
			commit = "+" + s.Value[:min(7, len(s.Value))]
		case s.Key == "vcs.modified" && s.Value == "true":
			modified = ".modified"
		}
	}
	return release + commit + modified
}
