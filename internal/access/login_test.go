package access

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	franzscram "github.com/twmb/franz-go/pkg/sasl/scram"
)

func userWith(name, password string, mechanisms ...Mechanism) User {
	u := User{Name: name}
	for _, m := range mechanisms {
		salted, err := Salt(m, password, DefaultIterations)
		credential, err2 := salted.Credential()
		if err != nil || err2 != nil {
			panic(errors.Join(err, err2))
		}
		u.Credentials = append(u.Credentials, credential)
	}
	return u
}

// clients returns franz-go's side of each mechanism, which shares no code with ours.
func clients(name, password string) []sasl.Mechanism {
	auth := franzscram.Auth{User: name, Pass: password}
	return []sasl.Mechanism{auth.AsSha256Mechanism(), auth.AsSha512Mechanism(), plain.Auth{User: name, Pass: password}.AsMechanism()}
}

// logIn runs an exchange, and returns what the server said in it.
func logIn(t *testing.T, g *Guard, client sasl.Mechanism) (p Principal, replies []string, err error) {
	t.Helper()
	session, message, err := client.Authenticate(t.Context(), "")
	for login, done := g.BeginLogin(stranger, client.Name(), true), false; !done; {
		if err != nil {
			t.Fatalf("the client of %s: %v", client.Name(), err)
		}
		var reply string
		if reply, p, err = login.Step(t.Context(), string(message)); err != nil {
			return p, replies, err
		}
		replies = append(replies, reply)
		done, message, err = session.Challenge([]byte(reply))
	}
	return p, replies, err
}

func TestEachMechanismLogsIn(t *testing.T) {
	// SCRAM escapes the name's comma and equals sign, and SASLprep would change the ligature.
	const name, password = "zo\u00eb,=x", "\ufb01ne, = \u00a0"
	g := newStage(Records{Users: []User{userWith(name, password, Mechanisms()...)}}, Config{})
	var admitted []Principal
	for _, client := range clients(name, password) {
		p, _, err := logIn(t, g.Guard, client)
		if err != nil || p.Name != name || p.Host != stranger.Host || !g.Admits(p) {
			t.Fatalf("%s: %v, %v", client.Name(), p, err)
		}
		admitted = append(admitted, p)
	}
	everything := []Rule{rule(Allow, "*", All, Literal, "*")}
	for change, c := range map[string]struct {
		users []User
		want  bool
	}{
		"another user":   {[]User{{Name: "bob"}, g.current.Users[0]}, true},
		"a new password": {[]User{userWith(name, "other", Mechanisms()...)}, false},
		"a deletion":     {nil, false},
	} {
		g.current = NewPolicy(Records{Users: c.users, Rules: everything})
		for _, p := range admitted {
			if g.Admits(p) != c.want || g.Allowed(p, Read, Topic("t")) != c.want || g.AllowedAny(p, Read, TopicType) != c.want {
				t.Errorf("after %s, a login with %s does not get %v", change, p.proved, c.want)
			}
		}
		if _, err := g.CheckPassword(t.Context(), stranger, name, password); (err == nil) != c.want {
			t.Errorf("after %s, the old password gets %v", change, err)
		}
	}
	if g.BeginLogin(stranger, plainName, false) != nil || g.BeginLogin(stranger, "GSSAPI", true) != nil {
		t.Error("a mechanism is taken that is not offered")
	}
}

