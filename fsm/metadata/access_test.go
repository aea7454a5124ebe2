package metadata

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"highwater/internal/access"
	"highwater/internal/types"
)

func credentialFor(m access.Mechanism, key string) []access.Credential {
	return []access.Credential{{Mechanism: m, Iterations: 4096, Salt: []byte("salt"), StoredKey: []byte(key), ServerKey: []byte("server")}}
}

func mayRead(topic string) access.Rule {
	return access.Rule{
		Principal: "User:alice", Host: "*", Permission: access.Allow, Operation: access.Read,
		ResourceType: access.TopicType, Pattern: access.Literal, Name: topic,
	}
}

func TestTheLifeOfUsersRulesAndQuotas(t *testing.T) {
	sha256, sha512 := credentialFor(access.SCRAMSHA256, "a"), credentialFor(access.SCRAMSHA512, "b")
	first := apply(t, withNodes(t, "a"), Command{AlterAccess: &AlterAccess{
		Users:    []AlterUser{{Name: "bob", Set: sha256}, {Name: "alice", Set: sha512}},
		AddRules: []access.Rule{mayRead("b"), mayRead("a"), mayRead("b")},
		Quotas:   []AlterQuota{{User: "alice", ProduceRate: new(int64(1)), FetchRate: new(int64(2))}, {User: "bob", FetchRate: new(int64(3))}},
		DecoyKey: []byte("first"),
	}})
	before, _ := first.Checkpoint()
	s := apply(t, first, Command{AlterAccess: &AlterAccess{
		Users:       []AlterUser{{Name: "alice", Set: sha256}, {Name: "bob", Delete: []access.Mechanism{access.SCRAMSHA256}}},
		AddRules:    []access.Rule{mayRead("c"), mayRead("b")},
		DeleteRules: []access.Rule{mayRead("a"), mayRead("never")},
		Quotas:      []AlterQuota{{User: "alice", ProduceRate: new(int64(0))}, {User: "bob", FetchRate: new(int64(0))}, {ProduceRate: new(int64(9))}},
		DecoyKey:    []byte("second"),
	}})
	if after, _ := first.Checkpoint(); !slices.Equal(before, after) {
		t.Errorf("an earlier state has changed: %s", after)
	}
	later := apply(t, apply(t, s, create("orders", on(1))), Command{BeginEra: new(types.Generation(7))})
	if later.Policy() != s.Policy() {
		t.Error("other commands replace the policy")
	}
	saved, _ := later.Checkpoint()
	restored, err := Restore(saved)
	if err != nil {
		t.Fatal(err)
	}
	want := access.NewPolicy(access.Records{
		Users:    []access.User{{Name: "alice", Credentials: slices.Concat(sha256, sha512)}},
		Rules:    []access.Rule{mayRead("b"), mayRead("c")},
		Quotas:   []access.Quota{{User: access.DefaultUser, ProduceRate: 9}, {User: "alice", FetchRate: 2}},
		DecoyKey: []byte("first"),
	})
	if !reflect.DeepEqual(s.Policy(), want) || !reflect.DeepEqual(restored.Policy(), want) {
		t.Errorf("got %+v, and after a restart %+v", s.Policy().Records, restored.Policy().Records)
	}
}

func TestRefusedChangesToAccess(t *testing.T) {
	var full AlterAccess
	for i := range max(maxUsers, MaxRules, maxQuotas) {
		name := fmt.Sprintf("%05d", i)
		full.Users = append(full.Users, AlterUser{Name: name, Set: credentialFor(access.SCRAMSHA256, "a")})
		full.AddRules = append(full.AddRules, mayRead(name))
		full.Quotas = append(full.Quotas, AlterQuota{User: name, FetchRate: new(int64(1))})
	}
	for name, c := range map[string]struct {
		change AlterAccess
		want   error
	}{
		"a user named *":       {AlterAccess{Users: []AlterUser{{Name: "*"}}}, ErrInvalidAccess},
		"a missing credential": {AlterAccess{Users: []AlterUser{{Name: "a", Delete: access.Mechanisms()}}}, ErrUnknownUser},
		"a malformed rule":     {AlterAccess{AddRules: []access.Rule{mayRead("a"), mayRead("")}}, ErrInvalidAccess},
		"a negative rate":      {AlterAccess{Quotas: []AlterQuota{{FetchRate: new(int64(-1))}}}, ErrInvalidAccess},
		"a quota for no name":  {AlterAccess{Quotas: []AlterQuota{{User: "\n"}}}, ErrInvalidAccess},
		"a user too many":      {AlterAccess{Users: full.Users[:maxUsers+1]}, ErrAccessLimit},
		"a rule too many":      {AlterAccess{AddRules: append(full.AddRules[:MaxRules:MaxRules], mayRead("more"))}, ErrAccessLimit},
		"a quota too many":     {AlterAccess{Quotas: full.Quotas[:maxQuotas+1]}, ErrAccessLimit},
		"just enough":          {AlterAccess{Users: full.Users[:maxUsers], AddRules: full.AddRules[:MaxRules], Quotas: full.Quotas[:maxQuotas]}, nil},
	} {
		if _, err := NewState().Apply(Command{AlterAccess: &c.change}); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
