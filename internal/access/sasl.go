package access

import (
	"context"
	"crypto/hmac"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/xdg-go/scram"
)

const plainName = "PLAIN"

// ErrMalformedLogin is a message that the mechanism has no place for. It quotes nothing, as the
// message may hold a password.
var ErrMalformedLogin = errors.New("the login is malformed, or asks to act as another user")

// SASLMechanisms names what a connection is offered. PLAIN sends the password itself, so it needs encryption.
func SASLMechanisms(encrypted bool) []string {
	names := []string{SCRAMSHA256.String(), SCRAMSHA512.String()}
	if encrypted {
		names = append(names, plainName)
	}
	return names
}

// Login is the server's side of one SASL exchange.
type Login interface {
	// Step answers the client's next message. The exchange is over when it returns an error, or a
	// principal that is LoggedIn.
	Step(ctx context.Context, message string) (reply string, p Principal, err error)
}

// BeginLogin starts an exchange with an anonymous client. It returns nil if the mechanism is not offered.
func (g *Guard) BeginLogin(client Principal, mechanism string, encrypted bool) Login {
	for _, m := range Mechanisms() {
		if mechanism == m.String() {
			return &scramLogin{guard: g, client: client, mechanism: m}
		}
	}
	if mechanism == plainName && encrypted {
		return plainLogin{guard: g, client: client}
	}
	g.audit.refusedLogin(client, nil, "the mechanism is not offered; PLAIN needs TLS")
	return nil
}

func (g *Guard) refuseMalformed(client Principal) (string, Principal, error) {
	g.audit.refusedLogin(client, nil, "malformed")
	return "", client, ErrMalformedLogin
}

// plainLogin is RFC 4616.
type plainLogin struct {
	guard  *Guard
	client Principal
}

func (l plainLogin) Step(ctx context.Context, message string) (string, Principal, error) {
	fields := strings.SplitN(message, "\x00", 4) // whom to act as, the name, the password
	if len(fields) != 3 || fields[0] != "" && fields[0] != fields[1] || fields[1] == "" || fields[2] == "" {
		return l.guard.refuseMalformed(l.client)
	}
	p, err := l.guard.CheckPassword(ctx, l.client, strings.Clone(fields[1]), fields[2]) // the name outlives the password
	return "", p, err
}

// scramLogin is RFC 5802. It costs the server a few short hashes, so it needs no rationing.
type scramLogin struct {
	guard     *Guard
	client    Principal
	mechanism Mechanism

	// The first step sets these.
	conversation             *scram.ServerConversation
	user                     *User       // nil if unknown
	credential               *Credential // a decoy if the user has none
	clientFirst, serverFirst string
}

func (l *scramLogin) Step(ctx context.Context, message string) (string, Principal, error) {
	if l.conversation == nil {
		return l.challenge(message)
	}
	began := time.Now()
	reply, right := l.verify(message)
	switch {
	case l.user.Credential(l.mechanism) == nil:
		return "", l.client, l.guard.refuse(ctx, began, l.client, l.user, "the user has no password for "+l.mechanism.String())
	case !right:
		return "", l.client, l.guard.refuse(ctx, began, l.client, l.user, "wrong password")
	}
	return reply, Principal{Name: l.user.Name, Host: l.client.Host, proved: l.credential}, nil
}

func (l *scramLogin) challenge(clientFirst string) (string, Principal, error) {
	server, err := l.mechanism.hash().NewServer(l.lookUp)
	if err != nil {
		return "", l.client, err
	}
	c := server.NewConversation()
	serverFirst, err := c.Step(clientFirst)
	if err != nil || c.AuthzID() != "" && c.AuthzID() != c.Username() {
		return l.guard.refuseMalformed(l.client)
	}
	l.conversation, l.clientFirst, l.serverFirst = c, clientFirst, serverFirst
	return serverFirst, l.client, nil
}

func (l *scramLogin) lookUp(name string) (scram.StoredCredentials, error) {
	policy := l.guard.policy()
	l.user, l.credential = l.guard.user(policy, name), policy.decoy(name, l.mechanism)
	if own := l.user.Credential(l.mechanism); own != nil {
		l.credential = own
	}
	c := l.credential
	return scram.StoredCredentials{KeyFactors: scram.KeyFactors{Salt: string(c.Salt), Iters: c.Iterations}, StoredKey: c.StoredKey, ServerKey: c.ServerKey}, nil
}

// verify checks the client's proof, and returns the server's.
//
// Older versions of librdkafka, such as the one in Debian 12's kcat, repeat their own nonce in front
// of the combined one. Kafka takes that and the library does not, so that one form is checked here.
func (l *scramLogin) verify(clientFinal string) (serverFinal string, right bool) {
	bare := strings.SplitN(l.clientFirst, ",", 3)[2] // the library has seen that these fields exist
	ownNonce := strings.SplitN(bare, ",", 3)[1]
	combinedNonce, _, _ := strings.Cut(strings.TrimPrefix(l.serverFirst, "r="), ",")
	withoutProof := "c=" + base64.StdEncoding.EncodeToString([]byte(strings.TrimSuffix(l.clientFirst, bare))) + "," + ownNonce + combinedNonce
	encoded, repeats := strings.CutPrefix(clientFinal, withoutProof+",p=")
	if !repeats {
		serverFinal, err := l.conversation.Step(clientFinal)
		return serverFinal, err == nil && l.conversation.Valid()
	}
	m, c, transcript := l.mechanism, l.credential, bare+","+l.serverFirst+","+withoutProof
	proof, err := base64.StdEncoding.DecodeString(encoded)
	clientKey := m.sign(c.StoredKey, transcript)
	if err != nil || len(proof) != len(clientKey) {
		return "", false
	}
	subtle.XORBytes(clientKey, clientKey, proof)
	return "v=" + base64.StdEncoding.EncodeToString(m.sign(c.ServerKey, transcript)), hmac.Equal(m.sum(clientKey), c.StoredKey)
}
