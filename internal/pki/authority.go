package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"highwater/internal/types"
)

// clockAllowance dates a certificate back, so that a machine whose clock is behind accepts it at once.
const clockAllowance = time.Hour

// Subject is whom a certificate is for.
type Subject struct {
	// Name is that of its files in a Directory.
	Name     string
	template x509.Certificate
}

// AuthorityName is the Name of a Directory's authority.
const AuthorityName = "ca"

// NodeName returns the Name of a node.
func NodeName(id types.NodeID) string { return fmt.Sprint("node-", id) }

// UserName returns the Name of a user.
func UserName(user string) string { return "user-" + user }

// AuthoritySubject returns a new authority. Its common name tells it from those of other clusters.
func AuthoritySubject() Subject {
	return Subject{AuthorityName, x509.Certificate{
		Subject: pkix.Name{CommonName: "Highwater CA " + rand.Text()[:8]},
		IsCA:    true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}}
}

var hostName = regexp.MustCompile(`^(\*\.)?[\w-]{1,63}(\.[\w-]{1,63})*$`)

// NodeSubject returns a node that clients reach by these names or IP addresses.
func NodeSubject(id types.NodeID, hosts ...string) (Subject, error) {
	s := Subject{NodeName(id), x509.Certificate{
		Subject: pkix.Name{CommonName: fmt.Sprint("Highwater node ", id)}, URIs: []*url.URL{nodeURI(id)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}}
	for _, host := range hosts {
		switch ip := net.ParseIP(host); {
		case ip.IsUnspecified():
			return s, fmt.Errorf("no client can connect to %s; give the address that --advertise has", host)
		case ip != nil:
			s.template.IPAddresses = append(s.template.IPAddresses, ip)
		case hostName.MatchString(host):
			s.template.DNSNames = append(s.template.DNSNames, strings.ToLower(host))
		default:
			return s, fmt.Errorf("%.255q is not a host name or an IP address; give each by itself, without a port", host)
		}
	}
	return s, nil
}

// UserSubject returns a user.
func UserSubject(user string) (Subject, error) {
	const maxCommonName = 64 // RFC 5280
	unfit := func(r rune) bool { return !unicode.IsPrint(r) || r == '/' || r == utf8.RuneError }
	if user == "" || utf8.RuneCountInString(user) > maxCommonName || strings.ContainsFunc(user, unfit) {
		return Subject{}, fmt.Errorf("%.100q cannot be in a certificate; a name has 1 to %d printable characters, and no slash", user, maxCommonName)
	}
	return Subject{UserName(user), x509.Certificate{
		Subject:  pkix.Name{CommonName: user},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}}, nil
}

// pair is a certificate with its key.
type pair struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// newKey uses P-256, which every Kafka client and browser takes.
func newKey() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// sign makes a certificate like the template, with a new serial number.
func sign(template x509.Certificate, key crypto.PublicKey, authority *pair, until time.Time) (*x509.Certificate, error) {
	template.SerialNumber, template.BasicConstraintsValid = nil, true
	template.NotBefore, template.NotAfter = time.Now().Add(-clockAllowance), until
	if end := authority.cert.NotAfter; !template.IsCA && time.Now().After(end) {
		return nil, errors.New("the authority expired at " + stamp(end) + "; renew it first")
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, authority.cert, key, authority.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
