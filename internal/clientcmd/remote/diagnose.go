package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"
)

// What can be wrong with an address, worded to follow it in a sentence.
var (
	errSilent   = errors.New("does not answer")
	errRefused  = errors.New("refuses connections")
	errNoHost   = errors.New("has a host name that does not resolve")
	errHungUp   = errors.New("closes the connection (is it a node's peer port?)")
	errHTTP     = errors.New("speaks HTTP, not the Kafka protocol")
	errNotKafka = errors.New("does not speak the Kafka protocol")
)

// barrierError is a trouble that waiting does not cure: the node is there, but one side will not have the other.
type barrierError struct{ what, next string }

func barred(what, next string) error { return &barrierError{what, next} }

func (b *barrierError) Error() string { return b.what + "; " + b.next }

// diagnose words the failure of a connection to address. If greeted, the connection had worked.
func (s Security) diagnose(ctx context.Context, address string, err error, greeted bool) error {
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return distrusted(invalid)
	}
	if alert := alertIn(err); alert != "" {
		return s.rejected(alert)
	}
	trouble := networkTrouble(err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if greeted || !notTLS && !errors.Is(trouble, errHungUp) && !errors.Is(trouble, errNotKafka) {
		return trouble
	}
	// Neither side of a mismatch can tell the other, so see whether the other way works. No secret is sent.
	if s.TLS == nil {
		err := Security{TLS: &tls.Config{}}.try(ctx, address)
		if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); err == nil || unverified || alertIn(err) != "" {
			return barred("speaks TLS", "give --tls-ca with the file of the cluster's CA, or --tls if this system trusts that CA")
		}
		return trouble
	}
	switch err := (Security{}).try(ctx, address); {
	case err == nil:
		return barred("speaks plain text, not TLS", "leave out --tls and the --tls-* flags, or start the node with a certificate")
	case errors.Is(err, errHTTP):
		return errHTTP
	case notTLS:
		return errNotKafka
	}
	return trouble
}

// try pings address over a connection of its own.
func (s Security) try(ctx context.Context, address string) error {
	conn, release, err := s.open(ctx, address)
	if err != nil {
		return err
	}
	defer release()
	_, err = ping(conn)
	return err
}

// distrusted says why we do not believe a node's certificate.
func distrusted(failure *tls.CertificateVerificationError) error {
	leaf := failure.UnverifiedCertificates[0]
	if wrong, ok := errors.AsType[x509.HostnameError](failure); ok {
		names := slices.Clone(leaf.DNSNames)
		for _, ip := range leaf.IPAddresses {
			names = append(names, ip.String())
		}
		return barred(fmt.Sprintf("has a certificate for %q, not for %q", names, wrong.Host),
			"reach the node by one of those names, or give it a certificate with this one")
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](failure); ok {
		return barred(fmt.Sprintf("has a certificate from a CA that this client does not trust (%s)", leaf.Issuer),
			"give --tls-ca with the file of this cluster's CA")
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](failure); ok && invalid.Reason == x509.Expired {
		whose := "has a certificate that "
		if !invalid.Cert.Equal(leaf) {
			whose = "has a CA whose certificate "
		}
		return barred(whose+Lapse(invalid.Cert), "renew it on the node, which needs no restart, or correct this machine's clock")
	}
	return barred(fmt.Sprintf("has a certificate that cannot be trusted (%v)", failure.Err), "check --tls-ca and the node's certificate")
}

// Lapse says how a certificate is out of date, or is empty if it is not.
func Lapse(certificate *x509.Certificate) string {
	switch now := time.Now(); {
	case now.After(certificate.NotAfter):
		return "expired at " + certificate.NotAfter.UTC().Format(time.RFC3339)
	case now.Before(certificate.NotBefore):
		return "is not valid until " + certificate.NotBefore.UTC().Format(time.RFC3339)
	}
	return ""
}

// alertIn returns the TLS alert that the other side sent, if any. crypto/tls gives it only as text.
func alertIn(err error) string {
	for ; err != nil; err = errors.Unwrap(err) {
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
			return strings.TrimPrefix(op.Err.Error(), "tls: ")
		}
	}
	return ""
}

// rejected says why a node ended the TLS handshake.
func (s Security) rejected(alert string) error {
	switch {
	case !strings.Contains(alert, "certificate"):
		return fmt.Errorf("ends the TLS connection (%s)", alert)
	case !s.hasCertificate():
		return barred("wants a certificate, as a node's peer port does", "check the port in --brokers, or give --tls-cert with --tls-key")
	case alert == "unknown certificate authority":
		return barred("does not trust the CA that signed your certificate", "give --tls-cert a user's certificate from a CA of this cluster")
	case alert == "expired certificate":
		return barred("finds your certificate or its CA out of date", "get a new one, or correct the node's clock")
	}
	return barred("refuses your certificate ("+alert+")", "give --tls-cert a user's certificate, not a node's, and check the port in --brokers")
}

func networkTrouble(err error) error {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errNoHost
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return errSilent
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return errRefused
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errHungUp
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errors.New("cannot be reached: " + errno.Error())
	}
	return err
}
