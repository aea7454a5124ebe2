package clientsuite

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"highwater/internal/testcluster"
)

// refusedLogin is what each client says, in its own way, of a wrong password. kafka-python uses
// the first form of SASL, in which a server can only hang up.
var refusedLogin = regexp.MustCompile(`(?i)SASL.?Authentication.?(failed|error)|authentication failed|wrong user name or password|in _try_authenticate_scram`)

// Each client has a user, a topic and groups of its own in one cluster, and only the rights that
// docs/security.md gives a producer and a consumer.
func TestTLSWithEachWayToSignIn(t *testing.T) {
	t.Parallel()
	const password = "correct, h0rse=€"
	cluster := testcluster.Start(t, testcluster.Secure(), testcluster.Set("group.initial.rebalance.delay.ms", "0"))
	for _, c := range clients(buildGo(t, "./drivers/go")) {
		user := c.name
		cluster.CreateTopic(user, partitions, 3)
		cert, key := cluster.UserCertificate(user)
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.require(t)
			cluster.MustRun(t, password, "user", "add", user, "--password-file", "/dev/stdin")
			cluster.MustRun(t, "", "acl", "add", "--user", user, "--operation", "write", "--operation", "read", "--topic", user)
			cluster.MustRun(t, "", "acl", "add", "--user", user, "--operation", "read", "--group", user+".", "--prefixed")
			d := driver{c, t, cluster}
			spawn := func(signIn []string, stdin string, verb string, args ...string) *testcluster.Process {
				cmd := d.cmdOn(user, verb, args...)
				cmd.Env, cmd.Stdin = append(append(cmd.Env, "HIGHWATER_TLS_CA="+cluster.CAFile()), signIn...), strings.NewReader(stdin)
				return d.spawn(cmd)
			}
			sasl := func(mechanism, password string) []string {
				return []string{"HIGHWATER_SASL_MECHANISM=" + mechanism, "HIGHWATER_SASL_USER=" + user, "HIGHWATER_SASL_PASSWORD=" + password}
			}

			wrong := spawn(sasl("SCRAM-SHA-512", "wrong"), record("wrong", 0)+"\n", "produce", "none", "all")
			testcluster.Eventually(t, "the client to report the wrong password", func() error {
				if !refusedLogin.MatchString(wrong.Stderr()) {
					return fmt.Errorf("it has said: %.500s", wrong.Stderr())
				}
				return nil
			})
			wrong.Kill()

			ways := map[string][]string{
				"SCRAM-SHA-256": sasl("SCRAM-SHA-256", password),
				"SCRAM-SHA-512": sasl("SCRAM-SHA-512", password),
				"PLAIN":         sasl("PLAIN", password),
				"certificate":   {"HIGHWATER_TLS_CERT=" + cert, "HIGHWATER_TLS_KEY=" + key},
			}
			var records []string
			producers, consumers := map[string]*testcluster.Process{}, map[string]*testcluster.Process{}
			for way, signIn := range ways {
				records = append(records, record(way, 0))
				producers[way] = spawn(signIn, record(way, 0)+"\n", "produce", "none", "all")
				consumers[way] = spawn(signIn, "", "consume", user+"."+way)
			}
			for way := range ways {
				d.wantExactly("acknowledged with "+way, d.finish(producers[way]), []string{record(way, 0)})
				d.waitRead(records, consumers[way])
			}
			d.stop(slices.Collect(maps.Values(consumers))...)
			for way, consumer := range consumers {
				d.wantExactly("read with "+way, printed(consumer), records)
				d.waitCommitted(user+"."+way, len(records))
			}
		})
	}
}
