package pki

import (
	"crypto/tls"
	"errors"
	"io/fs"
	"time"

	"highwater/internal/types"
	"highwater/internal/units"
)

// The lives of certificates, unless another is asked for.
const (
	authorityLife   = 3650 * units.Day
	certificateLife = 365 * units.Day
)

// Life returns how long a certificate of this name usually lasts.
func Life(name string) time.Duration {
	if name == AuthorityName {
		return authorityLife
	}
	return certificateLife
}

// LocalHost is a name in the certificate of every node that ProvideNode has seen to.
const LocalHost = "localhost"

// ProvideNode sees to it that a node on this machine has a certificate, and the directory an authority.
func (d Directory) ProvideNode(id types.NodeID) error {
	s, err := NodeSubject(id, LocalHost, "127.0.0.1")
	if err != nil {
		return err
	}
	return d.provide(AuthoritySubject(), s)
}

// ProvideUser does the same for a user.
func (d Directory) ProvideUser(user string) error {
	s, err := UserSubject(user)
	if err != nil {
		return err
	}
	return d.provide(AuthoritySubject(), s)
}

// provide issues the certificates that are missing, and renews those near expiry.
func (d Directory) provide(subjects ...Subject) error {
	for _, s := range subjects {
		until := time.Now().Add(Life(s.Name))
		certs, err := d.Read(s.Name)
		if errors.Is(err, fs.ErrNotExist) {
			err = d.Issue(s, until, true) // over the key of an attempt that was cut short
		} else if err == nil && time.Until(certs[0].NotAfter) < expiryNotice {
			err = d.Renew(s.Name, until)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Trust returns the configuration of a client that trusts the directory's authority.
func (d Directory) Trust() (*tls.Config, error) {
	certs, err := d.Read(AuthorityName)
	if err != nil {
		return nil, err
	}
	return &tls.Config{RootCAs: poolOf(certs)}, nil
}
