package nodecmd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/testcluster"
)

// wantRefusal checks for the exit code, and for one line on stderr that holds each of the parts.
func wantRefusal(t *testing.T, result testcluster.Result, code int, parts ...string) {
	t.Helper()
	message, ok := strings.CutPrefix(result.Stderr, program+": ")
	ok = ok && result.ExitCode == code && result.Stdout == "" && strings.Count(message, "\n") == 1
	for _, part := range parts {
		ok = ok && strings.Contains(message, part)
	}
	if !ok {
		t.Errorf("want exit %d and one line with %q, got %v", code, parts, result)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	t.Cleanup(cancel)
	return ctx
}

func produce(t *testing.T, c *testcluster.Cluster, topic string, values ...string) {
	t.Helper()
	client := c.Kafka(kgo.DefaultProduceTopic(topic))
	defer client.Close()
	for _, value := range values {
		if err := client.ProduceSync(patient(t), kgo.StringRecord(value)).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
}

func wantRecords(t *testing.T, c *testcluster.Cluster, topic, want string) {
	t.Helper()
	if result := c.Run("", "consume", topic, "--until-end"); result.ExitCode != 0 || result.Stdout != want {
		t.Errorf("want the records %q, got %v", want, result)
	}
}

// stoppedNode returns a stopped cluster of one whose topic "orders" holds two records.
func stoppedNode(t *testing.T) (*testcluster.Cluster, *testcluster.Node) {
	t.Helper()
	c := testcluster.Start(t, testcluster.Nodes(1))
	c.CreateTopic("orders", 1, 1)
	produce(t, c, "orders", "Mouse", "Keyboard")
	c.StopAll()
	return c, c.Node(1)
}

// contents returns the files under dir, but for the lock.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == ".lock" {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func listenOn(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	run := func(args ...string) testcluster.Result {
		return testcluster.Run(t, testcluster.NodeCommand(t, args...))
	}
	for _, command := range App().Commands {
		if result := run(command.Name, "--help"); result.ExitCode != 0 || !strings.Contains(result.Stdout, "Example") {
			t.Errorf("%s --help shows no example: %v", command.Name, result)
		}
	}
	if result := run("--version"); result.ExitCode != 0 || !strings.HasPrefix(result.Stdout, "highwater-node version ") {
		t.Error(result)
	}
	missing := filepath.Join(t.TempDir(), "missing")
	wantRefusal(t, run(), 2, "name a command")
	wantRefusal(t, run("rnu"), 2, "did you mean run?")
	wantRefusal(t, run("run", "--data-dir", missing, "--set", "auto.create.topics=true"), 2, "did you mean auto.create.topics.enable?")
	wantRefusal(t, run("run", "--config", missing), 1, missing)
	wantRefusal(t, run("verify"), 2, "verify takes one DIR")
	wantRefusal(t, run("verify", missing), 1, missing)
	wantRefusal(t, run("inspect", missing), 1, missing)
	wantRefusal(t, run("dev", "--nodes", "0"), 2, "--nodes")
	wantRefusal(t, run("dev", "--port", "65500"), 2, "--port")
	wantRefusal(t, run("dev", "--data-dir", missing, "--set", "num.partitions=0"), 2, "num.partitions")
	if _, err := os.Stat(missing); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a refused command made %s: %v", missing, err)
	}
}

func TestClusterOfOneFromVariablesAndFile(t *testing.T) {
	t.Parallel()
	port := testcluster.Ports(t)
	listen, peer, http := testcluster.Address(port), testcluster.Address(port+1), testcluster.Address(port+2)
	cmd := testcluster.NodeCommand(t, "run", "--listen", listen)
	cmd.Env = append(cmd.Env,
		"HIGHWATER_DATA_DIR="+filepath.Join(t.TempDir(), "new", "data"),
		"HIGHWATER_HTTP_LISTEN="+http,
		"HIGHWATER_CONFIG="+writeFile(t, "\ufeffpeer-listen="+peer+"\r\nlog-format=json\r\nid=0\r\nnum.partitions=4\r\n"))
	node := testcluster.Spawn(t, cmd)
	testcluster.Eventually(t, "the node to be ready", func() error { return testcluster.Ready(http) })

	client, err := kgo.NewClient(kgo.SeedBrokers(listen))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if topic, err := kadm.NewClient(client).CreateTopic(patient(t), -1, -1, nil, "orders"); err != nil || topic.NumPartitions != 4 || topic.ReplicationFactor != 1 {
		t.Errorf("created %+v, %v; want 4 partitions of 1 replica", topic, err)
	}

	node.Signal(syscall.SIGINT)
	result := node.Wait()
	if result.ExitCode != 0 || result.Stdout != "" || result.Stderr == "" {
		t.Error(result)
	}
	for line := range strings.Lines(result.Stderr) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
}

