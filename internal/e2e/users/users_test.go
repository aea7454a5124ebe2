package users

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// secret is in every password, so that one search finds any of them.
const secret = "s3cr3t"

type cluster struct {
	*testcluster.Cluster
	t *testing.T
}

func (c cluster) file(password string) string {
	path := filepath.Join(c.t.TempDir(), "password")
	testcluster.Must(c.t, os.WriteFile(path, []byte("\ufeff"+password+"\r\n"), 0o600))
	return path
}

// runAs runs the client against one node, with a password and no certificate.
func (c cluster) runAs(n *testcluster.Node, user, password string, args ...string) testcluster.Result {
	return testcluster.Run(c.t, testcluster.ClientCommand(c.t, append(args,
		"--brokers", n.Addr, "--tls-ca", c.CAFile(), "--sasl-user", user, "--sasl-password-file", c.file(password))...))
}

func (c cluster) want(r testcluster.Result, code int, text string) {
	c.t.Helper()
	if r.ExitCode != code || !strings.Contains(r.Stdout+r.Stderr, text) || strings.Contains(r.Stdout+r.Stderr, secret) {
		c.t.Fatalf("want exit code %d and %q, got %v", code, text, r)
	}
}

// logIn tries once.
func (c cluster) logIn(n *testcluster.Node, mechanism sasl.Mechanism) error {
	ctx, cancel := context.WithTimeout(c.t.Context(), testcluster.Patience)
	defer cancel()
	client := c.Kafka(kgo.SeedBrokers(n.Addr), kgo.DialTLSConfig(c.TLS()), kgo.SASL(mechanism))
	defer client.Close()
	_, err := client.SeedBrokers()[0].Request(ctx, kmsg.NewPtrDescribeClusterRequest())
	return err
}

func (c cluster) wantLogin(n *testcluster.Node, user, password string, works bool) {
	c.t.Helper()
	err := c.logIn(n, scram.Auth{User: user, Pass: password}.AsSha256Mechanism())
	if works && err != nil || !works && !errors.Is(err, kerr.SaslAuthenticationFailed) {
		c.t.Fatalf("%s with %s on node %d: %v", user, password, n.ID, err)
	}
}

