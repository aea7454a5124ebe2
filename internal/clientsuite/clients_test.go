package clientsuite

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// client is a Kafka client behind its driver.
type client struct {
	name         string
	command      []string // runs the driver
	probe        []string // succeeds, and prints the version, if the client is installed
	cannotCreate bool
	canTrim      bool
	canTransact  bool
}

var codecs = []string{"none", "gzip", "snappy", "lz4", "zstd"} // in the order of their numbers

// python is Debian's, which sees Debian's packages, unless HIGHWATER_TEST_PYTHON names another.
func python(args ...string) []string {
	if other := os.Getenv("HIGHWATER_TEST_PYTHON"); other != "" {
		return append([]string{other, "-B"}, args...)
	}
	return append([]string{"/usr/bin/python3", "-B"}, args...)
}

var (
	kcat = client{
		name: "kcat", command: []string{"drivers/kcat.sh"}, cannotCreate: true,
		probe: []string{"sh", "-c", "kcat -V | grep -o 'Version.*librdkafka [0-9.]*'"},
	}
	confluentKafka = client{
		name: "confluent-kafka", command: python("drivers/python/drive_confluent_kafka.py"), canTransact: true,
		probe: python("-c", "import confluent_kafka as k; print(k.__version__, 'on librdkafka', k.libversion()[0])"),
	}
	kafkaPython = client{
		name: "kafka-python", command: python("drivers/python/drive_kafka_python.py"),
		probe: python("-c", "import kafka, lz4, snappy, zstandard; print(kafka.__version__)"),
	}
	kafkaJS = client{
		name: "KafkaJS", command: []string{"node", "drivers/javascript/driver.js"}, canTrim: true, canTransact: true,
		probe: []string{"node", "-p", "require('./drivers/javascript/node_modules/kafkajs/package.json').version"},
	}
)

// clients takes the program that drives those written in Go.
func clients(program string) []client {
	inGo := func(c client, module string) client {
		c.command, c.probe = []string{program, c.name}, []string{"go", "list", "-m", module}
		return c
	}
	return []client{
		kcat, confluentKafka, kafkaPython, kafkaJS,
		inGo(client{name: "sarama", canTrim: true, canTransact: true}, "github.com/IBM/sarama"),
		inGo(client{name: "kafka-go"}, "github.com/segmentio/kafka-go"),
		inGo(client{name: "franz-go", canTrim: true, canTransact: true}, "github.com/twmb/franz-go"),
	}
}

// forEachClient runs a test for all clients side by side, each with a cluster of its own.
func forEachClient(t *testing.T, test func(*testing.T, driver), options ...testcluster.Option) {
	for _, c := range clients(buildGo(t, "./drivers/go")) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.require(t)
			test(t, driver{c, t, testcluster.Start(t, options...)})
		})
	}
}

func buildGo(t *testing.T, pkg string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	if out, err := testcluster.Command("go", "build", "-o", program, pkg).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, out)
	}
	return program
}

// require skips the test if the client is not installed, except in CI.
func (c client) require(t *testing.T) {
	t.Helper()
	out, err := testcluster.Command(c.probe[0], c.probe[1:]...).CombinedOutput()
	switch {
	case err == nil:
		t.Logf("%s: %s", c.name, strings.TrimSpace(string(out)))
	case os.Getenv("CI") == "true":
		t.Fatalf("%s is not installed: %v\n%s", c.name, err, out)
	default:
		t.Skipf("%s is not installed; docs/testing.md says how: %v", c.name, err)
	}
}

// driver is a client pointed at a cluster.
type driver struct {
	client
	t       *testing.T
	cluster *testcluster.Cluster
}

const topic = "orders"

func (d driver) cmd(verb string, args ...string) *exec.Cmd { return d.cmdOn(topic, verb, args...) }

func (d driver) cmdOn(topic, verb string, args ...string) *exec.Cmd {
	return testcluster.Command(d.command[0], slices.Concat(d.command[1:], []string{verb, strings.Join(d.cluster.Brokers(), ","), topic}, args)...)
}

// spawn starts a driver, whose messages are printed if the test fails.
func (d driver) spawn(cmd *exec.Cmd) *testcluster.Process {
	d.t.Helper()
	p := testcluster.Spawn(d.t, cmd)
	d.t.Cleanup(func() {
		if messages := p.Stderr(); (d.t.Failed() || os.Getenv("HIGHWATER_TEST_LOG") != "") && messages != "" {
			d.t.Logf("the last messages of %s:\n%s", cmd, messages[max(0, len(messages)-3000):])
		}
	})
	return p
}

// finish waits for a driver to succeed, and returns the records that it printed.
func (d driver) finish(p *testcluster.Process) []string {
	d.t.Helper()
	if code := p.Wait().ExitCode; code != 0 {
		d.t.Fatalf("the driver exited with %d", code)
	}
	return printed(p)
}

// printed returns the whole lines that a driver has printed so far.
func printed(p *testcluster.Process) []string {
	lines := strings.Split(p.Stdout(), "\n")
	return lines[:len(lines)-1]
}
