package nodecmd

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"highwater/internal/pki"
	"highwater/internal/pki/pkitest"
	"highwater/internal/testcluster"
)

func TestTLSFlags(t *testing.T) {
	got, _, stderr := configure("--data-dir", "d", "--tls-ca", "b", "--config", writeFile(t, "tls-dir=a\ntls-user-ca=c\nauth=true\ninsecure=false\n"))
	if got.TLS != (pki.Files{Dir: "a", CA: "b", UserCA: "c"}) || !got.Auth || got.Insecure {
		t.Errorf("got %+v: %s", got, stderr)
	}
	for line, want := range map[string]string{
		"--tls-cert a --tls-key b":                   "TLS needs",
		"--tls-user-ca a":                            "TLS needs",
		"--config " + writeFile(t, "\ninsecure=yes"): `line 2: "yes" is neither`,
	} {
		if _, code, stderr := configure(append(strings.Fields(line), "--data-dir", "d")...); code != 2 || !strings.Contains(stderr, want) {
			t.Errorf("%s: want %q, got %d and %s", line, want, code, stderr)
		}
	}
}

func metric(t *testing.T, n *testcluster.Node, name string) float64 {
	t.Helper()
	response, err := n.HTTP().Get(n.URL("/metrics"))
	testcluster.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	match := regexp.MustCompile(`(?m)^highwater_` + name + ` (.*)$`).FindSubmatch(text)
	if match == nil {
		t.Fatalf("there is no %s: %v\n%.300s", name, err, text)
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	testcluster.Must(t, err)
	return value
}

// exchange sends a line of HTTP, over TLS unless config is nil, and returns all that comes back.
func exchange(t *testing.T, address string, config *tls.Config) (string, error) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	testcluster.Must(t, err)
	defer conn.Close()
	testcluster.Must(t, conn.SetDeadline(time.Now().Add(testcluster.Patience)))
	if config != nil {
		conn = tls.Client(conn, config)
	}
	if _, err := io.WriteString(conn, "GET /healthz HTTP/1.0\r\n\r\n"); err != nil {
		return "", err
	}
	reply, err := io.ReadAll(conn)
	return string(reply), err
}

func wantRefusalsLogged(t *testing.T, n *testcluster.Node, port string, reasons ...string) {
	t.Helper()
	for _, reason := range reasons {
		line := regexp.MustCompile(`WARN.*refused a connection: port=` + port + ` .*` + reason)
		testcluster.Eventually(t, line.String(), func() error {
			if !line.MatchString(n.Log()) {
				return fmt.Errorf("node %d has not logged it", n.ID)
			}
			return nil
		})
	}
}

func ports(n *testcluster.Node) map[string]string {
	return map[string]string{"client": n.Addr, "peer": n.PeerAddr, "http": n.HTTPAddr}
}

func TestAClusterWithTLS(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Secure(), testcluster.Nodes(2), testcluster.Set("connections.max.handshake.ms", "1m"))
	n, records := c.Node(1), strings.Repeat(strings.Repeat("x", 9999)+"\n", 100)
	c.CreateTopic("orders", 1, 2)

	t.Run("connections that stay silent hold nobody up", func(t *testing.T) {
		for _, address := range ports(n) {
			conn, err := net.Dial("tcp", address)
			testcluster.Must(t, err)
			t.Cleanup(func() { conn.Close() })
		}
		n.WaitReady()
		c.MustRun(t, records, "produce", "orders")
	})

	t.Run("each port refuses with a reason", func(t *testing.T) {
		foreign := pkitest.New(t)
		c.UserCertificate("old")
		testcluster.Must(t, c.Certs().Renew(pki.UserName("old"), time.Now().Add(-time.Minute)))
		for port, address := range ports(n) {
			if reply, err := exchange(t, address, nil); err != nil || port == "http" && !strings.Contains(reply, "Use https") {
				t.Errorf("plain text on the %s port: %q, %v", port, reply, err)
			}
			for told, config := range map[string]*tls.Config{"expired": c.TLSAs("old"), "unknown certificate authority": foreign.Showing("node-1", c.TLS())} {
				config.ServerName = pki.LocalHost
				if _, err := exchange(t, address, config); err == nil || !strings.Contains(err.Error(), told) {
					t.Errorf("on the %s port, want %q, got %v", port, told, err)
				}
			}
			wantRefusalsLogged(t, n, port, "plain text", "expired at", "not a trusted authority")
		}
	})

	t.Run("a certificate is renewed under a running node", func(t *testing.T) {
		renewed := mustCerts(t, c.Certs(), "renew node-1 --valid-for 20m")[0]
		n.WaitLogged(t, "expires soon")
		conn, err := tls.Dial("tcp", n.Addr, c.TLS())
		testcluster.Must(t, err)
		defer conn.Close()
		shown, reported := conn.ConnectionState().PeerCertificates[0].NotAfter, metric(t, n, "tls_certificate_expiry_timestamp_seconds")
		if !shown.Equal(renewed.ExpiresAt) || reported != float64(shown.Unix()) {
			t.Errorf("the file expires at %v, but the node shows %v and reports %v", renewed.ExpiresAt, shown, reported)
		}
		testcluster.Must(t, os.WriteFile(renewed.CertFile, []byte("half a"), 0o600))
		n.WaitLogged(t, "holds no certificate")
		if metric(t, n, "tls_reload_failing") != 1 {
			t.Error("the metric does not tell of the bad file")
		}
	})

	t.Run("only a node with its own certificate joins", func(t *testing.T) {
		third := c.Add(n)
		wantRefusal(t, testcluster.Run(t, third.Command("--tls-cert", c.Certs().Cert("node-2"), "--tls-key", c.Certs().Key("node-2"))), 1,
			"certificate of node 2, and this is node 3")
		third.Start()
		third.WaitReady()
		if got := c.MustRun(t, "", "consume", "orders", "--until-end", "--brokers", third.Addr); got != records {
			t.Errorf("read %d of %d bytes", len(got), len(records))
		}
	})
}

func TestTLSOnPlainPorts(t *testing.T) {
	t.Parallel()
	n := testcluster.Start(t, testcluster.Nodes(1)).Node(1)
	for port, address := range ports(n) {
		if _, err := exchange(t, address, pkitest.New(t).Client()); err == nil || !strings.Contains(err.Error(), "does not look like a TLS handshake") {
			t.Errorf("the %s port gives %v", port, err)
		}
		wantRefusalsLogged(t, n, port, "speaks TLS")
	}
}

func TestSecureDev(t *testing.T) {
	t.Parallel()
	p := newDevPlace(t)
	// The second run resumes the cluster, which stays secure.
	for _, run := range []struct{ flags, want string }{{"--nodes 1 --secure", "Mouse,23.05"}, {"", "orders"}} {
		dev := testcluster.Spawn(t, testcluster.NodeCommand(t, p.flags(strings.Fields(run.flags)...)...))
		dev.WaitFor("Ctrl-C")
		if out := runScript(t, "", printedCommands(dev.Stdout())); !strings.Contains(out, run.want) || !strings.Contains(dev.Stdout(), "Console: https://") {
			t.Errorf("%s\nprints:\n%s", dev.Stdout(), out)
		}
		if result := p.client("topic", "list", "--tls-ca", pki.Directory(p.dir+"/certs").Cert("ca")); result.ExitCode != 1 || result.Stdout != "" {
			t.Errorf("without the password: %v", result)
		}
		dev.Signal(syscall.SIGTERM)
		dev.Wait()
	}
}
