package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"highwater/internal/access"
	"highwater/internal/settings"
)

const testMechanism = "SCRAM-SHA-256"

// serverWithUser wants a login, and knows alice, whose password is "right".
func serverWithUser(t testing.TB) (*Server, *atomic.Pointer[access.Policy]) {
	salted, saltErr := access.Salt(access.SCRAMSHA256, "right", access.DefaultIterations)
	credential, credentialErr := salted.Credential()
	s, policy := newTestServer(settings.DefaultNode()), new(atomic.Pointer[access.Policy])
	policy.Store(access.NewPolicy(access.Records{Users: []access.User{{Name: "alice", Credentials: []access.Credential{credential}}}}))
	guard, err := access.NewGuard(access.Config{Enforce: true, Policy: policy.Load, Logger: hclog.NewNullLogger()})
	if err := cmp.Or(saltErr, credentialErr, err); err != nil {
		t.Fatal(err)
	}
	s.guard = guard
	return s, policy
}

// visitor is a client on a connection in memory.
type visitor struct {
	t *testing.T
	net.Conn
}

func visit(t *testing.T, s *Server) visitor { return visitor{t, connectInMemory(t, s)} }

// trade sends bytes, and returns the next frame without its length, or false if the server hangs up.
func (v visitor) trade(out []byte) ([]byte, bool) {
	v.t.Helper()
	go func() { _, _ = v.Write(out) }() // it ends when either side closes
	began := time.Now()
	var size uint32
	if err := binary.Read(v, binary.BigEndian, &size); errors.Is(err, io.EOF) {
		if time.Since(began) > time.Second {
			v.t.Fatalf("the server hung up only after %v", time.Since(began))
		}
		return nil, false
	}
	in := make([]byte, size)
	if _, err := io.ReadFull(v, in); err != nil {
		v.t.Fatal(err)
	}
	return in, true
}

// ask returns nil if the server hangs up.
func (v visitor) ask(req kmsg.Request) kmsg.Response {
	v.t.Helper()
	in, ok := v.trade(encodeRequest(req, 1))
	if !ok {
		return nil
	}
	if in = in[4:]; req.IsFlexible() {
		in = in[1:]
	}
	resp := req.ResponseKind()
	if err := resp.ReadFrom(in); err != nil {
		v.t.Fatal(err)
	}
	return resp
}

func (v visitor) handshake(version int16, mechanism string) *kmsg.SASLHandshakeResponse {
	return v.ask(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism}).(*kmsg.SASLHandshakeResponse)
}

func (v visitor) open() bool { return v.ask(kmsg.NewPtrApiVersionsRequest()) != nil }

// bareMessages, as a version of SaslAuthenticate, is the exchange without it.
const bareMessages = -1

// logIn returns the code of the last reply, or io.EOF if the server hangs up without one.
func (v visitor) logIn(version int16, password string) error {
	v.t.Helper()
	wantCode(v.t, "SaslHandshake", v.handshake(min(version+1, 1), testMechanism).ErrorCode, nil)
	session, message, err := scram.Auth{User: "alice", Pass: password}.AsSha256Mechanism().Authenticate(v.t.Context(), "")
	for done := false; !done && err == nil; done, message, err = session.Challenge(message) {
		if version == bareMessages {
			var ok bool
			if message, ok = v.trade(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)); !ok {
				return io.EOF
			}
			continue
		}
		resp := v.ask(&kmsg.SASLAuthenticateRequest{Version: version, SASLAuthBytes: message}).(*kmsg.SASLAuthenticateResponse)
		if resp.ErrorCode != 0 || resp.SessionLifetimeMillis != 0 {
			return kerr.ErrorForCode(resp.ErrorCode)
		}
		message = resp.SASLAuthBytes
	}
	return err
}

// loggedIn asks for what alice may not have, and so learns whether she is logged in.
func (v visitor) loggedIn() bool {
	resp, _ := v.ask(kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()).(*kmsg.DescribeUserSCRAMCredentialsResponse)
	return resp != nil && *resp.ErrorMessage == "User:alice lacks the permission describe on the cluster"
}

func TestALoginInEveryVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := serverWithUser(t)
		for _, version := range append(versionsOf(kmsg.SASLAuthenticate), bareMessages) {
			v := visit(t, s)
			if err := v.logIn(version, "right"); err != nil {
				t.Fatalf("version %d: %v", version, err)
			}
			if time.Sleep(2 * s.settings.HandshakeTimeout); !v.loggedIn() {
				t.Errorf("version %d: the login has not lasted", version)
			}
			var want error = kerr.SaslAuthenticationFailed
			if v = visit(t, s); version == bareMessages {
				want = io.EOF
			}
			if err := v.logIn(version, "wrong"); !errors.Is(err, want) || v.open() {
				t.Errorf("version %d with a wrong password: got %v, want %v and the end", version, err, want)
			}
		}
	})
}

func TestARequestBeforeALoginEndsTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := serverWithUser(t)
		for _, a := range s.apis {
			if slices.Contains([]kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}, kmsg.Key(a.key)) {
				continue
			}
			fresh, halfway := visit(t, s), visit(t, s)
			halfway.handshake(1, testMechanism)
			for _, v := range []visitor{fresh, halfway} {
				// The start of a request must be enough.
				if _, answered := v.trade(encodeRequest(at(a.maxVersion, a.newRequest()), 1)[:prefixSize]); answered {
					t.Errorf("%s is answered", kmsg.NameForKey(a.key))
				}
			}
		}
		if _, answered := visit(t, s).trade(encodeRequest(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: make([]byte, maxLoginBytes)}, 1)[:prefixSize]); answered {
			t.Error("a large request is answered")
		}
		v := visit(t, s)
		v.handshake(0, testMechanism)
		if _, answered := v.trade([]byte{0xff, 0xff, 0xff, 0xff}); answered {
			t.Error("a large bare message is answered")
		}
	})
}

func TestSASLRequestsOutOfTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := serverWithUser(t)
		authenticate := func(v visitor) int16 {
			return v.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00alice\x00right")}).(*kmsg.SASLAuthenticateResponse).ErrorCode
		}
		unencrypted, early, twice, garbled := visit(t, s), visit(t, s), visit(t, s), visit(t, s)
		resp := unencrypted.handshake(1, "PLAIN")
		wantCode(t, "PLAIN without TLS", resp.ErrorCode, kerr.UnsupportedSaslMechanism)
		if !slices.Equal(resp.SupportedMechanisms, []string{"SCRAM-SHA-256", "SCRAM-SHA-512"}) {
			t.Errorf("offered: %q", resp.SupportedMechanisms)
		}
		wantCode(t, "no handshake", authenticate(early), kerr.IllegalSaslState)
		twice.handshake(1, testMechanism)
		wantCode(t, "a second handshake", twice.handshake(1, testMechanism).ErrorCode, kerr.IllegalSaslState)
		garbled.handshake(1, testMechanism)
		wantCode(t, "another mechanism's message", authenticate(garbled), kerr.SaslAuthenticationFailed)
		if slices.ContainsFunc([]visitor{unencrypted, early, twice, garbled}, visitor.open) {
			t.Error("a connection outlives a refusal")
		}

		known, withoutAuth := visit(t, s), visit(t, newTestServer(settings.DefaultNode()))
		if err := known.logIn(2, "right"); err != nil {
			t.Fatal(err)
		}
		for _, v := range []visitor{known, withoutAuth} {
			wantCode(t, "a handshake that is not needed", v.handshake(0, testMechanism).ErrorCode, kerr.IllegalSaslState)
			wantCode(t, "a login that is not needed", authenticate(v), kerr.IllegalSaslState)
		}
		if !known.loggedIn() || !withoutAuth.open() {
			t.Error("a needless login has harmed its connection")
		}
	})
}

func TestADeletedUserLosesTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, policy := serverWithUser(t)
		v := visit(t, s)
		if err := v.logIn(1, "right"); err != nil || !v.open() {
			t.Fatal(err)
		}
		if policy.Store(access.NewPolicy(access.Records{})); v.open() {
			t.Error("the connection is still served")
		}
	})
}

func TestEachUserOfARequestIsJudgedAlone(t *testing.T) {
	set := func(name string, mechanism int8, iterations int32) kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
		return kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			Name: name, Mechanism: mechanism, Iterations: iterations, Salt: []byte("salt"), SaltedPassword: make([]byte, 32*int(mechanism)),
		}
	}
	req := &kmsg.AlterUserSCRAMCredentialsRequest{
		Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "swaps", Mechanism: 1}, {Name: "twice", Mechanism: 1}},
		Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			set("swaps", 2, 4096), set("twice", 1, 4096), set("both", 1, 4096), set("both", 2, 16384),
			set("weak", 1, 100), set("weak", 2, 4096), set("", 1, 4096), set("odd", 0, 4096),
		},
	}
	want := map[string]*kerr.Error{
		"swaps": nil, "both": nil, "twice": kerr.DuplicateResource,
		"weak": kerr.UnacceptableCredential, "": kerr.UnacceptableCredential, "odd": kerr.UnsupportedSaslMechanism,
	}
	s, edits := newTestServer(settings.DefaultNode()), gatherUserEdits(req, nil)
	if len(edits) != len(want) {
		t.Fatalf("%d edits", len(edits))
	}
	for _, e := range edits {
		wantCode(t, e.Name, s.errorCode(e.err), want[e.Name])
	}
	for _, e := range gatherUserEdits(req, io.EOF) {
		if !errors.Is(e.err, io.EOF) {
			t.Errorf("%q escapes the denial: %v", e.Name, e.err)
		}
	}
}

// FuzzStranger sends any bytes to a node that wants a login. A panic shows as an error in its log.
func FuzzStranger(f *testing.F) {
	first := []byte("n,,n=alice,r=own")
	handshake := func(version int16) []byte {
		return encodeRequest(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: testMechanism}, 1)
	}
	f.Add(slices.Concat(handshake(0), []byte{0, 0, 0, byte(len(first))}, first, []byte{0, 0, 0, 0}))
	f.Add(slices.Concat(handshake(1), encodeRequest(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: first}, 2), encodeRequest(kmsg.NewPtrMetadataRequest(), 3)))
	template, _ := serverWithUser(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			s := newTestServer(settings.DefaultNode())
			s.guard, s.logger = template.guard, hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: failOnWrite{t}})
			for i := range s.apis {
				if a := &s.apis[i]; !a.needs.noLogin {
					a.start = nil
					a.handle = func(context.Context, call, kmsg.Request) kmsg.Response { panic("served without a login") }
				}
			}
			c := connectInMemory(t, s)
			go func() { _, _ = c.Write(data) }() // it ends when the server closes
			began := time.Now()
			if _, _ = io.Copy(io.Discard, c); time.Since(began) > s.settings.HandshakeTimeout+closeGrace {
				t.Fatalf("the connection lasted %v", time.Since(began))
			}
		})
	})
}

type failOnWrite struct{ t *testing.T }

func (w failOnWrite) Write(line []byte) (int, error) {
	w.t.Errorf("%s", line)
	return len(line), nil
}
