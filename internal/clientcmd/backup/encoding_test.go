package backup

import (
	"strings"
	"testing"
)

func TestAManifestWithAnUnknownFieldIsRefused(t *testing.T) {
	body := []byte(`{"of_a_later_release": 1}` + tail)
	_, err := decodeManifest(append(headOf(body), body...))
	if err == nil || !strings.Contains(err.Error(), "newer version") || !strings.Contains(err.Error(), "of_a_later_release") {
		t.Errorf("got %v", err)
	}
}