func TestAnUnknownUserLooksLikeAWrongPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := Records{Users: []User{userWith("alice", "right", Mechanisms()...)}, DecoyKey: []byte("key")}
		g, otherNode := newStage(records, Config{}), newStage(records, Config{})
		look := func(g *stage, name string, mechanism int) (outcome, salt string) {
			began := time.Now()
			p, replies, err := logIn(t, g.Guard, clients(name, "hunter2")[mechanism])
			if !errors.Is(err, ErrBadLogin) || p.LoggedIn() || time.Since(began) != refusalDelay {
				t.Fatalf("%s: %v, %v after %v", name, p, err, time.Since(began))
			}
			said := strings.Join(replies, "\n")
			return fmt.Sprint(len(said), regexp.MustCompile(`,i=\d+`).FindString(said), err), regexp.MustCompile(`,s=[^,]+`).FindString(said)
		}
		salts := map[string]bool{}
		for mechanism := range 3 {
			wrong, _ := look(g, "alice", mechanism)
			unknown, salt := look(g, "mistyped-password", mechanism)
			_, saltElsewhere := look(otherNode, "mistyped-password", mechanism)
			_, saltOfAnother := look(otherNode, "bob", mechanism)
			if wrong != unknown || salt != saltElsewhere {
				t.Errorf("a user gets %q, and nobody %q, with the salts %q and %q", wrong, unknown, salt, saltElsewhere)
			}
			salts[salt], salts[saltOfAnother] = true, true
		}
		if len(salts) != 5 { // PLAIN shows none
			t.Errorf("names or mechanisms share a salt: %v", salts)
		}
		log := g.log.String()
		if strings.Count(log, `principal=User:alice host=10.0.0.1 reason="wrong password"`) != 3 || strings.Count(log, "unknown user") != 3 ||
			strings.Contains(log, "hunter2") || strings.Contains(log, "mistyped") {
			t.Errorf("the log has:\n%s", log)
		}
	})
}

func TestTheAdminPasswordOverridesTheStoredOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newStage(Records{Users: []User{userWith(AdminUser, "lost", SCRAMSHA256)}}, Config{AdminPassword: "new"})
		if p, _, err := logIn(t, g.Guard, clients(AdminUser, "new")[0]); err != nil || !g.Allowed(p, Alter, Cluster()) {
			t.Errorf("the file's password: %v", err)
		}
		if _, _, err := logIn(t, g.Guard, clients(AdminUser, "lost")[0]); !errors.Is(err, ErrBadLogin) {
			t.Errorf("the stored password: %v", err)
		}
		if g.Allowed(stranger.Certified(AdminUser), Alter, Cluster()) {
			t.Error("admin is a super user without the file's password")
		}
	})
}

func TestTheRepeatedNonceOfOlderLibrdkafka(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const m, bare = SCRAMSHA256, "n=alice,r=own"
		user := userWith("alice", "right", m)
		g, stored := newStage(Records{Users: []User{user}}, Config{}), user.Credentials[0]
		for _, c := range []struct {
			password, front string
			want            bool
		}{{"right", "own", true}, {"right", "", true}, {"wrong", "own", false}, {"right", "other", false}} {
			login := g.BeginLogin(stranger, m.String(), false)
			challenge, _, err := login.Step(t.Context(), "n,,"+bare)
			salted, err2 := saltWith(m, c.password, stored.Salt, stored.Iterations)
			if err != nil || err2 != nil {
				t.Fatal(err, err2)
			}
			final := "c=biws,r=" + c.front + strings.Split(challenge, ",")[0][2:]
			transcript, proof := bare+","+challenge+","+final, m.sign(salted.Hash, "Client Key")
			for i, b := range m.sign(m.sum(proof), transcript) {
				proof[i] ^= b
			}
			reply, p, _ := login.Step(t.Context(), final+",p="+base64.StdEncoding.EncodeToString(proof))
			signed := reply == "v="+base64.StdEncoding.EncodeToString(m.sign(stored.ServerKey, transcript))
			if p.LoggedIn() != c.want || signed != c.want {
				t.Errorf("%+v: %v, and the reply %q", c, p, reply)
			}
		}
	})
}

func TestNobodyMayActAsAnother(t *testing.T) {
	g := newStage(Records{}, Config{})
	for mechanism, message := range map[string]string{plainName: "root\x00alice\x00secret", "SCRAM-SHA-256": "n,a=root,n=alice,r=x"} {
		if _, _, err := g.BeginLogin(stranger, mechanism, true).Step(t.Context(), message); !errors.Is(err, ErrMalformedLogin) {
			t.Errorf("%s: %v", mechanism, err)
		}
	}
}

