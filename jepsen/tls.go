package main

import (
	"context"
	"errors"

	"highwater/internal/pki"
	"highwater/jepsen/host"
	"highwater/jepsen/scratch"
)

// withTLS is hosts on this machine whose nodes have TLS on all ports.
type withTLS struct {
	host.Cluster
	certs *scratch.Dir
}

func (w withTLS) Info() host.Info {
	info := w.Cluster.Info()
	info.Certs = pki.Directory(w.certs.Path)
	return info
}

func (w withTLS) Install(ctx context.Context, p host.Program) error {
	p.Certs = w.Info().Certs
	return w.Cluster.Install(ctx, p)
}

func (w withTLS) Close() error { return errors.Join(w.Cluster.Close(), w.certs.Remove()) }

func addTLS(hosts host.Cluster) (host.Cluster, error) {
	certs, err := scratch.New()
	if err != nil {
		return nil, errors.Join(err, hosts.Close())
	}
	return withTLS{hosts, certs}, nil
}
