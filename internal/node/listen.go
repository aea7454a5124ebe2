package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"

	"highwater/internal/pki"
	"highwater/internal/tlsnet"
)

const useHTTPS = "HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\nThis port speaks TLS. Use https://.\n"

// listeners are a node's three ports. They are all taken before anything starts, so that a port in
// use is reported at once.
type listeners struct {
	client, peer, http net.Listener
}

// listen leaves the peer port's TLS to the mesh, which also dials.
func listen(c Config, credentials *pki.Credentials) (ls listeners, err error) {
	if ls.client, err = listenOn(c.Listen, "--listen"); err == nil {
		if ls.peer, err = listenOn(c.PeerListen, "--peer-listen"); err == nil {
			ls.http, err = listenOn(c.HTTPListen, "--http-listen")
		}
	}
	if err == nil {
		err = ls.checkBound(c)
	}
	if err != nil {
		ls.close()
		return ls, err
	}
	client := &tlsnet.Port{Name: "client", TLS: credentials.ForClients(), HandshakeTime: c.Settings.HandshakeTimeout, Logger: c.Logger}
	web := &tlsnet.Port{Name: "http", TLS: credentials.ForClients(), HandshakeTime: c.Settings.HandshakeTimeout, PlainReply: useHTTPS, Logger: c.Logger}
	ls.client, ls.http = client.Listen(ls.client), web.Listen(ls.http)
	return ls, nil
}

func listenOn(address, flag string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is already in use; stop the process that has it, or change %s", address, flag)
	} else if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w; check %s", address, cmp.Or(errors.Unwrap(err), err), flag)
	}
	return l, nil
}

func (ls listeners) close() {
	for _, l := range []net.Listener{ls.client, ls.peer, ls.http} {
		if l != nil {
			_ = l.Close() // its server may have closed it already
		}
	}
}

// advertised returns the address at which others are told to reach a listener. For one on all
// interfaces, it takes the host from the fallback address.
func advertised(l net.Listener, configured, fallback, flag string) (string, error) {
	bound, ok := l.Addr().(*net.TCPAddr)
	if !ok {
		return "", fmt.Errorf("%s is not a TCP address", l.Addr())
	}
	if bound.IP.IsUnspecified() {
		configured = fallback
	}
	host, _, err := net.SplitHostPort(configured)
	if ip := net.ParseIP(host); err != nil || host == "" || ip != nil && ip.IsUnspecified() {
		return "", fmt.Errorf("listening on all interfaces at port %d does not say how others reach this node; give %s HOST:PORT", bound.Port, flag)
	}
	return net.JoinHostPort(host, strconv.Itoa(bound.Port)), nil
}

// addresses returns where clients and peers reach the node.
func (ls listeners) addresses(c Config) (client, peer string, err error) {
	if peer = cmp.Or(c.PeerAdvertise, c.Peers[c.ID]); peer == "" {
		if peer, err = advertised(ls.peer, c.PeerListen, c.Advertise, "--peer-advertise"); err != nil {
			return "", "", err
		}
	}
	if client = c.Advertise; client == "" {
		client, err = advertised(ls.client, c.Listen, peer, "--advertise")
	}
	return client, peer, err
}
