package access

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"
)

// stage is a Guard whose policy a test can replace, and whose log it can read.
type stage struct {
	*Guard
	current *Policy
	log     bytes.Buffer
}

func newStage(r Records, c Config) *stage {
	s := &stage{current: NewPolicy(r)}
	c.Enforce, c.Policy, c.Logger = true, func() *Policy { return s.current }, hclog.New(&hclog.LoggerOptions{Output: &s.log})
	var err error
	if s.Guard, err = NewGuard(c); err != nil {
		panic(err)
	}
	return s
}

var (
	stranger = Anonymous("10.0.0.1:5000")
	alice    = stranger.Certified("alice")
)

func rule(permission Permission, user string, op Operation, pattern Pattern, topic string) Rule {
	return Rule{Principal: UserPrefix + user, Host: Wildcard, Permission: permission, Operation: op, ResourceType: TopicType, Pattern: pattern, Name: topic}
}

func from(host string, r Rule) Rule {
	r.Host = host
	return r
}

func TestDecisions(t *testing.T) {
	readOrders := rule(Allow, "alice", Read, Literal, "orders")
	for _, c := range []struct {
		name  string
		rules []Rule
		op    Operation
		want  bool
	}{
		{"no rule", nil, Describe, false},
		{"its own operation", []Rule{readOrders}, Read, true},
		{"another operation", []Rule{readOrders}, Write, false},
		{"reading implies describing", []Rule{readOrders}, Describe, true},
		{"but not describing settings", []Rule{readOrders}, DescribeConfigs, false},
		{"creating implies nothing", []Rule{rule(Allow, "alice", Create, Literal, "orders")}, Describe, false},
		{"a denial implies nothing", []Rule{readOrders, rule(Deny, "alice", Read, Literal, "orders")}, Describe, true},
		{"a broad denial beats a narrow grant", []Rule{readOrders, rule(Deny, "*", All, Prefixed, "o")}, Read, false},
		{"a name is its own prefix", []Rule{rule(Allow, "alice", Read, Prefixed, "orders")}, Read, true},
		{"a literal is no prefix", []Rule{rule(Allow, "alice", Read, Literal, "order")}, Read, false},
		{"a star is no wildcard in a prefix", []Rule{rule(Allow, "alice", Read, Prefixed, "*")}, Read, false},
		{"another host", []Rule{from("10.0.0.2", readOrders)}, Read, false},
		{"the host in another spelling", []Rule{from("::ffff:a00:1", readOrders)}, Read, true},
	} {
		if got := newStage(Records{Rules: c.rules}, Config{}).Allowed(alice, c.op, Topic("orders")); got != c.want {
			t.Errorf("%s: allowed is %v", c.name, got)
		}
	}
}

// naive decides by reading every rule.
func naive(rules []Rule, user, host string, op Operation, r Resource) bool {
	implied := map[Operation][]Operation{Describe: {Read, Write, Delete, Alter}, DescribeConfigs: {AlterConfigs}}
	allowed := false
	for _, rule := range rules {
		applies := rule.ResourceType == r.Type && (rule.Principal == "User:"+user || rule.Principal == "User:*") &&
			(rule.Host == host || rule.Host == "*") &&
			(rule.Pattern == Literal && (rule.Name == r.Name || rule.Name == "*") || rule.Pattern == Prefixed && strings.HasPrefix(r.Name, rule.Name))
		named := rule.Operation == op || rule.Operation == All
		if applies && named && rule.Permission == Deny {
			return false
		}
		allowed = allowed || applies && rule.Permission == Allow && (named || slices.Contains(implied[op], rule.Operation))
	}
	return allowed
}

func TestTheIndexAgreesWithReadingEveryRule(t *testing.T) {
	names := []string{"*", "a", "b", "aa", "ab", "aab", "*a"}
	// A name that no rule has, below each that one may have, stands for all such names.
	universe := append([]string{"z", ""}, names...)
	for _, name := range names {
		universe = append(universe, name+"z")
	}
	rules := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Rule {
		return Rule{
			Principal:    rapid.SampledFrom([]string{"User:alice", "User:*", "User:bob"}).Draw(t, "principal"),
			Host:         rapid.SampledFrom([]string{"*", "10.0.0.1", "::1"}).Draw(t, "host"),
			Permission:   rapid.SampledFrom([]Permission{Allow, Deny}).Draw(t, "permission"),
			Operation:    Operation(rapid.IntRange(int(All), int(IdempotentWrite)).Draw(t, "operation")),
			ResourceType: rapid.SampledFrom([]ResourceType{TopicType, GroupType}).Draw(t, "type"),
			Pattern:      rapid.SampledFrom([]Pattern{Literal, Prefixed}).Draw(t, "pattern"),
			Name:         rapid.SampledFrom(names).Draw(t, "name"),
		}
	}), 8, 40)
	rapid.Check(t, func(t *rapid.T) {
		rules := rules.Draw(t, "rules")
		g := newStage(Records{Rules: rules}, Config{})
		for _, host := range []string{"10.0.0.1", "::1"} {
			p := Anonymous(host).Certified("alice")
			for op := Read; op <= IdempotentWrite; op++ {
				some := false
				for _, name := range universe {
					want := naive(rules, "alice", host, op, Topic(name))
					if some = some || want; g.Allowed(p, op, Topic(name)) != want {
						t.Fatalf("%s of %q from %s: want %v", op, name, host, want)
					}
				}
				if g.AllowedAny(p, op, TopicType) != some {
					t.Fatalf("%s of any topic from %s: want %v", op, host, some)
				}
			}
		}
	})
}

