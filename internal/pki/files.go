package pki

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"

	"highwater/internal/textfile"
	"highwater/internal/types"
)

// Files names the PEM files of a node. The zero value means no TLS.
type Files struct {
	// Dir is a Directory, which stands in for those of Cert, Key and CA that are empty.
	Dir       string
	Cert, Key string
	// CA holds the authorities that sign nodes and users, and UserCA those that sign only users.
	CA, UserCA string
}

// Enabled reports whether TLS is asked for.
func (f Files) Enabled() bool { return f != Files{} }

// Complete reports whether a certificate, its key and an authority are all named.
func (f Files) Complete() bool { return f.Dir != "" || f.Cert != "" && f.Key != "" && f.CA != "" }

func (f Files) resolve(id types.NodeID) Files {
	if dir := Directory(f.Dir); dir != "" {
		f.Cert, f.Key = cmp.Or(f.Cert, dir.Cert(NodeName(id))), cmp.Or(f.Key, dir.Key(NodeName(id)))
		f.CA = cmp.Or(f.CA, dir.Cert(AuthorityName))
	}
	return f
}

// contents is what the files held at one time.
type contents struct{ cert, key, ca, userCA string }

func (f Files) read() (c contents, err error) {
	read := func(path string) (text []byte) {
		if path != "" && err == nil {
			text, err = textfile.Read(path)
		}
		return text
	}
	c = contents{string(read(f.Cert)), string(read(f.Key)), string(read(f.CA)), string(read(f.UserCA))}
	return c, err
}

// LoadKeyPair is tls.LoadX509KeyPair for files as any editor saves them.
func LoadKeyPair(certPath, keyPath string) (tls.Certificate, error) {
	cert, certErr := textfile.Read(certPath)
	key, keyErr := textfile.Read(keyPath)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// parseCertificates takes all of a file or none, since package pem passes over a block that is
// damaged or cut short.
func parseCertificates(path string, text []byte) (certs []*x509.Certificate, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			cert, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			certs = append(certs, cert)
		}
	}
	switch {
	case len(certs) < bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----")):
		return nil, fmt.Errorf("%s holds a certificate that is damaged or cut short", path)
	case len(certs) == 0:
		return nil, fmt.Errorf("%s holds no certificate in PEM form", path)
	}
	return certs, nil
}

// material is one reading of a node's files, parsed and checked.
type material struct {
	contents
	own          tls.Certificate
	path         []*x509.Certificate // from the node's own to its authority
	nodes, users *x509.CertPool
}

// parse refuses whatever the node's peers would.
func (f Files) parse(c contents, id types.NodeID) (*material, error) {
	chain, err := parseCertificates(f.Cert, []byte(c.cert))
	if err != nil {
		return nil, err
	}
	authorities, err := parseCertificates(f.CA, []byte(c.ca))
	if err != nil {
		return nil, err
	}
	var further []*x509.Certificate
	if f.UserCA != "" {
		if further, err = parseCertificates(f.UserCA, []byte(c.userCA)); err != nil {
			return nil, err
		}
	}
	m := &material{contents: c, nodes: poolOf(authorities), users: poolOf(slices.Concat(authorities, further))}
	if m.own, err = tls.X509KeyPair([]byte(c.cert), []byte(c.key)); err != nil {
		return nil, fmt.Errorf("%s is not the unencrypted key of %s: %w", f.Key, f.Cert, err)
	}
	if named, err := NodeOf(chain[0]); err != nil {
		return nil, fmt.Errorf("%s: %w", f.Cert, err)
	} else if named != id {
		return nil, fmt.Errorf("%s is the certificate of node %d, and this is node %d", f.Cert, named, id)
	}
	for _, use := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if m.path, err = verify(chain, m.nodes, use); err != nil {
			return nil, fmt.Errorf("%s, checked against %s: %w", f.Cert, f.CA, err)
		}
	}
	return m, nil
}
