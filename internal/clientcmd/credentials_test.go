package clientcmd

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"highwater/internal/clientcmd/remote"
	"highwater/internal/pki"
	"highwater/internal/testcluster"
)

// writeFile returns the absolute path.
func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	testcluster.Must(t, os.WriteFile(path, []byte(content), 0o600))
	path, err := filepath.Abs(path)
	testcluster.Must(t, err)
	return path
}

func TestBadCredentialsAreRefusedBeforeConnecting(t *testing.T) {
	file := func(content string) string { return writeFile(t, filepath.Join(t.TempDir(), "file"), content) }
	for flags, want := range map[string]string{
		"--tls-cert a":                                         "go together",
		"--sasl-user a":                                        "needs a password",
		"--sasl-user a --sasl-mechanism GSSAPI":                "is not SCRAM-SHA-256",
		"--sasl-user a --sasl-mechanism PLAIN":                 "unencrypted",
		"--tls-ca " + file("s3cret"):                           "no certificate in PEM form",
		"--tls-key none --tls-cert " + file("s3cret"):          "no such file",
		"--sasl-user a --sasl-password-file " + file("\r\n"):   "is empty",
		"--sasl-user a --sasl-password-file " + file("s3\ncr"): "not one line",
		"--sasl-user a --sasl-password-file /dev/zero":         "too large",
	} {
		got := runHere(strings.Fields("topic list --profile none --brokers " + testcluster.Address(testcluster.Ports(t)) + " " + flags)...)
		if got.ExitCode == 0 || !strings.Contains(got.Stderr, want) || strings.Contains(got.Stderr, "s3cret") {
			t.Errorf("%s: want %q, got %v", flags, want, got)
		}
	}
}

// secured is a node with TLS and --auth, and the flags by which alice reaches it.
type secured struct {
	shell
	node                   *testcluster.Node
	trusting, alice, wrong string
}

// alone runs a line without the administrator's variables. A client that waits, as for a node that
// is only slow, outlasts the test's patience.
func (s secured) alone(line string) testcluster.Result {
	s.Helper()
	cmd := testcluster.ClientCommand(s.T, strings.Fields(line)...)
	cmd.Env = append(cmd.Env, "HIGHWATER_BROKERS="+s.node.Addr, "HIGHWATER_TIMEOUT=1h", "HIGHWATER_PROFILE=none")
	cmd.Stdin = strings.NewReader("one\n")
	return testcluster.Run(s.T, cmd)
}

func TestASecuredCluster(t *testing.T) {
	t.Parallel()
	s := secured{shell: startShell(t, testcluster.Nodes(1), testcluster.Secure(), testcluster.Set("group.initial.rebalance.delay.ms", "0"))}
	s.node, s.trusting = s.cluster.Node(1), " --tls-ca "+s.cluster.CAFile()
	password := writeFile(t, filepath.Join(t.TempDir(), "right"), "\ufeffcorrect h0rse\r\n")
	s.ok("user add alice --password-file " + password)
	s.alice = s.trusting + " --sasl-user alice --sasl-password-file " + password
	s.wrong = s.trusting + " --sasl-user alice --sasl-password-file " + writeFile(t, filepath.Join(t.TempDir(), "wrong"), "wrong h0rse")
	for name, test := range map[string]func(secured){
		"each refusal is explained at once":  secured.explainsRefusals,
		"a denial names what would allow it": secured.explainsDenials,
	} {
		t.Run(name, func(t *testing.T) {
			s := s
			s.T = t
			test(s)
		})
	}
}

// issue adds a certificate to a directory, and returns the flags that show it.
func issue(t *testing.T, dir pki.Directory, subject pki.Subject, life time.Duration) string {
	t.Helper()
	testcluster.Must(t, dir.Issue(subject, time.Now().Add(life), true))
	return " --tls-cert " + dir.Cert(subject.Name) + " --tls-key " + dir.Key(subject.Name)
}

