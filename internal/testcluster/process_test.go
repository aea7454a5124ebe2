package testcluster

import (
	"strings"
	"testing"
)

func TestCrashReport(t *testing.T) {
	for log, want := range map[string]string{
		"panic: boom\n":                          "panic: boom",
		"[INFO] up\n====\nWARNING: DATA RACE\n":  "WARNING: DATA RACE",
		"[INFO] up\nfatal error: out of stack\n": "fatal error: out of stack",
		"[INFO] created: topic=\"panic: no\"\n":  "",
	} {
		if got := strings.TrimSpace(crashReport(log)); got != want {
			t.Errorf("crashReport(%q) = %q, want %q", log, got, want)
		}
	}
}
