package testcluster

import (
	"crypto/tls"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/pki"
)

// Admin is the user as whom the helpers of a Secure cluster act, by its certificate.
const Admin = "admin"

// Secure puts TLS on all ports, with certificates from an authority of the cluster's own, and
// turns --auth on with Admin as the super user.
func Secure() Option { return func(o *options) { o.secure = true } }

// Certs returns the directory of a Secure cluster's certificates, which its nodes watch.
func (c *Cluster) Certs() pki.Directory { return pki.Directory(filepath.Join(c.dir, "certs")) }

// CAFile returns the file of a Secure cluster's authority.
func (c *Cluster) CAFile() string { return c.Certs().Cert(pki.AuthorityName) }

// secure gives a node its certificate.
func (c *Cluster) secure(n *Node) {
	c.t.Helper()
	Must(c.t, c.Certs().ProvideNode(n.ID))
	n.flags, n.tls = append(n.flags, "--tls-dir", string(c.Certs()), "--auth", "--set", "super.users=User:"+Admin), c.TLSAs(Admin)
}

// UserCertificate returns the files of a user's certificate, which it makes at the first call.
func (c *Cluster) UserCertificate(user string) (certFile, keyFile string) {
	c.t.Helper()
	c.issuing.Lock()
	defer c.issuing.Unlock()
	certFile, keyFile = c.Certs().Cert(pki.UserName(user)), c.Certs().Key(pki.UserName(user))
	if _, err := os.Stat(certFile); err != nil { // one that a test has made expire stays so
		Must(c.t, c.Certs().ProvideUser(user))
	}
	return certFile, keyFile
}

// TLS returns the configuration of a client that trusts a Secure cluster, and shows no certificate.
func (c *Cluster) TLS() *tls.Config {
	c.t.Helper()
	config, err := c.Certs().Trust()
	Must(c.t, err)
	return config
}

// TLSAs is TLS with a user's certificate.
func (c *Cluster) TLSAs(user string) *tls.Config {
	c.t.Helper()
	cert, err := tls.LoadX509KeyPair(c.UserCertificate(user))
	Must(c.t, err)
	config := c.TLS()
	config.Certificates = []tls.Certificate{cert}
	return config
}

// clientEnvironment makes the highwater client act as Admin.
func (c *Cluster) clientEnvironment() []string {
	if !c.options.secure {
		return nil
	}
	cert, key := c.UserCertificate(Admin)
	return []string{"HIGHWATER_TLS_CA=" + c.CAFile(), "HIGHWATER_TLS_CERT=" + cert, "HIGHWATER_TLS_KEY=" + key}
}

// clientOptions make franz-go act as Admin. A later kgo.DialTLSConfig overrides them.
func (n *Node) clientOptions(opts ...kgo.Opt) []kgo.Opt {
	if n.tls == nil {
		return opts
	}
	return append([]kgo.Opt{kgo.DialTLSConfig(n.tls)}, opts...)
}