func (s secured) explainsRefusals() {
	own, foreign := s.cluster.Certs(), pki.Directory(s.TempDir())
	bob, _ := pki.UserSubject("bob")
	issue(s.T, foreign, pki.AuthoritySubject(), time.Hour)
	expired := issue(s.T, own, bob, -time.Minute)
	plain := testcluster.Start(s.T, testcluster.Nodes(1)).Node(1).Addr

	// A node does not start with a certificate that has expired, so a stand-in shows one.
	old, _ := pki.NodeSubject(9, "127.0.0.1")
	issue(s.T, own, old, -time.Minute)
	lapsed := httptest.NewUnstartedServer(http.NotFoundHandler())
	lapsed.TLS, lapsed.Config.ErrorLog = &tls.Config{Certificates: keyPair(s.T, own, old)}, log.New(io.Discard, "", 0)
	lapsed.StartTLS()
	defer lapsed.Close()

	const trustingTheSystem = " --tls"
	for flags, want := range map[string][]string{
		s.wrong:                             {`knows no user "alice" with this password`, "highwater user list"},
		s.wrong + " --sasl-mechanism plain": {"with this password for PLAIN"},
		s.trusting:                          {"only users who sign in", "--sasl-user", "--tls-cert"},
		"":                                  {"speaks TLS", "--tls-ca"},
		s.alice + " -b " + plain:            {"speaks plain text", "leave out --tls"},
		s.alice + " --tls-ca= -b " + plain:  {"runs without --auth", "leave out --sasl-user"},
		trustingTheSystem:                   {"a CA that this client does not trust", "--tls-ca"},
		" --tls-ca " + foreign.Cert("ca"):   {"a CA that this client does not trust"},
		s.trusting + " -b " + lapsed.URL[len("https://"):]: {"has a certificate that expired at", "renew it"},
		s.trusting + expired:                             {"your certificate", "expired at", "get a new one"},
		s.trusting + issue(s.T, foreign, bob, time.Hour): {"does not trust the CA that signed your certificate"},
		s.trusting + " --tls-cert " + own.Cert("node-1") + " --tls-key " + own.Key("node-1"): {"not a node's"},
		s.trusting + " -b " + s.node.PeerAddr:                                                {"peer port"},
	} {
		if got := s.ends(s.alone("topic list"+flags), 1, want...); strings.Contains(got.Stderr, "h0rse") {
			s.Errorf("the password is shown: %v", got)
		}
	}

	// The client stops an expired certificate itself, unless its clock is behind the node's.
	config := remote.Config{Brokers: []string{s.node.Addr}, Timeout: testcluster.Patience, Patient: true, Security: remote.Security{TLS: s.cluster.TLS()}}
	pair := keyPair(s.T, own, bob)
	config.Security.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair[0], nil }
	if _, err := remote.Connect(s.Context(), config); err == nil || !strings.Contains(err.Error(), "out of date") {
		s.Errorf("with an expired certificate: %v", err)
	}

	// Once the node has taken up a certificate for fewer names, it is reached by a wrong one. A client
	// that was connected before learns that from its next connection.
	named := strings.Replace(s.node.Addr, "127.0.0.1", "localhost", 1)
	config.Brokers, config.Security.TLS = []string{named}, s.cluster.TLSAs(testcluster.Admin)
	earlier, err := remote.Connect(s.Context(), config)
	testcluster.Must(s.T, err)
	defer earlier.Close()
	narrow, _ := pki.NodeSubject(1, "127.0.0.1")
	issue(s.T, own, narrow, time.Hour)
	var byName testcluster.Result
	testcluster.Eventually(s.T, "the new certificate", func() error {
		if byName = s.alone("topic list -b " + named + s.alice); byName.ExitCode == 0 {
			return os.ErrNotExist
		}
		return nil
	})
	s.ends(byName, 1, `has a certificate for ["127.0.0.1"], not for "localhost"`)
	if _, err := earlier.Topics(s.Context()); err == nil || !strings.Contains(err.Error(), `not for "localhost"`) {
		s.Errorf("the client that was connected before: %v", err)
	}
}

func keyPair(t *testing.T, dir pki.Directory, subject pki.Subject) []tls.Certificate {
	t.Helper()
	pair, err := tls.LoadX509KeyPair(dir.Cert(subject.Name), dir.Key(subject.Name))
	testcluster.Must(t, err)
	return []tls.Certificate{pair}
}

// explainsDenials pastes what each denial suggests, after which the command must work. So it also
// shows that each kind of connection signs in.
func (s secured) explainsDenials() {
	for _, topic := range []string{"a", "b", "c", "d"} {
		s.cluster.CreateTopic(topic, 1, 1)
		s.feed("one\n", "produce "+topic)
	}
	s.ok("group reset old --topic a --to latest")
	saved := s.TempDir()
	for _, line := range []string{
		"produce a --sasl-mechanism scram-sha-256",
		"produce a --transactional-id t --sasl-mechanism plain",
		"consume a --until-end",
		"consume a --group g --until-end",
		"group describe old",
		"group reset old --topic b --to beginning",
		"group delete old",
		"bench consume c",
		"topic create e",
		"topic describe d",
		"topic alter d --set retention.ms=1d",
		"topic trim d --partition 0 --before 1",
		"topic delete c",
		"cluster status",
		"backup " + saved + " --topic b",
		"topic delete b",
		"restore " + saved,
	} {
		var pasted int
		for suggested := range strings.Lines(s.ends(s.alone(line+s.alice), 1, "highwater acl").Stderr) {
			if command, ok := strings.CutPrefix(suggested, "highwater:   highwater "); ok {
				s.ok(strings.ReplaceAll(command, "'*'", "*"))
				pasted++
			}
		}
		if got := s.alone(line + s.alice); pasted == 0 || got.ExitCode != 0 {
			s.Errorf("%s, after %d suggested commands: %v", line, pasted, got)
		}
	}
	holds(s.T, s.alone("__complete consume"+s.alice+" a").Stdout, "a\n")
}
