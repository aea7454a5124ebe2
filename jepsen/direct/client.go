package direct

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/pki"
	"highwater/internal/tlsnet"
	"highwater/jepsen/host"
)

// Patience is how long a single attempt may take before its outcome counts as unknown.
const Patience = time.Second

// Dialer connects to a node's address.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// connect adds TLS, if the nodes have it.
func (dial Dialer) connect(ctx context.Context, info host.Info, address string) (net.Conn, error) {
	if info.Certs == "" {
		return dial(ctx, "tcp", address)
	}
	config, err := info.Certs.Trust()
	if err != nil {
		return nil, err
	}
	config.ServerName = pki.LocalHost
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if conn, err = tlsnet.Client(ctx, conn, config); err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tls", Err: err} // on which franz-go tries again
	}
	return conn, nil
}

// ClientOptions make a franz-go client notice trouble and recover quickly.
func ClientOptions(info host.Info, dial Dialer, name string) []kgo.Opt {
	var seeds []string
	for _, n := range info.Nodes {
		seeds = append(seeds, n.Address)
	}
	return []kgo.Opt{
		kgo.ClientID(name),
		kgo.SeedBrokers(seeds...),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
			// An address that a faulty node made up is not dialled.
			if !slices.Contains(seeds, address) {
				return nil, fmt.Errorf("%s is not the address of a node", address)
			}
			ctx, cancel := context.WithTimeout(ctx, info.Scale(Patience))
			defer cancel()
			return dial.connect(ctx, info, address)
		}),
		kgo.RequestTimeoutOverhead(info.Scale(Patience)),
		kgo.RetryBackoffFn(func(int) time.Duration { return info.Scale(100 * time.Millisecond) }),
		kgo.MetadataMinAge(info.Scale(100 * time.Millisecond)),
		kgo.MetadataMaxAge(info.Scale(2 * time.Second)),
		kgo.FetchMaxWait(info.Scale(250 * time.Millisecond)),
		kgo.DisableClientMetrics(),
	}
}
