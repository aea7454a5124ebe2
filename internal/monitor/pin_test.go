package monitor

import (
	"slices"
	"testing"

	"highwater/internal/pin"
)

func (r remote[Question, Answer]) facts() []string {
	return slices.Concat(pin.Gob[Question](string(r)+" question"), pin.Gob[Answer](string(r)+" answer"))
}

// A field that is renamed would silently be zero between two releases.
func TestCallsBetweenMonitorsArePinned(t *testing.T) {
	pin.Check(t, "peer-monitor", slices.Concat(callPoll.facts(), callPart.facts()))
}

func TestTheWebhookIsPinned(t *testing.T) { pin.Check(t, "webhook", pin.JSON[notice]("POST")) }
