package compat

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// fixtures returns the directories of all, the newest last.
func fixtures(t *testing.T) []string {
	dirs, _ := filepath.Glob("testdata/release-*")
	if len(dirs) == 0 {
		t.Fatal("there is no fixture")
	}
	return dirs
}

func readLines(t *testing.T, fixture, name string) []string {
	text, err := os.ReadFile(filepath.Join(fixture, name))
	testcluster.Must(t, err)
	return strings.Split(strings.TrimSpace(strings.ReplaceAll(string(text), "\r", "")), "\n")
}

func unzip(t *testing.T, fixture, name, within, to string) {
	archive, err := zip.OpenReader(filepath.Join(fixture, name))
	testcluster.Must(t, err)
	defer archive.Close()
	files, err := fs.Sub(archive, within)
	testcluster.Must(t, err)
	testcluster.Must(t, os.CopyFS(to, files))
}

// formerAddresses are a node's in every fixture. No other test uses those ports.
func formerAddresses(id types.NodeID) (clients, peers string) {
	return testcluster.Address(19400 + int(id)), testcluster.Address(19500 + int(id))
}

// occupy hangs up on all who call an address, until the test ends.
func occupy(t *testing.T, address string) {
	var l net.Listener
	testcluster.Eventually(t, "another run of this test to free "+address, func() (err error) {
		l, err = net.Listen("tcp", address)
		return err
	})
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			c.Close()
		}
	})
	t.Cleanup(func() { l.Close(); accepting.Wait() })
}

// open starts a fixture's nodes on fresh ports, with nothing set to expire. They also try the
// addresses that they remember, so the test keeps strangers from there.
func open(t *testing.T, fixture string) *testcluster.Cluster {
	for id := types.NodeID(1); id <= 3; id++ {
		clients, peers := formerAddresses(id)
		occupy(t, peers)
		occupy(t, clients)
	}
	const century = "36500d"
	c := testcluster.New(t, testcluster.Secure(),
		testcluster.Set("offsets.retention.minutes", century), testcluster.Set("transactional.id.expiration.ms", century))
	for _, n := range c.Nodes() {
		unzip(t, fixture, "nodes.zip", filepath.Base(n.Dir), n.Dir)
	}
	c.StartAll()
	awaitHealth(t, c)
	return c
}

func awaitHealth(t *testing.T, c *testcluster.Cluster) {
	for _, n := range c.Nodes() {
		testcluster.Eventually(t, "every replica to be in sync, and every node known by its address", func() error {
			_, err := n.Sees(func(s *admin.ClusterStatus) bool {
				return s.Controller != types.NoNode && s.Leaderless+s.UnderReplicated == 0 &&
					!slices.ContainsFunc(s.Nodes, func(n admin.NodeStatus) bool { return !n.Up || n.Address != c.Node(n.ID).Addr })
			})
			return err
		})
	}
}

func expect(t *testing.T, want, got []string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the contents (-stored +found):\n%s", diff)
	}
}

func TestTheDataOfEveryReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	all := fixtures(t)
	for i, fixture := range all {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			c := open(t, fixture)
			expect(t, readLines(t, fixture, "contents.txt"), contentsOf(t, c))

			seen, err := signedIn(c).ListTopics(t.Context())
			if err != nil || !slices.Equal(seen.Names(), []string{"compressed"}) {
				t.Errorf("with the stored password and rules, %s sees %v: %v", user, seen.Names(), err)
			}
			// A replica that could not read its files would have hidden that, with its peers' help.
			c.MustRun(t, "", "cluster", "scrub")
			for _, n := range c.Nodes() {
				if line := regexp.MustCompile(`.*(\[ERROR\]|damage|repair|rebuil).*`).FindString(n.Log()); line != "" {
					t.Errorf("node %d logged %s", n.ID, line)
				}
			}
			checkTheOpenTransaction(t, c, fixture)
			if i == len(all)-1 {
				t.Run("a rolling restart loses nothing", func(t *testing.T) { checkARollingRestart(t, c) })
				t.Run("an argument of a newer client is refused", func(t *testing.T) { checkANewerArgument(t, c) })
				t.Run("the versions of Kafka's APIs are pinned", func(t *testing.T) { checkAPIVersions(t, c) })
				t.Run("the output of commands is pinned", func(t *testing.T) { checkOutputs(t, c) })
			}
		})
	}
}

// checkTheOpenTransaction relies on its coordinator and its partitions all knowing of it.
func checkTheOpenTransaction(t *testing.T, c *testcluster.Cluster, fixture string) {
	client := kadm.NewClient(c.Kafka())
	testcluster.Eventually(t, "the open transaction to time out", func() error {
		described, err := client.DescribeTransactions(t.Context(), openID)
		if state := described[openID].State; err == nil && state != "CompleteAbort" {
			err = fmt.Errorf("it is %s", state)
		}
		return err
	})
	expect(t, readLines(t, fixture, "contents.txt"), contentsOf(t, c))
	c.MustRun(t, "later", "produce", "ledger", "--partition", "0", "--transactional-id", "committed")
	if got := c.MustRun(t, "", "consume", "ledger", "--partition", "0", "--until-end"); !strings.HasSuffix(got, "committed later\nlater\n") {
		t.Errorf("after a further transaction, the topic holds %q", got)
	}
}

// checkARollingRestart takes the steps of an upgrade, with a producer at work.
func checkARollingRestart(t *testing.T, c *testcluster.Cluster) {
	c.CreateTopic("rolling", 1, 3)
	producer, done := c.Kafka(kgo.DefaultProduceTopic("rolling"), kgo.ProducerLinger(0), kgo.MetadataMinAge(50*time.Millisecond)), make(chan struct{})
	var acknowledged strings.Builder
	var producing sync.WaitGroup
	producing.Go(func() {
		for i := 0; ; i++ {
			if err := producer.ProduceSync(t.Context(), kgo.StringRecord(fmt.Sprint(i))).FirstErr(); err != nil {
				t.Error(err)
				return
			}
			fmt.Fprintln(&acknowledged, i)
			select {
			case <-done:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
	stop := sync.OnceFunc(func() { close(done); producing.Wait() })
	defer stop()
	for _, n := range c.Nodes() {
		n.Stop()
		c.StartAll()
		awaitHealth(t, c)
	}
	stop()
	if diff := cmp.Diff(acknowledged.String(), c.MustRun(t, "", "consume", "rolling", "--until-end")); diff != "" {
		t.Errorf("the records (-acknowledged +read):\n%s", diff)
	}
}

func TestTheBackupOfEveryReleaseRestoresWhole(t *testing.T) {
	t.Parallel()
	for _, fixture := range fixtures(t) {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			c, backup := testcluster.Start(t, testcluster.Secure(), testcluster.Nodes(1)), t.TempDir()
			unzip(t, fixture, "backup.zip", ".", backup)
			c.MustRun(t, "", "restore", backup)
			expect(t, backedUp(readLines(t, fixture, "contents.txt")), backedUp(contentsOf(t, c)))
		})
	}
}
