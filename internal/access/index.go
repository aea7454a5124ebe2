package access

import (
	"net/netip"
	"slices"
	"strings"
)

// index holds rules so that a decision takes a few map look-ups, however many there are.
type index map[subject]*section

// subject is a user, or Wildcard, and a type of resource.
type subject struct {
	user string
	kind ResourceType
}

// section holds one subject's rules, by name.
type section struct {
	literal, prefixed map[string][]grant
	prefixLengths     []int // those in prefixed, ascending
}

// grant is what remains of a rule once its subject and name have matched.
type grant struct {
	anyHost    bool
	host       netip.Addr
	operation  Operation
	permission Permission
}

func newIndex(rules []Rule) index {
	x := index{}
	for _, r := range rules {
		key := subject{strings.TrimPrefix(r.Principal, UserPrefix), r.ResourceType}
		s := x[key]
		if s == nil {
			s = &section{literal: map[string][]grant{}, prefixed: map[string][]grant{}}
			x[key] = s
		}
		g := grant{anyHost: r.Host == Wildcard, operation: r.Operation, permission: r.Permission}
		g.host, _ = parseHost(r.Host)
		if r.Pattern == Literal {
			s.literal[r.Name] = append(s.literal[r.Name], g)
			continue
		}
		s.prefixed[r.Name] = append(s.prefixed[r.Name], g)
		if i, found := slices.BinarySearch(s.prefixLengths, len(r.Name)); !found {
			s.prefixLengths = slices.Insert(s.prefixLengths, i, len(r.Name))
		}
	}
	return x
}

// inquiry gathers what rules say of one operation by one principal.
type inquiry struct {
	sections        [2]*section // the user's own and everybody's; either may be nil
	host            netip.Addr
	operation       Operation
	allowed, denied bool
}

func (x index) inquire(p Principal, op Operation, kind ResourceType) inquiry {
	return inquiry{sections: [2]*section{x[subject{p.Name, kind}], x[subject{Wildcard, kind}]}, host: p.Host, operation: op}
}

// allows reports whether a rule allows the operation, and none denies it.
func (x index) allows(p Principal, op Operation, r Resource) bool {
	return x.inquire(p, op, r.Type).allows(Literal, r.Name)
}

// allowsAny reports whether some resource of a type could be named on which allows is true.
func (x index) allowsAny(p Principal, op Operation, kind ResourceType) bool {
	q := x.inquire(p, op, kind)
	for _, s := range q.sections {
		if s == nil {
			continue
		}
		for name := range s.literal {
			if name != Wildcard && q.allows(Literal, name) {
				return true
			}
		}
		for name := range s.prefixed {
			if q.allows(Prefixed, name) {
				return true
			}
		}
	}
	return q.allows(Prefixed, "")
}

// allows decides on one name or, if Prefixed, on the longer names that no rule singles out.
func (q inquiry) allows(pattern Pattern, name string) bool {
	for _, s := range q.sections {
		if s == nil {
			continue
		}
		q.weigh(s.literal[Wildcard])
		if pattern == Literal {
			q.weigh(s.literal[name])
		}
		for _, n := range s.prefixLengths {
			if n > len(name) {
				break
			}
			q.weigh(s.prefixed[name[:n]])
		}
	}
	return q.allowed && !q.denied
}

func (q *inquiry) weigh(grants []grant) {
	for _, g := range grants {
		named := g.operation == All || g.operation == q.operation
		switch {
		case !g.anyHost && g.host != q.host:
		case g.permission == Deny:
			q.denied = q.denied || named
		case named || implies(g.operation, q.operation):
			q.allowed = true
		}
	}
}

// implies reports whether leave to do one thing is also leave to do another. A denial implies nothing.
func implies(granted, asked Operation) bool {
	switch granted {
	case Read, Write, Delete, Alter:
		return asked == Describe
	case AlterConfigs:
		return asked == DescribeConfigs
	default:
		return false
	}
}
