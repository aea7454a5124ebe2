package compat

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"highwater/internal/testcluster"
)

const profilesFile = "profiles.json"

func runProfileCommand(t *testing.T, file string, args ...string) string {
	t.Helper()
	cmd := testcluster.ClientCommand(t, slices.Concat([]string{"profile"}, args)...)
	cmd.Env = append(cmd.Env, "HIGHWATER_PROFILE_FILE="+file)
	result := testcluster.Run(t, cmd)
	if result.ExitCode != 0 {
		t.Fatalf("profile %v: %v", args, result)
	}
	return result.Stdout
}

// storedProfiles returns the file in which this release keeps two profiles.
func storedProfiles(t *testing.T) []byte {
	file := filepath.Join(t.TempDir(), profilesFile)
	runProfileCommand(t, file, "set", "local", "--brokers", "127.0.0.1:9092")
	runProfileCommand(t, file, "set", "staging", "--brokers", "10.0.0.1:9092,10.0.0.2:9092", "--timeout", "1m", "--tls", "--sasl-user", user)
	runProfileCommand(t, file, "use", "staging")
	data, err := os.ReadFile(file)
	testcluster.Must(t, err)
	return data
}

func TestTheProfilesOfEveryReleaseOpenWhole(t *testing.T) {
	t.Parallel()
	const want = `{"current":"staging","profiles":{"local":{"brokers":"127.0.0.1:9092"},` +
		`"staging":{"brokers":"10.0.0.1:9092,10.0.0.2:9092","sasl-user":"alice","timeout":"1m","tls":"true"}}}` + "\n"
	for _, fixture := range fixtures(t) {
		if got := runProfileCommand(t, filepath.Join(fixture, profilesFile), "list", "--format", "json"); got != want {
			t.Errorf("%s has the profiles %s, want %s", fixture, got, want)
		}
	}
}
