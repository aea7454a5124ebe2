package search

import (
	"slices"
	"testing"

	"highwater/internal/pin"
)

func TestTheCallToALeaderIsPinned(t *testing.T) {
	pin.Check(t, "peer-search", slices.Concat(pin.JSON[task](string(methodScan)+" request"), pin.JSON[answer](string(methodScan)+" reply")))
}