func TestWhomRulesDoNotBind(t *testing.T) {
	g := newStage(Records{Rules: []Rule{rule(Allow, "*", All, Literal, "*"), rule(Deny, "root", All, Literal, "*")}}, Config{SuperUsers: []string{"root"}})
	if root := stranger.Certified("root"); !g.Allowed(root, Delete, Topic("t")) || !g.AllowedAny(root, Write, TopicType) {
		t.Error("a rule binds a super user")
	}
	for _, p := range []Principal{stranger, {}, stranger.Certified("*"), stranger.Certified("a\nb")} {
		if g.Admits(p) || g.Allowed(p, Read, Topic("t")) || g.AllowedAny(p, Read, TopicType) {
			t.Errorf("the rule for all users lets %+v in", p)
		}
	}
	g.enforce = false
	for _, off := range []*Guard{nil, g.Guard} {
		if !off.Admits(stranger) || off.Check(stranger, Alter, Cluster()) != nil || !off.AllowedAny(stranger, Write, GroupType) {
			t.Error("a guard that is off refuses something")
		}
	}
}

// crowded has many rules, of which the last lets a principal with a password write.
func crowded(t testing.TB) (*stage, Principal) {
	records := Records{Users: []User{userWith("alice", "secret", SCRAMSHA256)}}
	for i := range 20_000 {
		records.Rules = append(records.Rules, rule(Allow, "alice", Write, Prefixed, fmt.Sprint("team-", i, ".")))
	}
	g := newStage(records, Config{})
	p, err := g.CheckPassword(t.Context(), stranger, "alice", "secret")
	if err != nil {
		t.Fatal(err)
	}
	return g, p
}

func TestADecisionDoesNotAllocate(t *testing.T) {
	g, p := crowded(t)
	if n := testing.AllocsPerRun(10, func() {
		if !g.Admits(p) || g.Check(p, Write, Topic("team-19999.orders")) != nil {
			t.Error("denied")
		}
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkAllowed(b *testing.B) {
	g, p := crowded(b)
	for b.Loop() {
		g.Allowed(p, Write, Topic("team-19999.orders"))
	}
}

func TestDenialsAreRationedAndChangesAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newStage(Records{}, Config{})
		for range 100 {
			denial, ok := errors.AsType[*DeniedError](g.Check(alice, Write, Topic("orders")))
			if !ok || denial.Error() != `User:alice lacks the permission write on topic "orders"` {
				t.Fatal(denial)
			}
			g.Changed(alice, "made a change")
		}
		time.Sleep(time.Second)
		_ = g.Check(alice, Write, Topic("orders"))
		_ = g.Check(stranger.Certified("bob"), Alter, Cluster())
		for text, want := range map[string]int{
			"denied: principal=User:alice host=10.0.0.1 operation=write resource_type=topic resource=orders": refusalBurst + 1,
			"omitted=90": 1, "denied: principal=User:bob": 1, "made a change: principal=User:alice": 100,
		} {
			if got := strings.Count(g.log.String(), text); got != want {
				t.Errorf("%d lines have %q, want %d", got, text, want)
			}
		}
	})
}

func TestTheSizeOfABurstIsLoggedOnceItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newStage(Records{}, Config{})
		for range refusalBurst + 25 {
			_ = g.Check(alice, Write, Topic("orders"))
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		if log := g.log.String(); strings.Count(log, "refused more: source=User:alice omitted=25") != 1 {
			t.Errorf("the log has %q", log)
		}
	})
}

func TestAClientCannotForgeALineOfTheAuditLog(t *testing.T) {
	g := newStage(Records{}, Config{})
	_ = g.Check(alice, Read, Group("g\n[INFO] audit: changed a user\r\x1b[2J"+strings.Repeat("x", 30_000)))
	g.Changed(alice, "deleted a group", "group", "g\nx")
	if log := g.log.String(); strings.Count(log, "\n") != 2 || strings.ContainsAny(log, "\r\x1b") || len(log) > 1000 {
		t.Errorf("the log has %q", log)
	}
}

func TestTheAuditLogTracksABoundedNumberOfSources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, lines := newAudit(hclog.NewNullLogger()), 0
		for i := range 3 * maxSources {
			if _, ok := a.ration(fmt.Sprint(i)); ok {
				lines++
			}
		}
		if lines != maxSources+refusalBurst || len(a.sources) > maxSources+1 {
			t.Errorf("%d lines, and %d sources", lines, len(a.sources))
		}
		time.Sleep(time.Minute)
		if _, ok := a.ration("new"); !ok || len(a.sources) != 1 {
			t.Errorf("%d sources are left after a quiet minute", len(a.sources))
		}
	})
}

func TestEachRateFallsBackOnTheDefault(t *testing.T) {
	p := NewPolicy(Records{Quotas: []Quota{{DefaultUser, 10, 20}, {"alice", 0, 5}}})
	if got := []Quota{p.Quota("alice"), p.Quota("bob"), p.OwnQuota("bob")}; !slices.Equal(got, []Quota{{"alice", 10, 5}, {"bob", 10, 20}, {"bob", 0, 0}}) {
		t.Error(got)
	}
}
