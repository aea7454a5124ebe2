package access

import (
	"testing"
	"unicode/utf8"
)

func FuzzParseDenial(f *testing.F) {
	for _, name := range []string{"orders", `a" (b) \`, "\x1b\xff", `lacks the permission all on the cluster`} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		ParseDenial(name)
		if utf8.RuneCountInString(name) > 255 { // where the message cuts it
			return
		}
		for _, r := range []Resource{Cluster(), Topic(name), TransactionalID(name)} {
			want := DeniedError{Operation: DescribeConfigs, Resource: r}
			if got, ok := ParseDenial("no: " + want.Error() + " (CODE)"); !ok || got != want {
				t.Errorf("%s was read as %s", &want, &got)
			}
		}
	})
}