func TestAFloodOfLoginsGetsAQuarterOfACore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost = 5 * time.Millisecond
		g, hashes := newStage(Records{Users: []User{{Name: "alice", Credentials: []Credential{{}}}}}, Config{}), 0
		g.hasher.matches = func(_ *Credential, password string) bool {
			hashes++
			time.Sleep(cost)
			return password == "right"
		}
		var flood sync.WaitGroup
		began := time.Now()
		for range 500 {
			flood.Go(func() {
				if _, err := g.CheckPassword(t.Context(), stranger, "bob", "guess"); !errors.Is(err, ErrBadLogin) && !errors.Is(err, ErrBusy) {
					t.Error(err)
				}
			})
		}
		time.Sleep(time.Second)
		elsewhere := Anonymous("10.0.0.2")
		for g.hasher.queue(elsewhere.Host) == g.hasher.queue(stranger.Host) {
			elsewhere.Host = elsewhere.Host.Next()
		}
		wait := func(password string) time.Duration {
			asked := time.Now()
			if _, err := g.CheckPassword(t.Context(), elsewhere, "alice", password); (err == nil) != (password == "right") {
				t.Errorf("%s: %v", password, err)
			}
			return time.Since(asked)
		}
		if first, again := wait("right"), wait("right"); first > 2*4*cost || again > 0 {
			t.Errorf("a user on another host waited %v, and then %v", first, again)
		}
		if wait("wrong"); wait("right") == 0 {
			t.Error("the quick check outlives a wrong guess")
		}
		flood.Wait()
		if took := time.Since(began); took > maxHashWait+refusalDelay || time.Duration(hashes-1)*cost > took/4 {
			t.Errorf("%d hashes in %v", hashes, took)
		}
	})
}

func TestUnacceptableSaltedPasswords(t *testing.T) {
	for want, s := range map[string]SaltedPassword{
		"mechanism 3":      {3, 4096, []byte("s"), make([]byte, 32)},
		"not 4095":         {SCRAMSHA256, 4095, []byte("s"), make([]byte, 32)},
		"not 16385":        {SCRAMSHA256, 16385, []byte("s"), make([]byte, 32)},
		"the salt":         {SCRAMSHA256, 4096, nil, make([]byte, 32)},
		"64 bytes, not 32": {SCRAMSHA512, 4096, []byte("s"), make([]byte, 32)},
	} {
		if _, err := s.Credential(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzLogin sends two messages without knowing the password. In the second, $ is the server's nonce.
func FuzzLogin(f *testing.F) {
	proof := base64.StdEncoding.EncodeToString(make([]byte, 32))
	f.Add(uint8(0), "n,,n=alice,r=own", "c=biws,r=$,p="+proof)
	f.Add(uint8(0), "n,,n=nobody,r=own", "c=biws,r=own$,p="+proof)
	f.Add(uint8(1), "y,a=alice,n=alice,r=,tokenauth=true", "c=eSxhPWFsaWNlLA==,r=$,p=")
	f.Add(uint8(2), "alice\x00alice\x00guess", "")
	records := Records{Users: []User{userWith("alice", "unguessable", SCRAMSHA256)}}
	f.Fuzz(func(t *testing.T, mechanism uint8, first, second string) {
		g := newStage(records, Config{})
		ctx, cancel := context.WithCancel(t.Context())
		cancel() // which cuts the delay of a refusal short
		login := g.BeginLogin(stranger, SASLMechanisms(true)[mechanism%3], true)
		reply, p, err := login.Step(ctx, first)
		if err == nil && !p.LoggedIn() {
			reply, p, err = login.Step(ctx, strings.ReplaceAll(second, "$", strings.Split(reply, ",")[0][2:]))
		}
		if p.LoggedIn() || reply != "" || !errors.Is(err, ErrBadLogin) && !errors.Is(err, ErrMalformedLogin) && !errors.Is(err, ErrBusy) {
			t.Fatalf("%v, %q, %v", p, reply, err)
		}
	})
}
