package pkitest

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/pki"
	"highwater/internal/types"
)

// Authority is a directory of certificates that lasts as long as its test.
type Authority struct {
	pki.Directory
	t testing.TB
}

// New returns an authority with a certificate for node 1.
func New(t testing.TB) Authority {
	t.Helper()
	a := Authority{pki.Directory(t.TempDir()), t}
	a.must(a.ProvideNode(1))
	return a
}

func (a Authority) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

// Files returns what --tls-dir would.
func (a Authority) Files() pki.Files { return pki.Files{Dir: string(a.Directory)} }

// Node returns the credentials of a node on this machine.
func (a Authority) Node(id types.NodeID) *pki.Credentials {
	a.t.Helper()
	a.must(a.ProvideNode(id))
	credentials, err := pki.Load(a.Files(), id, hclog.NewNullLogger())
	a.must(err)
	return credentials
}

// User makes a user's certificate, and returns the name of its files.
func (a Authority) User(user string) string {
	a.t.Helper()
	a.must(a.ProvideUser(user))
	return pki.UserName(user)
}

// Expire makes a certificate end a minute ago, and returns its name.
func (a Authority) Expire(name string) string {
	a.t.Helper()
	a.must(a.Renew(name, time.Now().Add(-time.Minute)))
	return name
}

// Bundle returns a file that holds this authority and another.
func (a Authority) Bundle(other Authority) string {
	a.t.Helper()
	first, err := os.ReadFile(a.Cert(pki.AuthorityName))
	a.must(err)
	second, err := os.ReadFile(other.Cert(pki.AuthorityName))
	a.must(err)
	path := filepath.Join(a.t.TempDir(), "bundle.crt")
	a.must(os.WriteFile(path, append(first, second...), 0o600))
	return path
}

// Client returns the configuration of a client that trusts the authority, and shows no certificate.
func (a Authority) Client() *tls.Config {
	a.t.Helper()
	config, err := a.Trust()
	a.must(err)
	config.ServerName = pki.LocalHost
	return config
}

// Showing makes a client show one of the authority's certificates, whichever the server asks for.
func (a Authority) Showing(name string, config *tls.Config) *tls.Config {
	a.t.Helper()
	cert, err := tls.LoadX509KeyPair(a.Cert(name), a.Key(name))
	a.must(err)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }
	return config
}

// Log collects lines at the level of info and above.
type Log struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

// Logger returns a logger that writes here.
func (l *Log) Logger() hclog.Logger { return hclog.New(&hclog.LoggerOptions{Output: l}) }

func (l *Log) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Await waits until the log holds a text.
func (l *Log) Await(t testing.TB, text string) {
	t.Helper()
	for start := time.Now(); !strings.Contains(l.String(), text); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("the log lacks %q:\n%s", text, l)
		}
	}
}
