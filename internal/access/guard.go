package access

import (
	"bytes"
	"fmt"
	"net/netip"

	"github.com/hashicorp/go-hclog"
)

// AdminUser is the super user whose password a node may be given in a file.
const AdminUser = "admin"

// Principal is who makes a request. One without a Name has not logged in, and an enforcing Guard
// allows it nothing.
type Principal struct {
	Name string // without UserPrefix
	Host netip.Addr
	// proved is the credential of the login, or nil for a certificate.
	proved *Credential
}

// Anonymous returns the principal of a client that has not logged in. Its address is an IP address,
// with or without a port.
func Anonymous(address string) Principal {
	if withPort, err := netip.ParseAddrPort(address); err == nil {
		address = withPort.Addr().String()
	}
	host, _ := parseHost(address)
	return Principal{Host: host}
}

// Certified returns who an anonymous client is, given the common name of its verified certificate.
// A name that no user may have leaves it anonymous.
func (p Principal) Certified(commonName string) Principal {
	if CheckUserName(commonName) != nil {
		return Principal{Host: p.Host}
	}
	return Principal{Name: commonName, Host: p.Host}
}

// LoggedIn reports whether the client has shown who it is.
func (p Principal) LoggedIn() bool { return p.Name != "" }

func (p Principal) String() string {
	if !p.LoggedIn() {
		return UserPrefix + "ANONYMOUS"
	}
	return UserPrefix + p.Name
}

// Config is what a Guard needs.
type Config struct {
	// Enforce turns authentication and authorisation on. Without it everybody may do everything.
	Enforce bool
	// Policy returns the newest policy. It is called for each decision.
	Policy func() *Policy
	// SuperUsers names those whom no rule binds, without UserPrefix.
	SuperUsers []string
	// AdminPassword, if set, makes AdminUser a super user with this password, whatever is stored.
	AdminPassword string
	Logger        hclog.Logger
}

// Guard makes one node's decisions. A nil Guard allows everything and logs nothing.
type Guard struct {
	enforce bool
	policy  func() *Policy
	super   map[string]bool
	admin   *User // from Config.AdminPassword, or nil
	hasher  *hasher
	audit   *audit
}

// NewGuard returns a Guard.
func NewGuard(c Config) (*Guard, error) {
	g := &Guard{enforce: c.Enforce, policy: c.Policy, super: map[string]bool{}, hasher: newHasher(), audit: newAudit(c.Logger)}
	for _, name := range c.SuperUsers {
		g.super[name] = true
	}
	if c.AdminPassword == "" {
		return g, nil
	}
	g.admin = &User{Name: AdminUser}
	for _, m := range Mechanisms() {
		salted, err := Salt(m, c.AdminPassword, DefaultIterations)
		if err != nil {
			return nil, fmt.Errorf("the password of %s: %w", AdminUser, err)
		}
		credential, err := salted.Credential()
		if err != nil {
			return nil, err
		}
		g.admin.Credentials = append(g.admin.Credentials, credential)
	}
	return g, nil
}

// Enforcing reports whether clients must log in.
func (g *Guard) Enforcing() bool { return g != nil && g.enforce }

func (g *Guard) user(policy *Policy, name string) *User {
	if g.admin != nil && name == AdminUser {
		return g.admin
	}
	return policy.User(name)
}

// Admits reports whether a client may make requests at all: it has logged in, and if that was with
// a password, the password has not been changed or deleted since.
func (g *Guard) Admits(p Principal) bool { return !g.Enforcing() || g.admits(g.policy(), p) }

func (g *Guard) admits(policy *Policy, p Principal) bool {
	if p.proved == nil {
		return p.LoggedIn()
	}
	now := g.user(policy, p.Name).Credential(p.proved.Mechanism)
	return now != nil && bytes.Equal(now.StoredKey, p.proved.StoredKey)
}

// isSuper takes a principal that is admitted. A certificate for AdminUser gains nothing from its password.
func (g *Guard) isSuper(p Principal) bool {
	return g.super[p.Name] || g.admin != nil && p.Name == AdminUser && p.proved != nil
}

// Allowed decides on an operation, without a lock or an allocation. It logs nothing, which suits
// leaving things out of a list. To refuse a request, use Check.
func (g *Guard) Allowed(p Principal, op Operation, r Resource) bool {
	if !g.Enforcing() {
		return true
	}
	policy := g.policy()
	return g.admits(policy, p) && (g.isSuper(p) || policy.rules.allows(p, op, r))
}

// AllowedAny reports whether the operation is allowed on some resource of a type, existing or not.
func (g *Guard) AllowedAny(p Principal, op Operation, kind ResourceType) bool {
	if !g.Enforcing() {
		return true
	}
	policy := g.policy()
	return g.admits(policy, p) && (g.isSuper(p) || policy.rules.allowsAny(p, op, kind))
}

// Check is Allowed, but logs a denial and returns it as a *DeniedError.
func (g *Guard) Check(p Principal, op Operation, r Resource) error {
	if g.Allowed(p, op, r) {
		return nil
	}
	g.audit.denied(p, op, r)
	return &DeniedError{Principal: p, Operation: op, Resource: r}
}

// DeniedError says what was not allowed, in words fit for the client.
type DeniedError struct {
	Principal Principal
	Operation Operation
	Resource  Resource
}

func (e *DeniedError) Error() string {
	return fmt.Sprintf("%s lacks the permission %s on %s", e.Principal, e.Operation, e.Resource)
}
