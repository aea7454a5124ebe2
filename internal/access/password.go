package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"highwater/internal/notify"
)

// Ways in which a login fails.
var (
	ErrBadLogin = errors.New("wrong user name or password")
	ErrBusy     = errors.New("the node has too many passwords to check; try again")
)

const (
	// refusalDelay is the least time that a refusal takes. It hides how much work led to it.
	refusalDelay = 100 * time.Millisecond
	// restFactor keeps hashing to a quarter of one core.
	restFactor = 3
	// maxHashWait is how long a login waits for its turn.
	maxHashWait = 3 * time.Second
)

// CheckPassword logs an anonymous client in with a password that it has sent in the clear, as with
// PLAIN or HTTP's Basic. It fails with ErrBadLogin or ErrBusy. To repeat a login is cheap.
func (g *Guard) CheckPassword(ctx context.Context, client Principal, name, password string) (Principal, error) {
	began, policy := time.Now(), g.policy()
	user, credential := g.user(policy, name), policy.decoy(name, SCRAMSHA512)
	if user != nil {
		credential = &user.Credentials[len(user.Credentials)-1]
	}
	right, err := g.hasher.verify(ctx, name, credential, password)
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

// hasher checks passwords one at a time and rests in between, so that logins cannot starve clients
// that are at work.
type hasher struct {
	turn     *semaphore.Weighted // guards restEnds
	restEnds time.Time

	key []byte
	// recent holds, by name, a quick hash of the password that was last found right.
	recent sync.Map
}

func newHasher() *hasher { return &hasher{turn: semaphore.NewWeighted(1), key: []byte(rand.Text())} }

func (h *hasher) verify(ctx context.Context, name string, c *Credential, password string) (bool, error) {
	if len(password) > maxPasswordBytes {
		return false, nil
	}
	quick := SCRAMSHA256.sign(h.key, string(c.StoredKey)+password)
	if known, ok := h.recent.Load(name); ok && hmac.Equal(known.([]byte), quick) {
		return true, nil
	}
	h.recent.Delete(name) // or guesses could be tried at the speed of the quick hash
	ctx, cancel := context.WithTimeout(ctx, maxHashWait)
	defer cancel()
	if h.turn.Acquire(ctx, 1) != nil {
		return false, ErrBusy
	}
	defer h.turn.Release(1)
	if !notify.Sleep(ctx, time.Until(h.restEnds)) {
		return false, ErrBusy
	}
	began := time.Now()
	right := c.matches(password)
	h.restEnds = time.Now().Add(restFactor * time.Since(began))
	if right {
		h.recent.Store(name, quick)
	}
	return right, nil
}

func (c *Credential) matches(password string) bool {
	salted, err := saltWith(c.Mechanism, password, c.Salt, c.Iterations)
	if err != nil {
		return false
	}
	derived, err := salted.Credential()
	return err == nil && hmac.Equal(derived.StoredKey, c.StoredKey)
}
