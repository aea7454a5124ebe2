package tlsnet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"highwater/internal/pki"
)

// ErrUnwantedTLS is what a node without TLS says of one with.
var ErrUnwantedTLS = errors.New("the other side speaks TLS, and this node has no certificate; see --tls-dir")

// IsAlert reports whether a reply begins as that of a TLS port to plain text.
func IsAlert(reply []byte) bool { return len(reply) > 1 && string(reply[:2]) == alert[:2] }

var (
	errPlainText     = errors.New("the other side speaks plain text, and this side TLS")
	errLongHandshake = fmt.Errorf("the TLS handshake is longer than %d KiB", maxHandshakeBytes>>10)
	errSlow          = errors.New("the TLS handshake was not finished in time")
)

// explain puts the failure of a handshake in an operator's words, which are the same at each attempt.
func explain(err error) error {
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil {
		return errPlainText
	}
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && len(failure.UnverifiedCertificates) > 0 {
		return pki.Explain(failure.UnverifiedCertificates[0], failure.Err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errSlow
	}
	return ExplainAlert(err)
}

// ExplainAlert says what it means if an error is the other side's TLS alert. It returns others as they are.
func ExplainAlert(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return fmt.Errorf("the other side refused this node's certificate or TLS settings: %w", op.Err)
	}
	return err
}
