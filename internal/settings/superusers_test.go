package settings

import (
	"slices"
	"strings"
	"testing"
)

func TestSuperUsers(t *testing.T) {
	n := DefaultNode()
	if err := n.Set("super.users", "User:root; User:Doe, Jane;"); err != nil || !slices.Equal(n.SuperUserNames(), []string{"root", "Doe, Jane"}) {
		t.Errorf("got %q, %v", n.SuperUserNames(), err)
	}
	for _, bad := range []string{"root", "user:root", "User:", "User:*", "User:a,User:b"} {
		if n.Set("super.users", bad) == nil {
			t.Errorf("%q is taken", bad)
		}
	}
}

func FuzzSuperUsers(f *testing.F) {
	f.Add("User:a; User:b c;")
	f.Fuzz(func(t *testing.T, list string) {
		names, _ := parsePrincipals(list)
		if len(names) == 0 {
			return
		}
		again, ok := parsePrincipals(userPrefix + strings.Join(names, ";"+userPrefix))
		if !ok || !slices.Equal(again, names) || slices.Contains(names, "") {
			t.Fatalf("%q came back as %q", names, again)
		}
	})
}
