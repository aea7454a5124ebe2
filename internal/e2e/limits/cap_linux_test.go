package limits

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"highwater/internal/notify"
	"highwater/internal/testcluster"
)

const (
	memoryCap = 512 * mib

	goodTopic = "good"
	bombTopic = "bombs"
)

// startCapped starts a node that is killed once its resident memory has reached the cap. That needs
// no privilege, as a cgroup would. The node is given the limit that it would derive from one.
func startCapped(t *testing.T, n *testcluster.Node) {
	cmd := testcluster.WithoutRace(t, n.Command())
	cmd.Env = append(cmd.Env, fmt.Sprint("GOMEMLIMIT=", memoryCap*8/10))
	n.StartWith(cmd)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	pid := n.Pid()
	watching.Go(func() {
		for more := true; more; {
			more = notify.Sleep(t.Context(), 20*time.Millisecond)
			switch peak, err := peakMemory(pid); {
			case err != nil:
				t.Errorf("the node's memory: %v", err)
				return
			case peak >= memoryCap:
				t.Errorf("the node has taken %d MiB, and is killed", peak/mib)
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended just now
				return
			case !more:
				t.Logf("the node's resident memory was at most %d MiB", peak/mib)
			}
		}
	})
	n.WaitReady()
}

// peakMemory returns the kernel's own record of the peak, which no interval between looks can hide.
func peakMemory(pid int) (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var peak int
	_, err = fmt.Sscan(line, &peak)
	return peak * kib, err
}

// customer is a well-behaved client, whose records must all come back, and at the first attempt.
type customer struct {
	*kgo.Client
	rounds  int
	slowest time.Duration
}

func newCustomer(c *testcluster.Cluster, topic string) *customer {
	return &customer{Client: c.Kafka(kgo.DefaultProduceTopic(topic), kgo.ConsumeTopics(topic),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0), kgo.RequestTimeoutOverhead(testcluster.Patience),
		kgo.DisableIdempotentWrite(), kgo.RecordRetries(0))}
}

// round writes a record, and reads it.
func (c *customer) round(t *testing.T, size int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	defer cancel()
	c.rounds++
	start, value := time.Now(), bytes.Repeat([]byte{byte(c.rounds)}, size)
	testcluster.Must(t, c.ProduceSync(ctx, &kgo.Record{Value: value}).FirstErr())
	fetches := c.PollFetches(ctx)
	testcluster.Must(t, fetches.Err())
	if got := fetches.Records(); len(got) != 1 || !bytes.Equal(got[0].Value, value) {
		t.Fatalf("record %d came back as %d others", c.rounds, len(got))
	}
	c.slowest = max(c.slowest, time.Since(start))
}

func TestANodeUnderACapServesThroughAbuse(t *testing.T) {
	t.Run("plain", func(t *testing.T) {
		t.Parallel()
		serveThroughAbuse(t, testcluster.New(t, testcluster.Nodes(1)), nil)
	})
	t.Run("TLS", func(t *testing.T) {
		t.Parallel()
		c := testcluster.New(t, testcluster.Nodes(1), testcluster.Secure())
		config := c.TLSAs(testcluster.Admin)
		config.ServerName = "127.0.0.1"
		serveThroughAbuse(t, c, config)
	})
}

func serveThroughAbuse(t *testing.T, c *testcluster.Cluster, config *tls.Config) {
	n := c.Node(1)
	startCapped(t, n)
	c.CreateTopic(goodTopic, 1, 1)
	c.CreateTopic("late", 1, 1)
	c.CreateTopic(bombTopic, 1, 1, "max.message.bytes=4MiB") // snappy cannot reach the limit from less
	regular := newCustomer(c, goodTopic)
	regular.round(t, 900*kib)

	others := newCrowd(t, n, config)
	idle := others.idle(2000)
	others.mute(n.PeerAddr, 1100)
	awaited := others.misbehave()
	for deadline := time.Now().Add(testcluster.Patience); regular.rounds < 20 || missing(awaited) != ""; {
		if t.Failed() || time.Now().After(deadline) {
			t.Fatalf("after %d rounds, still waiting for %s", regular.rounds, missing(awaited))
		}
		regular.round(t, []int{100, 900 * kib}[regular.rounds%2])
		notify.Sleep(t.Context(), 50*time.Millisecond) // which bounds what the test writes
	}

	newcomer := newCustomer(c, "late")
	newcomer.round(t, 100*kib)
	others.mute(n.HTTPAddr, 300)
	answer, err := n.HTTP().Get(n.URL("/readyz"))
	testcluster.Must(t, err)
	if answer.Body.Close(); answer.StatusCode != http.StatusOK {
		t.Errorf("/readyz: %s", answer.Status)
	}
	var asking errgroup.Group
	asking.SetLimit(100)
	for _, conn := range idle {
		asking.Go(func() error {
			_, err := roundTrip(conn, apiVersions)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		t.Errorf("an idle connection: %v", err)
	}
	t.Logf("the slowest of %d rounds took %v, and a newcomer's first %v", regular.rounds, regular.slowest, newcomer.slowest)
}

// missing names something that has not happened yet, if there is any.
func missing(counts map[string]*atomic.Int64) string {
	for what, n := range counts {
		if n.Load() == 0 {
			return what
		}
	}
	return ""
}
