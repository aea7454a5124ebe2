package pki

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/notify"
	"highwater/internal/types"
	"highwater/internal/units"
)

const (
	// The files are read and compared, since their times and names say little where a link is swapped.
	reloadInterval = time.Second
	// A certificate is near expiry in the last third of its life, and at most this long.
	expiryNotice   = 30 * units.Day
	expiryReminder = time.Hour
)

// Credentials are a node's certificate and the authorities that it trusts. Each handshake uses what
// the files last held that was good. A connection that is open stays open.
type Credentials struct {
	files   Files
	node    types.NodeID
	logger  hclog.Logger
	current atomic.Pointer[material]
	stale   atomic.Bool

	// The fields below belong to Watch.
	complaint string
	reminded  time.Time
}

// Load reads a node's files, and fails unless they hold a valid certificate of that node.
func Load(files Files, node types.NodeID, logger hclog.Logger) (*Credentials, error) {
	c := &Credentials{files: files.resolve(node), node: node, logger: logger}
	if _, err := c.load(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Credentials) load() (changed bool, err error) {
	found, err := c.files.read()
	if old := c.current.Load(); err != nil || old != nil && old.contents == found {
		return false, err
	}
	m, err := c.files.parse(found, c.node)
	if err != nil {
		return false, err
	}
	c.current.Store(m)
	return true, nil
}

// Watch follows the files and warns of expiry, until ctx ends.
func (c *Credentials) Watch(ctx context.Context) {
	for c.remind(time.Now()); notify.Sleep(ctx, notify.UntilTick(reloadInterval)); c.remind(time.Now()) {
		c.reload()
	}
}

func (c *Credentials) reload() {
	changed, err := c.load()
	c.stale.Store(err != nil)
	switch {
	case err == nil:
		c.complaint = ""
	case err.Error() != c.complaint:
		c.complaint = err.Error()
		c.logger.Error("cannot reload the TLS files; keeping what they held before", "error", err)
	}
	if changed {
		c.reminded = time.Time{}
		c.logger.Info("reloaded the TLS files", "expires", stamp(c.Expiry()))
	}
}

func (c *Credentials) remind(now time.Time) {
	cert := firstToExpire(c.current.Load().path)
	left := cert.NotAfter.Sub(now)
	if left > min(expiryNotice, cert.NotAfter.Sub(cert.NotBefore)/3) || now.Sub(c.reminded) < expiryReminder && c.reminded.After(cert.NotAfter) == (left < 0) {
		return
	}
	c.reminded = now
	level, message := hclog.Warn, "a certificate expires soon; renew it"
	if left < 0 {
		level, message = hclog.Error, "a certificate has expired, so no new connection will succeed; renew it"
	}
	c.logger.Log(level, message, "subject", cert.Subject.CommonName, "expires", stamp(cert.NotAfter))
}

// Expiry returns when the node's certificate expires, or an authority above it if that is sooner.
func (c *Credentials) Expiry() time.Time { return firstToExpire(c.current.Load().path).NotAfter }

// Stale reports whether the files hold something that could not be loaded.
func (c *Credentials) Stale() bool { return c.stale.Load() }

// Covers reports whether a client that dials this host would accept the node's certificate.
func (c *Credentials) Covers(host string) bool {
	return c.current.Load().path[0].VerifyHostname(host) == nil
}

// ForClients is for the client and HTTP ports, where a user may show a certificate. Nil Credentials give nil.
func (c *Credentials) ForClients() *tls.Config {
	return c.serving(func(m *material, config *tls.Config) {
		config.MinVersion, config.ClientAuth, config.ClientCAs = tls.VersionTLS12, tls.VerifyClientCertIfGiven, m.users
		config.VerifyConnection = func(state tls.ConnectionState) (err error) {
			if len(state.PeerCertificates) > 0 {
				_, err = userOf(state.PeerCertificates[0])
			}
			return err
		}
	})
}

// ForPeers is for the peer port, which takes only nodes. CheckPeer tells which. Nil Credentials give nil.
func (c *Credentials) ForPeers() *tls.Config {
	return c.serving(func(m *material, config *tls.Config) {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, m.nodes
		config.VerifyConnection = func(state tls.ConnectionState) error {
			_, err := NodeOf(state.PeerCertificates[0])
			return err
		}
	})
}

func (c *Credentials) serving(adapt func(*material, *tls.Config)) *tls.Config {
	if c == nil {
		return nil
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		m, config := c.current.Load(), baseConfig()
		config.Certificates = []tls.Certificate{m.own}
		adapt(m, config)
		return config, nil
	}}
}

// ToPeer is for one connection to a peer port. A node is known by its id and not by its host, so
// any node's certificate passes, and CheckPeer must follow.
func (c *Credentials) ToPeer() *tls.Config {
	m, config := c.current.Load(), baseConfig()
	// Shown even to a node that trusts another authority, which can then log what it was shown.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &m.own, nil }
	config.InsecureSkipVerify = true // in favour of the check below
	config.VerifyConnection = func(state tls.ConnectionState) error {
		_, err := verify(state.PeerCertificates, m.nodes, x509.ExtKeyUsageServerAuth)
		if err == nil {
			_, err = NodeOf(state.PeerCertificates[0])
		}
		return err
	}
	return config
}

// baseConfig resumes no session, so that each connection is judged by the files as they are now.
func baseConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true}
}
