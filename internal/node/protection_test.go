package node

import (
	"cmp"
	"net"
	"strings"
	"testing"

	"highwater/internal/pki/pkitest"
)

// It opens no port.
func TestWhatMayListenBeyondLoopback(t *testing.T) {
	files := pkitest.New(t).Files()
	for _, c := range []struct {
		client, peer, http string
		tls, auth          bool
		want               string
	}{
		{client: "127.0.0.2:1", peer: "[::1]:2", http: "localhost:3"},
		{client: ":1", want: "--listen :1 lacks TLS and --auth"},
		{client: "0.0.0.0:1", tls: true, want: "--listen 0.0.0.0:1 lacks --auth"},
		{client: "192.0.2.1:1", auth: true, want: "--listen 192.0.2.1:1 lacks TLS"},
		{peer: "[::]:2", auth: true, want: "--peer-listen [::]:2 lacks TLS"},
		{peer: ":2", tls: true},
		{http: ":3", tls: true, want: "--http-listen :3 lacks --auth"},
		{peer: ":2", http: ":3", want: "--peer-listen :2 lacks TLS; --http-listen :3 lacks TLS and --auth"},
		{client: ":1", peer: ":2", http: ":3", tls: true, auth: true},
	} {
		log := new(pkitest.Log)
		config := Config{
			ID: 1, Listen: cmp.Or(c.client, "127.0.0.1:1"), PeerListen: cmp.Or(c.peer, "127.0.0.1:2"), HTTPListen: cmp.Or(c.http, "127.0.0.1:3"),
			Auth: c.auth, Logger: log.Logger(),
		}
		if c.tls {
			config.TLS = files
		}
		if _, err := protect(config); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), ": "+c.want+";") {
			t.Errorf("%+v: %v", c, err)
		}
		config.Insecure = true
		credentials, err := protect(config)
		if warning := log.String(); err != nil || (credentials != nil) != c.tls || (warning == "") != (c.want == "") || !strings.Contains(warning, c.want) {
			t.Errorf("%+v with --insecure: %v, and the log %q", c, err, warning)
		}
	}
}

// boundTo is a listener of which only the address is of use.
type boundTo struct {
	net.Listener
	ip string
}

func (b boundTo) Addr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(b.ip), Port: 1} }

func TestANameIsJudgedByWhereItLed(t *testing.T) {
	config := Config{Listen: "localhost:1", PeerListen: "localhost:2", HTTPListen: "localhost:3"}
	ls := listeners{boundTo{ip: "127.0.0.1"}, boundTo{ip: "::1"}, boundTo{ip: "127.0.0.1"}}
	if err := ls.checkBound(config); err != nil {
		t.Error(err)
	}
	ls.peer = boundTo{ip: "192.0.2.1"}
	if err := ls.checkBound(config); err == nil || !strings.Contains(err.Error(), "--peer-listen 192.0.2.1:1 lacks TLS") {
		t.Errorf("got %v", err)
	}
	if config.Insecure = true; ls.checkBound(config) != nil {
		t.Error("--insecure does not hold")
	}
}
