package remote

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

// Security says how connections are protected, and whose they are. The zero value is plain text and nobody.
type Security struct {
	// TLS is nil for plain text.
	TLS *tls.Config
	// SASL is nil unless the user signs in with a password.
	SASL sasl.Mechanism
	// User is the name that SASL gives, or else the one in the client's certificate.
	User string
}

// Options returns what a Kafka client needs to reach the cluster and sign in.
func (c Config) Options() []kgo.Opt {
	opts := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.ClientID(c.ClientID),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
			raw, err := dialTCP(ctx, address)
			if err != nil {
				return nil, err
			}
			return c.Security.protect(ctx, raw, address)
		}),
		kgo.DisableClientMetrics(),
		// A node that dies while a connection opens looks to franz-go like a TLS mismatch, which is fatal.
		kgo.AlwaysRetryEOF(),
	}
	if c.Security.SASL != nil {
		opts = append(opts, kgo.SASL(c.Security.SASL))
	}
	return opts
}

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: silenceLimit}).DialContext(ctx, "tcp", address)
}

// protect puts TLS on a new connection to address, if it is wanted. It closes raw if that fails.
func (s Security) protect(ctx context.Context, raw net.Conn, address string) (net.Conn, error) {
	if s.TLS == nil {
		return raw, nil
	}
	config := s.TLS.Clone()
	config.ServerName, _, _ = net.SplitHostPort(address)
	conn := tls.Client(raw, config)
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		// Nothing was sent, and on this type of error franz-go tries the next node.
		return nil, &net.OpError{Op: "dial", Net: address, Err: err}
	}
	return conn, nil
}

func (s Security) hasCertificate() bool {
	return s.TLS != nil && (s.TLS.GetClientCertificate != nil || len(s.TLS.Certificates) > 0)
}
