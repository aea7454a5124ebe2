package nodecmd

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"highwater/internal/cmdline"
	"highwater/internal/pki"
	"highwater/internal/testcluster"
	"highwater/internal/types"
	"highwater/internal/units"
)

func certs(dir pki.Directory, line string) testcluster.Result {
	var stdout, stderr strings.Builder
	app := App()
	app.Writer, app.ErrWriter = &stdout, &stderr
	code := cmdline.Main(app, append([]string{program, "certs", "--dir", string(dir)}, strings.Fields(line)...))
	return testcluster.Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: code}
}

func mustCerts(t *testing.T, dir pki.Directory, line string) []certificateInfo {
	t.Helper()
	var printed struct{ Certificates []certificateInfo }
	if result := certs(dir, line+" --format json"); result.ExitCode != 0 || json.Unmarshal([]byte(result.Stdout), &printed) != nil {
		t.Fatalf("%s: %v", line, result)
	}
	return printed.Certificates
}

func TestCerts(t *testing.T) {
	dir := pki.Directory(filepath.Join(t.TempDir(), "new", "certs"))
	wantRefusal(t, certs(dir, "node 1 localhost"), 1, "has no authority", "certs ca")
	for _, line := range []string{"ca", "node 0 Node0.example 10.0.0.1", "user ann@example --valid-for 2d", "renew node-0 --valid-for 7d"} {
		mustCerts(t, dir, line)
	}
	entry := func(name, kind string, days int) certificateInfo {
		return certificateInfo{Name: name, Kind: kind, ExpiresAt: time.Now().Add(time.Duration(days) * units.Day), CertFile: dir.Cert(name), KeyFile: dir.Key(name)}
	}
	want := []certificateInfo{entry("ca", "ca", 3650), entry("node-0", "node", 7), entry("user-ann@example", "user", 2)}
	want[1].NodeID, want[1].Hosts, want[2].User = new(types.NodeID(0)), []string{"node0.example", "10.0.0.1"}, "ann@example"
	listed := mustCerts(t, dir, "list")
	if diff := cmp.Diff(want, listed, cmp.Comparer(func(a, b time.Time) bool { return a.Sub(b).Abs() < time.Hour })); diff != "" {
		t.Error(diff)
	}
	for path, mode := range map[string]fs.FileMode{string(dir): 0o700, dir.Key("ca"): 0o600, dir.Key("node-0"): 0o600, dir.Cert("ca"): 0o644} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != mode {
			t.Errorf("%s must have the mode %v: %v, %v", path, mode, info, err)
		}
	}

	for line, part := range map[string]string{"ca": "another --dir", "node 0 localhost": "--replace", "user ann@example": "--replace", "renew node-0 node-9": `"node-9"`} {
		wantRefusal(t, certs(dir, line), 1, part)
	}
	for line, part := range map[string]string{
		"node 1": "host name", "node one a": "not a node id", "node 1 a:9092": "without a port", "node 1 a,b": "by itself", "node 1 0.0.0.0": "--advertise",
		"user ../ann": "no slash", "user User:ann": `"ann"`, "user": "one user", "renew": "node-1",
		"user bob --valid-for 5": "no unit", "user bob --valid-for 0": "at least", "user bob --format xml": "text or json",
	} {
		wantRefusal(t, certs(dir, line), 2, part)
	}
	if diff := cmp.Diff(listed, mustCerts(t, dir, "list")); diff != "" {
		t.Errorf("a refused command has changed something:\n%s", diff)
	}

	mustCerts(t, dir, "node 0 other --replace")
	testcluster.Must(t, os.WriteFile(dir.Cert("broken"), []byte("no PEM"), 0o600))
	if result := certs(dir, "list"); result.ExitCode != 1 || !strings.Contains(result.Stderr, "broken.crt") || !strings.Contains(result.Stdout, "  other\n") {
		t.Errorf("one bad file must not hide the others: %v", result)
	}
}
