package node

import (
	"testing"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/pin"
	"highwater/internal/settings"
)

func TestRoutesArePinned(t *testing.T) {
	c := Config{Settings: settings.DefaultNode(), Logger: hclog.NewNullLogger()}
	var facts []string
	for _, r := range newSite(c).routes(c) {
		facts = append(facts, r.pattern)
	}
	pin.Check(t, "http", facts)
}
