package access

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestMalformedRulesAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Rule){
		"resource type 6 is none of": func(r *Rule) { r.ResourceType = 6 },
		"pattern 2 is none of":       func(r *Rule) { r.Pattern = Match },
		"operation 1 is none of":     func(r *Rule) { r.Operation = 1 },
		"permission 0 is none of":    func(r *Rule) { r.Permission = 0 },
		"needs the name":             func(r *Rule) { r.Name = "" },
		"at most 1024":               func(r *Rule) { r.Name = strings.Repeat("x", 1025) },
		"not UTF-8":                  func(r *Rule) { r.Name = "\xff" },
		"is kafka-cluster":           func(r *Rule) { r.ResourceType = ClusterType },
		"not User:NAME":              func(r *Rule) { r.Principal = "user:alice" },
		"cannot be empty":            func(r *Rule) { r.Principal = "User:" },
		"not an IP address":          func(r *Rule) { r.Host = "10.0.0.0/8" },
	} {
		r := rule(Deny, "alice", Read, Literal, "orders")
		if err := r.Validate(); err != nil {
			t.Fatal(err)
		}
		spoil(&r)
		if err := r.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", r, err, want)
		}
	}
}

func TestFilters(t *testing.T) {
	all := []Rule{
		rule(Allow, "alice", Read, Literal, "orders"), rule(Allow, "*", All, Literal, "*"),
		from("::1", rule(Deny, "bob", Write, Prefixed, "or")), rule(Allow, "bob", Read, Prefixed, "orders"), rule(Allow, "bob", Read, Literal, "or"),
	}
	for _, c := range []struct {
		filter Filter
		want   []Rule
	}{
		{Filter{}, all},
		{Filter{Pattern: Match}, all},
		{Filter{Pattern: Match, Name: new("orders")}, all[:4]},
		{Filter{Name: new("orders")}, []Rule{all[0], all[3]}},
		{Filter{Pattern: Prefixed}, all[2:4]},
		{Filter{Principal: new("User:alice")}, all[:1]},
		{Filter{Principal: new("")}, nil},
		{Filter{Operation: All}, all[1:2]},
		{Filter{Host: new("::1"), Permission: Deny}, all[2:3]},
		{Filter{ResourceType: GroupType}, nil},
	} {
		if got := NewPolicy(Records{Rules: all}).Select(c.filter); !slices.Equal(got, c.want) {
			t.Errorf("%+v selects %v", c.filter, got)
		}
	}
}

func TestKafkasSpellingsAreTaken(t *testing.T) {
	for _, text := range []string{"describe-configs", "DescribeConfigs", "DESCRIBE_CONFIGS"} {
		var op Operation
		if err := op.UnmarshalText([]byte(text)); err != nil || op != DescribeConfigs {
			t.Errorf("%s is %v: %v", text, op, err)
		}
	}
}

// A rule that is valid must be stored as it is, or nodes would disagree after a restart.
func FuzzRule(f *testing.F) {
	f.Add("User:alice", "*", "allow", "read", "topic", "literal", "orders")
	f.Add("User:*", "fe80::1", "DENY", "Idempotent_Write", "cluster", "prefixed", "kafka-cluster")
	f.Fuzz(func(t *testing.T, principal, host, permission, operation, kind, pattern, name string) {
		r := Rule{Principal: principal, Host: host, Name: name}
		// A word that is not taken leaves a zero, which is invalid.
		_, _ = r.Permission.UnmarshalText([]byte(permission)), r.Operation.UnmarshalText([]byte(operation))
		_, _ = r.ResourceType.UnmarshalText([]byte(kind)), r.Pattern.UnmarshalText([]byte(pattern))
		if r.Validate() != nil {
			return
		}
		var back Rule
		stored, err := json.Marshal(r)
		if err != nil || json.Unmarshal(stored, &back) != nil || back != r {
			t.Fatalf("%v came back as %v: %v", r, back, err)
		}
		p := Anonymous(host).Certified(strings.TrimPrefix(principal, UserPrefix))
		if newIndex([]Rule{r}).allows(p, r.Operation, Resource{r.ResourceType, name}) != (r.Permission == Allow) {
			t.Fatalf("%v does not decide its own case", r)
		}
	})
}
