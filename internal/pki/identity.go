package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"highwater/internal/types"
)

const (
	uriScheme     = "highwater"
	nodeURIPrefix = uriScheme + "://node/"
)

func nodeURI(id types.NodeID) *url.URL {
	return &url.URL{Scheme: uriScheme, Host: "node", Path: fmt.Sprint("/", id)}
}

func isOurs(uri *url.URL) bool { return uri.Scheme == uriScheme }

// NodeOf returns the node that a certificate names. It must name exactly one.
func NodeOf(cert *x509.Certificate) (types.NodeID, error) {
	if i := slices.IndexFunc(cert.URIs, isOurs); i >= 0 && !slices.ContainsFunc(cert.URIs[i+1:], isOurs) {
		number, named := strings.CutPrefix(cert.URIs[i].String(), nodeURIPrefix)
		if id, err := strconv.ParseUint(number, 10, 31); named && err == nil {
			return types.NodeID(id), nil
		}
	}
	return types.NoNode, fmt.Errorf("%s is not a node's, which has one URI %sID among its alternative names", describe(cert), nodeURIPrefix)
}

// userOf takes no certificate with a URI of our scheme, whatever a later release may mean by it.
func userOf(cert *x509.Certificate) (string, error) {
	switch {
	case slices.ContainsFunc(cert.URIs, isOurs):
		return "", fmt.Errorf("%s is a node's, and cannot act as a user", describe(cert))
	case cert.Subject.CommonName == "":
		return "", errors.New("the certificate has no common name, and so names no user")
	}
	return cert.Subject.CommonName, nil
}

// User returns the user whose verified certificate a client has shown. The state may be nil.
func User(state *tls.ConnectionState) (name string, ok bool) {
	if state == nil || !state.HandshakeComplete || len(state.VerifiedChains) == 0 {
		return "", false
	}
	name, err := userOf(state.VerifiedChains[0][0])
	return name, err == nil
}

// CheckPeer fails unless the other side of a connection between nodes has the certificate of the
// node that it claims to be. A plain connection, whose state is nil, passes.
func CheckPeer(state *tls.ConnectionState, claimed types.NodeID) error {
	if state == nil {
		return nil
	}
	if len(state.PeerCertificates) == 0 {
		return errors.New("it has shown no certificate")
	}
	id, err := NodeOf(state.PeerCertificates[0])
	if err == nil && id != claimed {
		return fmt.Errorf("it says that it is node %d, but has the certificate of node %d", claimed, id)
	}
	return err
}

func describe(cert *x509.Certificate) string {
	return fmt.Sprintf("the certificate of %.64q", cert.Subject.CommonName)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Explain says why a certificate failed verification, in words that do not change with the clock.
func Explain(cert *x509.Certificate, err error) error {
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case isInvalid && invalid.Reason == x509.Expired && time.Now().Before(invalid.Cert.NotBefore):
		return fmt.Errorf("%s is not valid until %s; check the clocks", describe(invalid.Cert), stamp(invalid.Cert.NotBefore))
	case isInvalid && invalid.Reason == x509.Expired:
		return fmt.Errorf("%s expired at %s", describe(invalid.Cert), stamp(invalid.Cert.NotAfter))
	case isInvalid && invalid.Reason == x509.IncompatibleUsage:
		return fmt.Errorf("%s is not meant for this use; a node's needs the extended key usages serverAuth and clientAuth, and a user's clientAuth", describe(cert))
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("%s is signed by %.64q, which is not a trusted authority", describe(cert), cert.Issuer.CommonName)
	}
	return fmt.Errorf("%s is refused: %w", describe(cert), err)
}

// verify checks a chain, whose first certificate is its holder's, for one use. It returns the
// certificates that lead from there to an authority.
func verify(chain []*x509.Certificate, roots *x509.CertPool, use x509.ExtKeyUsage) ([]*x509.Certificate, error) {
	options := x509.VerifyOptions{Roots: roots, Intermediates: poolOf(chain[1:]), KeyUsages: []x509.ExtKeyUsage{use}}
	paths, err := chain[0].Verify(options)
	if err != nil {
		return nil, Explain(chain[0], err)
	}
	// While an authority is being renewed, the file may hold it twice.
	return slices.MaxFunc(paths, func(a, b []*x509.Certificate) int {
		return firstToExpire(a).NotAfter.Compare(firstToExpire(b).NotAfter)
	}), nil
}

func firstToExpire(certs []*x509.Certificate) *x509.Certificate {
	return slices.MinFunc(certs, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

func poolOf(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}
