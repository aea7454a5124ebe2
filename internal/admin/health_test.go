package admin

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestHealthWithinKeepsEveryAlertAndNoHiddenName(t *testing.T) {
	open, secret := Place{Subject: Subject{Topic: "open"}}, Place{Subject: Subject{Topic: "open", Group: "secret"}}
	alerts := func() []Alert {
		return []Alert{
			{Kind: AlertNoLeader, Subject: open.Subject, Places: []Place{open}, Worst: open, Summary: "open"},
			{Kind: AlertConsumerStalled, Subject: secret.Subject, Places: []Place{secret}, Worst: secret, Summary: "secret", Command: "secret"},
			{Kind: AlertConsumerBehind, Places: []Place{open}, Worst: secret, Summary: "secret", Cause: "secret"},
			{Kind: AlertConsumerBehind, Places: []Place{secret, open}, Worst: open, Summary: "open"},
		}
	}
	whole := Health{Alerts: alerts(), Cleared: alerts()}
	got := whole.Within(func(s Subject) bool { return s.Group == "" })
	encoded, err := json.Marshal(got)
	if err != nil || strings.Contains(string(encoded), "secret") || len(got.Alerts) != 4 || len(got.Cleared) != 4 {
		t.Errorf("got %s, %v", encoded, err)
	}
	if !reflect.DeepEqual(got.Alerts[0], alerts()[0]) || got.Alerts[1].Kind != AlertConsumerStalled || got.Alerts[3].Summary != "open" {
		t.Errorf("more was withheld than had to be: %s", encoded)
	}
	if !reflect.DeepEqual(whole, Health{Alerts: alerts(), Cleared: alerts()}) {
		t.Error("the original was changed, which others share")
	}
}