func TestTheLifeOfPasswords(t *testing.T) {
	c := cluster{testcluster.New(t, testcluster.Secure()), t}
	first, second, third := c.Node(1), c.Node(2), c.Node(3)
	root := []string{"--set", "super.users=User:root;User:" + testcluster.Admin, "--log-level", "debug"}
	first.Start(append(root, "--admin-password-file", c.file(secret+"-setup"))...)
	second.Start(root...)
	third.Start(root...)
	for _, n := range c.Nodes() {
		n.WaitReady()
	}

	t.Log("the first administrator, from a password file")
	c.wantLogin(second, "admin", secret+"-setup", false)
	c.want(c.runAs(first, "admin", secret+"-setup", "user", "add", "root", "--password-file", c.file(secret+"-root"), "--format", "json"), 0,
		`{"user":"root","credentials":[{"mechanism":"SCRAM-SHA-256","iterations":4096},{"mechanism":"SCRAM-SHA-512","iterations":4096}]}`)
	auth := scram.Auth{User: "root", Pass: secret + "-root"}
	for i, mechanism := range []sasl.Mechanism{plain.Auth{User: auth.User, Pass: auth.Pass}.AsMechanism(), auth.AsSha256Mechanism(), auth.AsSha512Mechanism()} {
		testcluster.Must(t, c.logIn(c.Nodes()[2-i], mechanism)) // at once, on every node
	}

	t.Log("a certificate's super user, and Kafka's own tools")
	add := c.Command("user", "add", "alice")
	add.Env = append(add.Env, "HIGHWATER_NEW_PASSWORD="+secret+"-alice")
	c.want(testcluster.Run(t, add), 0, `Added user "alice"`)
	tools := kadm.NewClient(c.Kafka())
	altered, err := tools.AlterUserSCRAMs(t.Context(), []kadm.DeleteSCRAM{{User: "nobody", Mechanism: kadm.ScramSha256}},
		[]kadm.UpsertSCRAM{{User: "bob", Mechanism: kadm.ScramSha256, Iterations: 8192, Password: secret + "-bob"}})
	if err != nil || altered["bob"].Err != nil || !errors.Is(altered["nobody"].Err, kerr.ResourceNotFound) {
		t.Fatalf("%+v, %v", altered, err)
	}
	described, err := tools.DescribeUserSCRAMs(t.Context(), "bob", "nobody")
	if err != nil || !slices.Equal(described["bob"].CredInfos, []kadm.CredInfo{{Mechanism: kadm.ScramSha256, Iterations: 8192}}) ||
		!errors.Is(described["nobody"].Err, kerr.ResourceNotFound) {
		t.Fatalf("%+v, %v", described, err)
	}
	testcluster.Must(t, c.logIn(third, plain.Auth{User: "bob", Pass: secret + "-bob"}.AsMechanism()))
	c.want(c.Run("", "user", "list"), 0, "alice  SCRAM-SHA-256,SCRAM-SHA-512\nbob    SCRAM-SHA-256\nroot ")

	t.Log("refusals")
	c.want(c.Run(secret, "user", "add", "alice", "--password-file", "/dev/stdin"), 1, "already exists")
	c.want(c.Run(secret, "user", "password", "carol", "--password-file", "/dev/stdin"), 1, "does not exist")
	c.want(c.Run("", "user", "add", "carol"), 2, "no terminal")
	c.want(c.runAs(second, "alice", secret+"-alice", "user", "password", "root", "--password-file", c.file(secret)), 1, "CLUSTER_AUTHORIZATION_FAILED")

	t.Log("a node that was down goes by the changes from its first client on")
	third.Stop()
	c.want(c.Run("", "user", "delete", "bob", "--format", "json"), 0, `{"deleted":true,"user":"bob"}`)
	c.want(c.runAs(second, "root", secret+"-root", "user", "password", "root", "--password-file", c.file(secret+"-lost")), 0, "Changed the password")
	third.Start(root...)
	testcluster.Eventually(t, "node 3 to listen", func() error {
		err := c.logIn(third, scram.Auth{User: "root", Pass: secret + "-lost"}.AsSha256Mechanism())
		if errors.Is(err, kerr.SaslAuthenticationFailed) {
			t.Fatal(err)
		}
		return err
	})
	c.wantLogin(third, "bob", secret+"-bob", false)
	c.wantLogin(first, "root", secret+"-root", false)

	t.Log("logins need no majority, and users survive a recovery")
	first.Kill()
	second.Kill()
	c.wantLogin(third, "alice", secret+"-alice", true)
	third.Kill()
	c.want(testcluster.Run(t, testcluster.NodeCommand(t, "recover", "--data-dir", third.Dir, "--confirm")), 0, "")
	third.Start(append(root, "--admin-password-file", c.file(secret+"-rescue"))...)
	third.WaitReady()
	c.wantLogin(third, "alice", secret+"-alice", true)

	t.Log("back in after losing the password")
	c.want(c.runAs(third, "admin", secret+"-rescue", "user", "password", "root", "--password-file", c.file(secret+"-found")), 0, "Changed the password")
	c.want(c.runAs(third, "root", secret+"-found", "user", "list"), 0, "alice")
	third.WaitLogged(t, "audit: changed a user: principal=User:admin host=127.0.0.1 user=root")
	third.Kill()
	c.wantNoSecrets()
}

// wantNoSecrets looks for passwords on disk, and for them and the stored keys in all that nodes print.
func (c cluster) wantNoSecrets() {
	for _, n := range c.Nodes() {
		var keys []string
		testcluster.Must(c.t, filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || entry.Name() == ".reserve" || entry.Name() == "journal" {
				return err
			}
			data, err := os.ReadFile(path)
			if bytes.Contains(data, []byte(secret)) {
				c.t.Errorf("%s holds a password", path)
			}
			for _, after := range bytes.Split(data, []byte(`_key":"`))[1:] {
				key, _, _ := bytes.Cut(after, []byte(`"`))
				if _, err := base64.StdEncoding.DecodeString(string(key)); err == nil && len(key) > 0 {
					keys = append(keys, string(key))
				}
			}
			return err
		}))
		if len(keys) == 0 {
			c.t.Fatalf("node %d has stored no keys", n.ID)
		}
		printed := n.Log()
		for _, args := range [][]string{{"inspect", filepath.Join(n.Dir, "metadata.db")}, {"verify", n.Dir}} {
			printed += testcluster.Run(c.t, testcluster.NodeCommand(c.t, args...)).String()
		}
		for _, text := range append(keys, secret) {
			if strings.Contains(printed, text) {
				c.t.Errorf("node %d printed %s", n.ID, text)
			}
		}
	}
}
