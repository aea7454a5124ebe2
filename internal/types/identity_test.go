package types

import "testing"

func FuzzParseMember(f *testing.F) {
	for _, id := range []string{"2@6b86b273ff34fce1", "2@00000000000000aa.7", "2@aa.", "2@aa.4294967296", "@"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		m, err := ParseMember(id)
		if err != nil {
			return
		}
		if again, err := ParseMember(m.String()); err != nil || again != m {
			t.Fatalf("%q is %v, which reads back as %v, %v", id, m, again, err)
		}
	})
}
