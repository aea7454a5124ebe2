package testcluster

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

// programDir holds this test process's links to the programs. Main sets it.
var programDir string

var (
	nodeProgram     = sync.OnceValues(func() (string, error) { return build("highwater-node", "./cmd/node", raceEnabled) })
	leanNodeProgram = sync.OnceValues(func() (string, error) { return build("highwater-node", "./cmd/node", false) })
	clientProgram   = sync.OnceValues(func() (string, error) { return build("highwater", "./cmd/client", raceEnabled) })
	moduleRoot      = sync.OnceValues(func() (string, error) { return goCommand("", "list", "-m", "-f", "{{.Dir}}", "highwater") })
)

// Main runs a package's tests, fails if they leave a goroutine behind, and exits.
func Main(m *testing.M) {
	var err error
	if programDir, err = os.MkdirTemp("", "highwater-programs-"); err != nil {
		fmt.Fprintln(os.Stderr, "testcluster:", err)
		os.Exit(1)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(programDir) // only links in a temporary directory
		os.Exit(code)
	}))
}

// Root returns the top directory of the source tree, also to a test in a nested module.
func Root(t testing.TB) string {
	t.Helper()
	return must(t, moduleRoot)
}

// WithoutRace makes a node's command run a build without the race detector, whose memory would
// dwarf the node's own.
func WithoutRace(t testing.TB, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	if raceEnabled {
		cmd.Path = must(t, leanNodeProgram)
	}
	return cmd
}

func must[T any](t testing.TB, get func() (T, error)) T {
	t.Helper()
	value, err := get()
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// build returns the path of a program. All test processes build into one directory, where the go
// command finds the program up to date and does not link it again. Each then takes a hard link, so
// that a later build cannot change the program under a running test.
func build(name, pkg string, race bool) (string, error) {
	if dir := os.Getenv("HIGHWATER_TEST_BIN"); dir != "" {
		return filepath.Abs(filepath.Join(dir, name))
	}
	if programDir == "" {
		return "", errors.New("testcluster: call testcluster.Main from TestMain")
	}
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Append(nil, root, race, os.Getuid()))
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("highwater-build-%x", key[:6]))
	if err := errors.Join(os.MkdirAll(dir, 0o700), listSources(root, pkg)); err != nil {
		return "", err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", fmt.Errorf("locking %s: %w", dir, err)
	}
	shared, own := filepath.Join(dir, name), filepath.Join(programDir, name)
	if raceEnabled && !race {
		own += "-lean"
	}
	if _, err := goCommand(root, "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-o", shared, pkg); err != nil {
		return "", err
	}
	return own, os.Link(shared, own)
}

// listSources lists the directories of a program's packages. `go test` notes what a test looks at,
// and so does not reuse a cached result after a change to code that only the program imports.
func listSources(root, pkg string) error {
	dirs, err := goCommand(root, "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", pkg)
	for dir := range strings.Lines(dirs) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			return err
		}
	}
	return err
}

func goCommand(dir string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
