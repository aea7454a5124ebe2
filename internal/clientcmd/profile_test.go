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

	t.Chdir(t.TempDir())
	password := writeFile(t, "password", "s3cret")
	t.Setenv(passwordVariable, "an0ther")
	expect("profile set live --sasl-password-file s3cret", 2, "names no file")
	expect("profile set live --sasl-user alice --sasl-mechanism plain", 2, "unencrypted")
	expect("profile set live --tls --sasl-user alice --sasl-password-file password", 0)
	expect("profile list --format json", 0, `"sasl-password-file":"`+password+`","sasl-user":"alice"`, `"tls":"true"`)
	if kept, err := os.ReadFile(path); err != nil || strings.Contains(string(kept), "s3cret") || strings.Contains(string(kept), "an0ther") {
		t.Errorf("the profiles hold a password (%v): %s", err, kept)
	}
	expect("profile set live --tls=false --sasl-user= --sasl-password-file=", 0)
	expect("profile list --format json", 0, `"live":{"brokers":"`+live+`","timeout":"100ms","tls":"false"}`)

	expect("profile delete staging", 0)
	expect("profile list --format json", 0, `"current":""`)
	writeFile(t, path, `{"current":"new","profiles":{"new":{"tls-pin":"x"}}}`)
	expect("topic list", 1, `holds "tls-pin"`)
	if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	expect("profile set new --brokers "+live, 1, path, "correct or delete")
}
