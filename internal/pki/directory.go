package pki

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"highwater/internal/textfile"
	"highwater/internal/vfs"
)

const (
	certSuffix = ".crt"
	keySuffix  = ".key"
)

// Directory holds an authority and what it has issued, each as NAME.crt and NAME.key.
type Directory string

// Cert returns the path of a certificate.
func (d Directory) Cert(name string) string { return filepath.Join(string(d), name+certSuffix) }

// Key returns the path of a key.
func (d Directory) Key(name string) string { return filepath.Join(string(d), name+keySuffix) }

// Names returns the names of the certificates, in order.
func (d Directory) Names() (names []string, err error) {
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), certSuffix); ok {
			names = append(names, name)
		}
	}
	return names, err
}

// Read returns the certificates of a name, of which there is at least one.
func (d Directory) Read(name string) ([]*x509.Certificate, error) {
	text, err := textfile.Read(d.Cert(name))
	if err != nil {
		return nil, err
	}
	return parseCertificates(d.Cert(name), text)
}

func (d Directory) authority() (*pair, error) {
	loaded, err := LoadKeyPair(d.Cert(AuthorityName), d.Key(AuthorityName))
	if err != nil {
		return nil, fmt.Errorf("%s has no authority that can sign: %w", d, err)
	}
	return &pair{loaded.Leaf, loaded.PrivateKey.(crypto.Signer)}, nil
}

// Issue makes a key and a certificate. If either exists, it fails with fs.ErrExist unless told to replace them.
func (d Directory) Issue(s Subject, until time.Time, replace bool) error {
	for _, path := range []string{d.Cert(s.Name), d.Key(s.Name)} {
		if _, err := os.Lstat(path); err == nil && !replace {
			return fmt.Errorf("%s: %w", path, fs.ErrExist)
		}
	}
	key, err := newKey()
	if err != nil {
		return err
	}
	authority := &pair{&s.template, key}
	if !s.template.IsCA {
		if authority, err = d.authority(); err != nil {
			return err
		}
	}
	cert, err := sign(s.template, key.Public(), authority, until)
	if err != nil {
		return err
	}
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	if err := writePEM(d.Key(s.Name), "PRIVATE KEY", secret, 0o600, replace); err != nil {
		return err
	}
	return writePEM(d.Cert(s.Name), "CERTIFICATE", cert.Raw, 0o644, replace)
}

// Renew signs a certificate again, for the key that it has. So only one file changes, and what a
// renewed authority has signed stays valid.
func (d Directory) Renew(name string, until time.Time) error {
	authority, err := d.authority()
	if err != nil {
		return err
	}
	certs, err := d.Read(name)
	if err != nil {
		return err
	}
	old := certs[0]
	// Otherwise any certificate that was put here would be made ours.
	if len(certs) > 1 || old.CheckSignatureFrom(authority.cert) != nil {
		return fmt.Errorf("%s is not one certificate signed by the authority in %s, so it cannot be renewed here", d.Cert(name), d)
	}
	cert, err := sign(*old, old.PublicKey, authority, until)
	if err != nil {
		return err
	}
	return writePEM(d.Cert(name), "CERTIFICATE", cert.Raw, 0o644, true)
}

// writePEM makes a whole file appear at once, durably. Nobody else can open it on the way.
func writePEM(path, kind string, der []byte, mode fs.FileMode, replace bool) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".*"+vfs.TempSuffix)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // a rename has taken it already
	if err := errors.Join(pem.Encode(file, &pem.Block{Type: kind, Bytes: der}), file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	publish := os.Link // which, unlike a rename, fails if the name is taken
	if replace {
		publish = os.Rename
	}
	if err := publish(file.Name(), path); err != nil {
		return err
	}
	return vfs.OS.SyncDir(filepath.Dir(path))
}
