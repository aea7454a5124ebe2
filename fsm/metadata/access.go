package metadata

import (
	"cmp"
	"maps"
	"slices"

	"highwater/internal/access"
)

// Limits on the records of access. Every node saves them all at each change to the metadata.
const (
	maxUsers  = 5_000
	MaxRules  = 20_000
	maxQuotas = 5_000
)

// AlterAccess changes users, rules and quotas, all or none.
type AlterAccess struct {
	Users []AlterUser `json:"users,omitempty"`
	// To add a rule that exists, or to delete one that does not, changes nothing.
	AddRules    []access.Rule `json:"add_rules,omitempty"`
	DeleteRules []access.Rule `json:"delete_rules,omitempty"`
	Quotas      []AlterQuota  `json:"quotas,omitempty"`
	// DecoyKey is taken if the cluster has none yet.
	DecoyKey []byte `json:"decoy_key,omitempty"`
}

// AlterUser sets and deletes credentials. A user exists for as long as one is left.
type AlterUser struct {
	Name   string              `json:"name"`
	Set    []access.Credential `json:"set,omitempty"`
	Delete []access.Mechanism  `json:"delete,omitempty"`
}

// AlterQuota changes the rates of a user, or of access.DefaultUser. Nil keeps a rate, and 0 removes it.
type AlterQuota struct {
	User        string `json:"user"`
	ProduceRate *int64 `json:"produce_rate,omitempty"`
	FetchRate   *int64 `json:"fetch_rate,omitempty"`
}

var noPolicy = access.NewPolicy(access.Records{})

// Policy returns the users, rules and quotas. It is the same pointer until one of them changes.
func (s *State) Policy() *access.Policy { return cmp.Or(s.policy, noPolicy) }

func (c *AlterAccess) apply(before *access.Policy) (*access.Policy, error) {
	users, usersErr := alterUsers(before.Users, c.Users)
	rules, rulesErr := alterRules(before.Rules, c.AddRules, c.DeleteRules)
	quotas, quotasErr := alterQuotas(before.Quotas, c.Quotas)
	if err := cmp.Or(usersErr, rulesErr, quotasErr,
		checkCount("users", len(users), maxUsers), checkCount("rules", len(rules), MaxRules), checkCount("quotas", len(quotas), maxQuotas),
	); err != nil {
		return nil, err
	}
	after := access.Records{Users: users, Rules: rules, Quotas: quotas, DecoyKey: before.DecoyKey}
	if after.DecoyKey == nil {
		after.DecoyKey = c.DecoyKey
	}
	return access.NewPolicy(after), nil
}

func checkCount(what string, count, limit int) error {
	if count > limit {
		return Refuse(ErrAccessLimit, "the cluster would have %d %s, and can have at most %d", count, what, limit)
	}
	return nil
}

func alterUsers(before []access.User, changes []AlterUser) ([]access.User, error) {
	users := keyed(before, func(u access.User) string { return u.Name })
	for _, c := range changes {
		user := users[c.Name]
		if err := c.Check(&user); err != nil {
			return nil, err
		}
		credentials := keyed(user.Credentials, func(c access.Credential) access.Mechanism { return c.Mechanism })
		for _, m := range c.Delete {
			delete(credentials, m)
		}
		for _, credential := range c.Set {
			credentials[credential.Mechanism] = credential
		}
		users[c.Name] = access.User{Name: c.Name, Credentials: inOrder(credentials)}
		if len(credentials) == 0 {
			delete(users, c.Name)
		}
	}
	return inOrder(users), nil
}

// Check refuses a change that cannot be made to the user, who is nil if new.
func (c AlterUser) Check(user *access.User) error {
	if err := access.CheckUserName(c.Name); err != nil {
		return Refuse(ErrInvalidAccess, "%v", err)
	}
	for _, m := range c.Delete {
		if user.Credential(m) == nil {
			return Refuse(ErrUnknownUser, "user %q has no password for %s", c.Name, m)
		}
	}
	return nil
}

func alterRules(before, add, remove []access.Rule) ([]access.Rule, error) {
	for _, r := range add {
		if err := r.Validate(); err != nil {
			return nil, Refuse(ErrInvalidAccess, "%v", err)
		}
	}
	removed := make(map[access.Rule]bool, len(remove))
	for _, r := range remove {
		removed[r] = true
	}
	rules := slices.DeleteFunc(slices.Concat(before, add), func(r access.Rule) bool { return removed[r] })
	slices.SortFunc(rules, access.Rule.Compare)
	return slices.Compact(rules), nil
}

func alterQuotas(before []access.Quota, changes []AlterQuota) ([]access.Quota, error) {
	quotas := keyed(before, func(q access.Quota) string { return q.User })
	for _, c := range changes {
		if err := access.CheckUserName(c.User); err != nil && c.User != access.DefaultUser {
			return nil, Refuse(ErrInvalidAccess, "%v", err)
		}
		q := quotas[c.User]
		q = access.Quota{User: c.User, ProduceRate: *cmp.Or(c.ProduceRate, &q.ProduceRate), FetchRate: *cmp.Or(c.FetchRate, &q.FetchRate)}
		if q.ProduceRate < 0 || q.FetchRate < 0 {
			return nil, Refuse(ErrInvalidAccess, "a rate cannot be negative")
		}
		quotas[c.User] = q
		if q.ProduceRate == 0 && q.FetchRate == 0 {
			delete(quotas, c.User)
		}
	}
	return inOrder(quotas), nil
}

func keyed[K comparable, V any](values []V, key func(V) K) map[K]V {
	m := make(map[K]V, len(values))
	for _, v := range values {
		m[key(v)] = v
	}
	return m
}

func inOrder[K cmp.Ordered, V any](m map[K]V) (values []V) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
