package pki_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/pki"
	"highwater/internal/pki/pkitest"
	"highwater/internal/units"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return text
}

func write(t *testing.T, path string, parts ...[]byte) {
	t.Helper()
	must(t, os.WriteFile(path, slices.Concat(parts...), 0o600))
}

// replace puts another certificate and its key in the place of node 1's.
func replace(t *testing.T, a, from pkitest.Authority, name string) {
	write(t, a.Cert("node-1"), read(t, from.Cert(name)))
	write(t, a.Key("node-1"), read(t, from.Key(name)))
}

// shake returns what the server of a handshake makes of it.
func shake(t *testing.T, server, client *tls.Config) (tls.ConnectionState, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	near, err := net.Dial("tcp", l.Addr().String())
	must(t, err)
	defer near.Close()
	far, err := l.Accept()
	must(t, err)
	defer far.Close()
	done := make(chan error)
	go func() { done <- tls.Client(near, client).Handshake() }()
	s := tls.Server(far, server)
	err = s.Handshake()
	return s.ConnectionState(), errors.Join(err, <-done)
}

func TestBadFilesStopAStartAndLeaveARunningNodeAsItWas(t *testing.T) {
	for want, spoil := range map[string]func(a pkitest.Authority){
		"no such file":                         func(a pkitest.Authority) { must(t, os.Remove(a.Key("node-1"))) },
		"holds no certificate":                 func(a pkitest.Authority) { write(t, a.Cert("node-1")) },
		"too large":                            func(a pkitest.Authority) { write(t, a.Cert("ca"), make([]byte, 2<<20)) },
		"cut short":                            func(a pkitest.Authority) { ca := read(t, a.Cert("ca")); write(t, a.Cert("ca"), ca, ca[:200]) },
		"is not the unencrypted key of":        func(a pkitest.Authority) { write(t, a.Key("node-1"), read(t, a.Key("ca"))) },
		"expired at":                           func(a pkitest.Authority) { a.Expire("node-1") },
		"which is not a trusted authority":     func(a pkitest.Authority) { replace(t, a, pkitest.New(t), "node-1") },
		"of node 2, and this is node 1":        func(a pkitest.Authority) { a.Node(2); replace(t, a, a, "node-2") },
		`certificate of "ann" is not a node's`: func(a pkitest.Authority) { replace(t, a, a, a.User("ann")) },
	} {
		a, log := pkitest.New(t), new(pkitest.Log)
		running, err := pki.Load(a.Files(), 1, log.Logger())
		must(t, err)
		client := a.Client()
		spoil(a)
		if _, err := pki.Load(a.Files(), 1, log.Logger()); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), string(a.Directory)) {
			t.Errorf("want the file and %q, got %v", want, err)
		}
		pki.Reload(running)
		pki.Reload(running)
		if _, err := shake(t, running.ForClients(), client); err != nil || !running.Stale() || strings.Count(log.String(), "cannot reload") != 1 {
			t.Errorf("%s: the running node gives %v, and logs:\n%s", want, err, log)
		}
	}
}

func TestFilesAsAnEditorSavesThem(t *testing.T) {
	a := pkitest.New(t)
	for _, path := range []string{a.Cert("ca"), a.Cert("node-1"), a.Key("node-1")} {
		write(t, path, []byte("\ufeff"), bytes.ReplaceAll(read(t, path), []byte("\n"), []byte("\r\n")))
	}
	_, err := pki.Load(a.Files(), 1, hclog.NewNullLogger())
	must(t, err)
}

func TestTheAuthorityIsReplacedWithoutARestart(t *testing.T) {
	old, next := pkitest.New(t), pkitest.New(t)
	node, oldPeer, newPeer := old.Node(1), old.Node(2), next.Node(3)
	admits := func(peer *pki.Credentials) bool {
		pki.Reload(node)
		client := peer.ToPeer()
		client.VerifyConnection = nil // only the node's opinion counts
		_, err := shake(t, node.ForPeers(), client)
		return err == nil
	}
	if !admits(oldPeer) || admits(newPeer) {
		t.Error("at first only the old authority counts")
	}
	write(t, old.Cert("ca"), read(t, old.Cert("ca")), read(t, next.Cert("ca")))
	if !admits(oldPeer) || !admits(newPeer) {
		t.Error("both count while the file holds both")
	}
	replace(t, old, next, "node-1")
	write(t, old.Cert("ca"), read(t, next.Cert("ca")))
	if admits(oldPeer) || !admits(newPeer) || node.Stale() {
		t.Error("in the end only the new one counts")
	}
	_, err := shake(t, node.ForClients(), next.Client())
	must(t, err)
}

