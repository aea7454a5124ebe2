package node

import (
	"slices"
	"strings"
	"testing"

	"highwater/internal/pin"
)

func TestRoutesArePinned(t *testing.T) {
	pin.Check(t, "http", slices.DeleteFunc(Routes(), func(pattern string) bool { return strings.Contains(pattern, "/assets/") }))
}
