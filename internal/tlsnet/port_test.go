package tlsnet

import (
	"strings"
	"testing"
)

func TestOneHostCannotUseUpTheWarnings(t *testing.T) {
	var p Port
	warned := 0
	for i := range 2 * maxWarnings {
		if p.isNews("10.0.0.1", strings.Repeat("x", i)) {
			warned++
		}
	}
	if warned != maxPerHost || !p.isNews("10.0.0.2", "x") || p.isNews("10.0.0.2", "x") {
		t.Errorf("one host got %d warnings, or the next did not get exactly one", warned)
	}
}
