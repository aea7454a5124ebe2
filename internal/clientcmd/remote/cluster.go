package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"highwater/internal/admin"
	"highwater/internal/notify"
	"highwater/internal/units"
)

// Config says where a cluster is, how to sign in, and how long to wait for it.
type Config struct {
	Brokers  []string
	ClientID string
	Security Security
	// Timeout bounds each request, retries included.
	Timeout time.Duration
	// Patient makes Connect wait for all of Timeout, as for a cluster that is still starting.
	Patient bool
}

// How long Connect waits unless it is patient: a closed port is a quick and clear answer, while a
// silent one may belong to a busy node.
const (
	refusedPatience = time.Second
	silentPatience  = 5 * time.Second
)

// Cluster is a connection to the nodes of one cluster. It is safe for concurrent use.
type Cluster struct {
	config Config
	client *kgo.Client

	life    context.Context // ends in Close, and with it the pulses
	end     context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex // guards pulses, and orders running.Go before Close
	pulses map[string]*pulse
}

// Connect returns as soon as one of the brokers answers.
func Connect(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{config: config, pulses: map[string]*pulse{}}
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	var err error
	if c.client, err = c.NewClient(); err != nil {
		c.end()
		return nil, err
	}
	if err := c.awaitBroker(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) awaitBroker(ctx context.Context) error {
	for start := time.Now(); ; {
		patience := refusedPatience
		for _, address := range c.config.Brokers {
			switch trouble := c.pulse(address).check(); {
			case trouble == nil:
				return nil
			case errors.Is(trouble, errSilent):
				patience = silentPatience
			}
		}
		if c.config.Patient {
			patience = c.config.Timeout
		}
		over := time.Since(start) >= min(patience, c.config.Timeout)
		if err := c.barrier(over); err != nil {
			return err
		}
		if over {
			return fmt.Errorf("no broker is reachable: %s; check --brokers, or start a local cluster with `highwater-node dev`", c.Trouble())
		}
		if !notify.Sleep(ctx, 2*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// Close ends the connection. Clients from NewClient must be closed first.
func (c *Cluster) Close() {
	c.client.Close()
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.running.Wait()
}

// Config returns what Connect was given.
func (c *Cluster) Config() Config { return c.config }

// Timeout returns how long the user is willing to wait without progress.
func (c *Cluster) Timeout() time.Duration { return c.config.Timeout }

// NewClient returns a Kafka client that avoids silent nodes and notices new leaders quickly.
func (c *Cluster) NewClient(opts ...kgo.Opt) (*kgo.Client, error) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(admin.Key, admin.MaxVersion)
	return kgo.NewClient(slices.Concat(c.config.Options(), []kgo.Opt{
		kgo.Dialer(c.Dial),
		kgo.WithHooks(doubter{c}),
		kgo.MaxVersions(versions),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.MetadataMaxAge(5 * time.Second),
		kgo.RetryBackoffFn(backoff),
	}, opts)...)
}

// doubter tells a node's pulse of a connection that could not be opened, or could not sign in.
type doubter struct{ *Cluster }

func (d doubter) OnBrokerConnect(node kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		d.pulse(net.JoinHostPort(node.Host, strconv.Itoa(int(node.Port)))).doubted.Store(true)
	}
}

func backoff(failures int) time.Duration {
	return time.Duration(min(max(failures, 1), 10)) * 25 * time.Millisecond
}

// Dial connects to a node, and fails quickly if the node does not answer pings.
func (c *Cluster) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	return c.pulse(address).dial(ctx)
}

func (c *Cluster) pulse(address string) *pulse {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, ok := c.pulses[address]
	if !ok {
		p = newPulse(address, c.config.Security)
		c.pulses[address] = p
		if c.life.Err() == nil {
			c.running.Go(func() { p.run(c.life) })
		}
	}
	return p
}

// Trouble says which of the addresses tried so far do not answer. It is empty if all do.
func (c *Cluster) Trouble() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var troubles []string
	for _, address := range slices.Sorted(maps.Keys(c.pulses)) {
		if trouble := c.pulses[address].check(); trouble != nil {
			troubles = append(troubles, fmt.Sprintf("%s %v", address, trouble))
		}
	}
	return strings.Join(troubles, ", ")
}

// Reachable reports whether any node answers.
func (c *Cluster) Reachable() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pulses {
		if p.check() == nil {
			return true
		}
	}
	return false
}

// Barred returns why the cluster will not have this client, or nil while there is hope. One node
// alone does not decide that, as it may not have heard of a new user yet.
func (c *Cluster) Barred() error { return c.barrier(false) }

// barrier is Barred. If impatient, it has no hope of the nodes that have not answered yet.
func (c *Cluster) barrier(impatient bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var first error
	for _, address := range slices.Sorted(maps.Keys(c.pulses)) {
		p := c.pulses[address]
		unheard := !p.heard()
		trouble := p.check()
		if trouble == nil || unheard && !impatient {
			return nil
		}
		if _, ok := errors.AsType[*barrierError](trouble); ok && first == nil {
			first = fmt.Errorf("%s %w", address, trouble)
		}
	}
	return first
}

// GaveUp returns the error for a wait that lasted the whole timeout. The cause is the last refusal
// by a node, or nil.
func (c *Cluster) GaveUp(cause error) error {
	if err := c.barrier(true); err != nil {
		return err
	}
	waited := units.FormatDuration(c.config.Timeout)
	const next = "see `highwater cluster status`, or wait longer with --timeout"
	trouble := c.Trouble()
	switch refusal, refused := errors.AsType[*RefusalError](cause); {
	case refused && trouble != "":
		return fmt.Errorf("gave up after %s: %w; %s; %s", waited, refusal, trouble, next)
	case refused:
		return fmt.Errorf("gave up after %s: %w; %s", waited, refusal, next)
	case trouble != "":
		return fmt.Errorf("gave up after %s: %s; %s", waited, trouble, next)
	}
	return fmt.Errorf("gave up after %s: the cluster did not answer, as happens when a majority of the replicas is down; %s", waited, next)
}
