package access

import (
	"cmp"
	"slices"
)

// Records is what the cluster stores about access.
type Records struct {
	Users  []User  `json:"users,omitempty"`  // by name
	Rules  []Rule  `json:"rules,omitempty"`  // in the order of Rule.Compare
	Quotas []Quota `json:"quotas,omitempty"` // by user
	// DecoyKey makes up the salts of users who do not exist, the same on every node.
	DecoyKey []byte `json:"decoy_key,omitempty"`
}

// DefaultUser is the Quota.User of the quota for those who have none of their own.
const DefaultUser = ""

// Quota holds a user's limits in bytes a second. A rate of 0 is not set.
type Quota struct {
	User        string `json:"user"`
	ProduceRate int64  `json:"produce_rate,omitempty"`
	FetchRate   int64  `json:"fetch_rate,omitempty"`
}

// Policy is Records made ready for look-ups. Nothing may change them afterwards.
type Policy struct {
	Records
	users map[string]*User
	rules index
}

// NewPolicy indexes records.
func NewPolicy(r Records) *Policy {
	p := &Policy{Records: r, users: make(map[string]*User, len(r.Users)), rules: newIndex(r.Rules)}
	for i := range r.Users {
		p.users[r.Users[i].Name] = &r.Users[i]
	}
	return p
}

// User finds a user who has a password, or returns nil.
func (p *Policy) User(name string) *User { return p.users[name] }

// Select returns the rules that a filter takes in.
func (p *Policy) Select(f Filter) []Rule {
	var selected []Rule
	for _, r := range p.Rules {
		if f.Selects(r) {
			selected = append(selected, r)
		}
	}
	return selected
}

// Quota returns the rates that bind a user: each is the user's own, else the default, else 0.
func (p *Policy) Quota(user string) Quota {
	own, fallback := p.OwnQuota(user), p.OwnQuota(DefaultUser)
	return Quota{User: user, ProduceRate: cmp.Or(own.ProduceRate, fallback.ProduceRate), FetchRate: cmp.Or(own.FetchRate, fallback.FetchRate)}
}

// OwnQuota returns the rates that are set for a user, or for DefaultUser.
func (p *Policy) OwnQuota(user string) Quota {
	if i, found := slices.BinarySearchFunc(p.Quotas, user, func(q Quota, user string) int { return cmp.Compare(q.User, user) }); found {
		return p.Quotas[i]
	}
	return Quota{User: user}
}