func TestAnAuthorityForUsersSignsNoNode(t *testing.T) {
	a, users := pkitest.New(t), pkitest.New(t)
	files := a.Files()
	files.UserCA = users.Cert("ca")
	node, err := pki.Load(files, 1, hclog.NewNullLogger())
	must(t, err)
	for _, from := range []pkitest.Authority{a, users} {
		state, err := shake(t, node.ForClients(), from.Showing(from.User("ann"), a.Client()))
		if name, ok := pki.User(&state); err != nil || !ok || name != "ann" {
			t.Errorf("got %q, %v", name, err)
		}
	}
	if _, err := shake(t, node.ForPeers(), users.Showing("node-1", a.Client())); err == nil {
		t.Error("the peer port took a node of the users' authority")
	}
	state, err := shake(t, node.ForClients(), a.Client())
	if name, ok := pki.User(&state); err != nil || ok {
		t.Errorf("without a certificate: %q, %v", name, err)
	}
}

func TestExpiryIsAnnounced(t *testing.T) {
	a, log := pkitest.New(t), new(pkitest.Log)
	end := time.Now().Add(200 * units.Day).Truncate(time.Second)
	must(t, a.Renew("ca", end)) // before the node's own
	node, err := pki.Load(a.Files(), 1, log.Logger())
	must(t, err)
	if !node.Expiry().Equal(end) {
		t.Errorf("got %v, want %v", node.Expiry(), end)
	}
	for _, step := range []struct {
		before           time.Duration
		warnings, errors int
	}{{31 * units.Day, 0, 0}, {29 * units.Day, 1, 0}, {29*units.Day - time.Minute, 1, 0}, {time.Minute, 2, 0}, {-time.Minute, 2, 1}, {-2 * time.Minute, 2, 1}} {
		pki.Remind(node, end.Add(-step.before))
		if text := log.String(); strings.Count(text, "expires soon") != step.warnings || strings.Count(text, "has expired") != step.errors {
			t.Fatalf("at %+v:\n%s", step, text)
		}
	}
}

func TestIssuingAndRenewing(t *testing.T) {
	a, foreign := pkitest.New(t), pkitest.New(t)
	key := read(t, a.Key("node-1"))
	s, err := pki.NodeSubject(1, "node1.example", "::1")
	must(t, err)
	until := time.Now().Add(units.Day)
	if err := a.Issue(s, until, false); !errors.Is(err, fs.ErrExist) || !bytes.Equal(key, read(t, a.Key("node-1"))) {
		t.Errorf("issuing twice: %v", err)
	}
	must(t, a.Issue(s, until, true))
	key = read(t, a.Key("node-1"))

	a.Expire("ca")
	if err := a.Renew("node-1", until); err == nil || !strings.Contains(err.Error(), "renew it first") {
		t.Errorf("under an expired authority: %v", err)
	}
	must(t, a.Renew("ca", until))
	must(t, a.Renew("node-1", until))
	node, err := pki.Load(a.Files(), 1, hclog.NewNullLogger())
	must(t, err)
	if !node.Covers("node1.example") || !node.Covers("::1") || node.Covers("localhost") || !bytes.Equal(key, read(t, a.Key("node-1"))) {
		t.Error("renewing must keep the hosts and the key")
	}

	replace(t, a, foreign, "node-1")
	if a.Renew("node-1", until) == nil {
		t.Error("it has signed a stranger's certificate")
	}
	if entries, _ := os.ReadDir(string(a.Directory)); len(entries) != 4 {
		t.Errorf("it has left %v", entries)
	}
}

func FuzzNoCertificateIsBothNodeAndUser(f *testing.F) {
	for _, uri := range []string{"highwater://node/7", "HIGHWATER://node/7", "highwater://node/-1", "highwater://node/7?x", "highwater:7", "spiffe://node/7"} {
		f.Add(uri)
	}
	f.Fuzz(func(t *testing.T, text string) {
		uri, err := url.Parse(text)
		if err != nil {
			return
		}
		cert := &x509.Certificate{URIs: []*url.URL{uri}}
		cert.Subject.CommonName = "ann"
		_, isUser := pki.User(&tls.ConnectionState{HandshakeComplete: true, VerifiedChains: [][]*x509.Certificate{{cert}}})
		if id, err := pki.NodeOf(cert); err == nil && (isUser || !strings.HasSuffix(uri.Path, strconv.Itoa(int(id)))) {
			t.Errorf("%q names node %d; a user: %v", text, id, isUser)
		}
		cert.URIs = append(cert.URIs, uri)
		if id, err := pki.NodeOf(cert); err == nil {
			t.Errorf("%q twice names node %d", text, id)
		}
	})
}
