package node

import (
	"fmt"
	"net"
	"strings"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/pki"
)

// exposure returns what lies open to other machines, if anything. An address that does not resolve
// is left for listen, which reports it, or else checks what it has bound.
func exposure(c Config) (open []string) {
	for _, port := range []struct {
		flag, address string
		forUsers      bool
	}{{"--listen", c.Listen, true}, {"--peer-listen", c.PeerListen, false}, {"--http-listen", c.HTTPListen, true}} {
		if address, err := net.ResolveTCPAddr("tcp", port.address); err != nil || address.IP.IsLoopback() {
			continue
		}
		var lacks []string
		if !c.TLS.Enabled() {
			lacks = append(lacks, "TLS")
		}
		if port.forUsers && !c.Auth {
			lacks = append(lacks, "--auth")
		}
		if len(lacks) > 0 {
			open = append(open, fmt.Sprintf("%s %s lacks %s", port.flag, port.address, strings.Join(lacks, " and ")))
		}
	}
	return open
}

// checkExposure fails if a port lies open, unless that is wanted.
func checkExposure(c Config) error {
	open := exposure(c)
	if len(open) == 0 || c.Insecure {
		return nil
	}
	return fmt.Errorf("refusing to listen unprotected beyond this machine: %s; "+
		"`highwater-node certs` makes the files for --tls-dir, or give --insecure on a network that you trust", strings.Join(open, "; "))
}

// checkBound is checkExposure for the addresses that were taken. A name may have come to resolve
// otherwise since the first check, as while a machine boots.
func (ls listeners) checkBound(c Config) error {
	c.Listen, c.PeerListen, c.HTTPListen = ls.client.Addr().String(), ls.peer.Addr().String(), ls.http.Addr().String()
	return checkExposure(c)
}

// protect returns the node's credentials, or nil if it has no TLS. It runs before anything is made or opened.
func protect(c Config) (*pki.Credentials, error) {
	if err := checkExposure(c); err != nil {
		return nil, err
	}
	if open := exposure(c); len(open) > 0 && c.Insecure {
		c.Logger.Warn("whoever reaches this node can read and change its data, as --insecure allows", "ports", strings.Join(open, "; "))
	}
	if !c.TLS.Enabled() {
		return nil, nil
	}
	credentials, err := pki.Load(c.TLS, c.ID, c.Logger)
	if err != nil {
		return nil, fmt.Errorf("cannot use TLS: %w", err)
	}
	return credentials, nil
}

// checkCoverage only warns, since peers need no host in a certificate, and a client may not check it.
func checkCoverage(credentials *pki.Credentials, address string, logger hclog.Logger) {
	if host, _, _ := net.SplitHostPort(address); credentials != nil && !credentials.Covers(host) {
		logger.Warn("clients will refuse this node, whose certificate lacks the host that it advertises", "host", host)
	}
}
