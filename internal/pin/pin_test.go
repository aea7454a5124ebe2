package pin

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestAFactCanBeAddedButNeitherRemovedNorChanged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pins.txt")
	for i, step := range []struct {
		facts  string
		update bool
		want   string
	}{
		{"", true, "found nothing"},
		{"a:int", false, "make pins"},
		{"a:int", true, ""},
		{"b:int a:int", false, "make pins"},
		{"b:int a:int", true, ""},
		{"a:int", true, "no longer holds"},
		{"a:int b:string", true, "no longer holds"},
		{"a:int b:int a:int", false, ""},
	} {
		err := check(path, strings.Fields(step.facts), step.update)
		if (err == nil) != (step.want == "") || err != nil && !strings.Contains(err.Error(), step.want) {
			t.Fatalf("step %d gave %v, want %q", i, err, step.want)
		}
	}
}

func TestFactsNameEachFieldAsItIsSent(t *testing.T) {
	type Inner struct {
		At time.Time `json:"at"`
	}
	type message struct {
		Inner
		ID     uint64            `json:"id,string"`
		Counts map[string][]*int `json:"counts,omitempty"`
		Local  bool              `json:"-"`
	}
	for want, got := range map[string][]string{
		"m: . object|m: .at string|m: .counts.*[] number|m: .id string":                    JSON[message]("m"),
		"m: . object|m: .Counts.*[] int|m: .ID uint|m: .Inner.At time.Time|m: .Local bool": Gob[message]("m"),
		"m: .a array|m: .a[].* string|m: .b bool|m: .c number":                             Shape(t, "m", `{"a":[{"x.y":""}],"b":true,"c":null} {"c":1}`),
	} {
		if diff := cmp.Diff(strings.Split(want, "|"), slices.Compact(slices.Sorted(slices.Values(got)))); diff != "" {
			t.Error(diff)
		}
	}
}