func TestStopsWhileWaitingForPeers(t *testing.T) {
	t.Parallel()
	n := testcluster.New(t).Node(1)
	n.Start()
	testcluster.Eventually(t, "the node to say that it is not ready", func() error {
		if err := testcluster.Ready(n.HTTPAddr); err == nil || !strings.HasPrefix(err.Error(), "503") {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
	n.Stop()
}

func TestPortInUse(t *testing.T) {
	t.Parallel()
	n := testcluster.New(t, testcluster.Nodes(1)).Node(1)
	for _, flag := range []string{"--listen", "--peer-listen", "--http-listen"} {
		listener := listenOn(t, "127.0.0.1:0")
		wantRefusal(t, testcluster.Run(t, n.Command(flag, listener.Addr().String())), 1, listener.Addr().String(), "in use", flag)
	}
	n.Start()
	n.WaitReady()
}

func TestLockedDirectory(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Nodes(1))
	second := testcluster.New(t, testcluster.Nodes(1)).Node(1)
	wantRefusal(t, testcluster.Run(t, second.Command("--data-dir", c.Node(1).Dir)), 1, c.Node(1).Dir, "locked")
	c.CreateTopic("orders", 1, 1)
	produce(t, c, "orders", "the first node goes on")
}

func TestDirectoryOfAnotherNode(t *testing.T) {
	t.Parallel()
	c, n := stoppedNode(t)
	before := contents(t, n.Dir)
	wantRefusal(t, testcluster.Run(t, n.Command("--id", "2", "--peers", "2="+n.PeerAddr)), 1, n.Dir, "node 1")
	if !maps.Equal(before, contents(t, n.Dir)) {
		t.Error("the refused directory was changed")
	}
	c.StartAll()
	wantRecords(t, c, "orders", "Mouse\nKeyboard\n")
}

func TestDirectoryOfANewerFormat(t *testing.T) {
	t.Parallel()
	_, n := stoppedNode(t)
	n.ExpectDamage()
	path := filepath.Join(n.Dir, "meta.json")
	if err := os.WriteFile(path, []byte(`{"format_version": 99, "unheard_of": true}`), 0o600); err != nil {
		t.Fatal(err)
	}
	before := contents(t, n.Dir)
	wantRefusal(t, testcluster.Run(t, n.Command()), 1, n.Dir, "newer")
	if !maps.Equal(before, contents(t, n.Dir)) {
		t.Error("the refused directory was changed")
	}
}

func TestDirectoryOfAnotherCluster(t *testing.T) {
	t.Parallel()
	other, stranger := stoppedNode(t)
	c := testcluster.Start(t)
	c.CreateTopic("ours", 1, 3)
	c.Node(1).Stop()

	result := testcluster.Run(t, c.Node(1).Command("--data-dir", stranger.Dir, "--log-level", "off"))
	wantRefusal(t, result, 1, stranger.Dir, "cluster")

	c.StartAll()
	produce(t, c, "ours", "still ours")
	wantRecords(t, c, "ours", "still ours\n")
	other.StartAll()
	wantRecords(t, other, "orders", "Mouse\nKeyboard\n")
}

func TestGarbageCostsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t)
	c.CreateTopic("orders", 1, 3)
	produce(t, c, "orders", "before")
	noise := make([]byte, 64<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	garbage := map[string][]byte{
		"noise":         noise,
		"zeros":         make([]byte, 2<<20),
		"a huge length": bytes.Repeat([]byte{0xff}, 2<<20),
		"text":          []byte(strings.Repeat("HELO there, what are you?\r\n", 20)),
	}
	for _, n := range c.Nodes() {
		for _, address := range []string{n.Addr, n.PeerAddr, n.HTTPAddr} {
			for name, data := range garbage {
				if err := sendUntilClosed(address, data); err != nil {
					t.Errorf("%s to %s: %v", name, address, err)
				}
			}
		}
		n.WaitReady()
	}
	produce(t, c, "orders", "after")
	c.WaitInSync("orders")
	wantRecords(t, c, "orders", "before\nafter\n")
}

// sendUntilClosed fails unless the other side ends the connection.
func sendUntilClosed(address string, data []byte) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(testcluster.Patience)); err != nil {
		return err
	}
	_, _ = conn.Write(data) // the node may close before it has read all
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		return errors.New("the connection stays open")
	}
	return nil
}
