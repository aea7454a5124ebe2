package access

import (
	"context"
	"crypto/hmac"
	"errors"
	"time"

	"highwater/internal/notify"
)

// Ways in which a login fails.
var (
	ErrBadLogin = errors.New("wrong user name or password")
	ErrBusy     = errors.New("the node has too many passwords to check; try again")
)

// refusalDelay is the least time that a refusal takes. It hides how much work led to it.
const refusalDelay = 100 * time.Millisecond

// CheckPassword logs an anonymous client in with a password that it has sent in the clear, as with
// PLAIN or HTTP's Basic. It fails with ErrBadLogin or ErrBusy. To repeat a login is cheap.
func (g *Guard) CheckPassword(ctx context.Context, client Principal, name, password string) (Principal, error) {
	began, policy := time.Now(), g.policy()
	user, credential := g.user(policy, name), policy.decoy(name, SCRAMSHA512)
	if user != nil {
		credential = &user.Credentials[len(user.Credentials)-1]
	}
	right, err := g.hasher.verify(ctx, client.Host, name, credential, password)
	if err != nil {
		g.audit.refusedLogin(client, user, "too many logins")
		return client, err
	}
	if !right {
		return client, g.refuse(ctx, began, client, user, "wrong password")
	}
	return Principal{Name: name, Host: client.Host, proved: credential}, nil
}

// refuse tells the log why a login failed, and the client nothing.
func (g *Guard) refuse(ctx context.Context, began time.Time, client Principal, user *User, reason string) error {
	if user == nil {
		reason = "unknown user"
	}
	g.audit.refusedLogin(client, user, reason)
	notify.Sleep(ctx, refusalDelay-time.Since(began))
	return ErrBadLogin
}

// decoy stands in for a credential that does not exist. No password has its key.
func (p *Policy) decoy(name string, m Mechanism) *Credential {
	key := make([]byte, m.hash()().Size())
	return &Credential{Mechanism: m, Iterations: DefaultIterations, Salt: m.sign(p.DecoyKey, name)[:saltBytes], StoredKey: key, ServerKey: key}
}

func (c *Credential) matches(password string) bool {
	salted, err := saltWith(c.Mechanism, password, c.Salt, c.Iterations)
	if err != nil {
		return false
	}
	derived, err := salted.Credential()
	return err == nil && hmac.Equal(derived.StoredKey, c.StoredKey)
}
