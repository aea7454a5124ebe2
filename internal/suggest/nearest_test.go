package suggest

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	candidates := []string{"run", "dev", "x", "orders", "orders-eu", "log.segment.bytes"}
	for word, want := range map[string]string{
		"rnu": "run", "de": "dev", "oders": "orders", "ORDERS": "orders", "orders-e": "orders-eu",
		"segment": "log.segment.bytes", "my.orders.topic": "orders",
		"payments": "", "y": "", "": "", strings.Repeat("orders", 100): "",
	} {
		if got, ok := Nearest(word, candidates); got != want || ok != (want != "") {
			t.Errorf("Nearest(%q) = %q, %v; want %q", word, got, ok, want)
		}
	}
}
