package clientcmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/testcluster"
)

func TestProfiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config", "profiles.json")
	t.Setenv("HIGHWATER_PROFILE_FILE", path)
	for _, name := range []string{"HIGHWATER_BROKERS", "HIGHWATER_PROFILE", "HIGHWATER_TIMEOUT"} {
		t.Setenv(name, "") // restores it afterwards
		if err := os.Unsetenv(name); err != nil {
			t.Fatal(err)
		}
	}
	// Nothing listens on these, so the error tells which was tried.
	port := testcluster.Ports(t)
	staging, live, other := testcluster.Address(port), testcluster.Address(port+1), testcluster.Address(port+2)
	expect := func(line string, code int, texts ...string) {
		t.Helper()
		got := runHere(strings.Fields(line)...)
		if got.ExitCode != code {
			t.Fatalf("%s: want exit code %d, got %v", line, code, got)
		}
		holds(t, got.Stdout+got.Stderr, texts...)
	}

	expect("profile list", 0, "There are no profiles")
	expect("profile set staging", 2, "needs --brokers")
	expect("profile set staging --brokers a:b", 2, "no port")
	expect("profile set staging --brokers "+staging, 0)
	expect("profile set staging --timeout 100ms", 0)
	expect("profile set live --timeout 100ms --brokers "+live, 0)
	expect("profile use stagign", 1, `did you mean "staging"?`)
	expect("profile use staging", 0)
	expect("profile list --format json", 0, `"current":"staging"`, `"staging":{"brokers":"`+staging+`","timeout":"100ms"}`)

	expect("topic list", 1, staging)
	expect("--profile live topic list", 1, live)
	expect("topic list --profile live --brokers "+other, 1, other)
	t.Setenv("HIGHWATER_BROKERS", other)
	expect("topic list", 1, other)
	expect("topic list --profile live", 2, "name different brokers")

	expect("profile delete staging", 0)
	expect("profile list --format json", 0, `"current":""`)
	if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	expect("profile set new --brokers "+live, 1, path, "correct or delete")
}
