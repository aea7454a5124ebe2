package console

import (
	"fmt"
	"strings"
	"testing"

	"highwater/internal/pin"
)

func TestTheShapeOfTheAPIIsPinned(t *testing.T) {
	f := newFixture()
	facts := pin.Shape(t, "an error", f.get("/api/v1/topics/none").Body.String())
	facts = append(facts, pin.JSON[apiError]("the error in it")...)
	facts = append(facts, pin.JSON[userAnswer]("GET /api/v1/user")...) // whose name is null in the fixture
	for status, code := range codes {
		facts = append(facts, fmt.Sprintf("an error with the code %s has status %d", code, status))
	}
	targets := strings.NewReplacer("{topic}", "orders", "/groups", "/groups", "/group", "/group?name=billing")
	for _, pattern := range Routes() {
		if path, ok := strings.CutPrefix(pattern, "GET "); ok && strings.HasPrefix(path, "/api/v") {
			facts = append(facts, pin.Shape(t, pattern, f.get(targets.Replace(path)).Body.String())...)
		}
	}
	pin.Check(t, "console", facts)
}
