package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"highwater/fsm/metadata"
	"highwater/internal/datadir"
	"highwater/internal/diskspace"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
	"highwater/internal/types"
	"highwater/transport"
)

var (
	thisRelease = transport.Protocols{Oldest: transport.OldestProtocol, Newest: transport.NewestProtocol}
	nextRelease = transport.Protocols{Oldest: transport.OldestProtocol, Newest: transport.NewestProtocol + 1}
)

// machine runs one node in the test's process, as any release.
type machine struct {
	*Cluster // nil while it is stopped
	tb       testing.TB
	id       types.NodeID
	path     string
	config   Config
}

// machines lays out nodes that list each other, and one more that joins them.
func machines(tb testing.TB, n int) (listed []*machine, joining *machine) {
	port, peers := testcluster.Ports(tb), map[types.NodeID]string{}
	for i := range n + 1 {
		m := &machine{tb: tb, id: types.NodeID(i + 1), path: tb.TempDir()}
		m.config = Config{PeerAddress: testcluster.Address(port + i), Settings: settings.DefaultNode(), Logger: hclog.NewNullLogger()}
		tb.Cleanup(m.stop)
		if i == n {
			m.config.Seeds, joining = []string{peers[1]}, m
		} else {
			m.config.Peers, peers[m.id], listed = peers, m.config.PeerAddress, append(listed, m)
		}
	}
	return listed, joining
}

func (m *machine) start(release transport.Protocols) (err error) {
	m.stop()
	ctx, cancel := context.WithTimeout(m.tb.Context(), testcluster.Patience)
	defer cancel()
	c := m.config
	c.protocols, c.Disk = release, diskspace.Watch(m.path, 0, c.Logger)
	if c.Dir, err = datadir.Open(m.path, m.id); err != nil {
		return err
	}
	if c.Listener, err = net.Listen("tcp", c.PeerAddress); err == nil {
		m.Cluster, err = Start(ctx, c)
	}
	if err != nil {
		_ = c.Listener.Close() // Start does so too, but not at once
		return errors.Join(err, c.Dir.Close())
	}
	return nil
}

func (m *machine) stop() {
	if m.Cluster != nil {
		m.Resign(context.Background())
		m.Close()
		must(m.tb, m.dir.Close())
		m.Cluster = nil
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func TestTheNextReleaseRollsThroughACluster(t *testing.T) {
	nodes, joining := machines(t, 3)
	var starting errgroup.Group
	for _, m := range nodes {
		starting.Go(func() error { return m.start(thisRelease) })
	}
	must(t, starting.Wait())

	topics := 0
	roll := func(m *machine, release transport.Protocols, want types.Protocol) {
		t.Helper()
		must(t, m.start(release))
		topics++
		testcluster.Eventually(t, fmt.Sprintf("protocol %d after the restart of node %d", want, m.id), func() error {
			_, err := m.CreateTopic(t.Context(), TopicSpec{Name: fmt.Sprint("t", topics), Partitions: 1, ReplicationFactor: 3}, false)
			if err != nil && !errors.Is(err, metadata.ErrTopicExists) {
				return err
			}
			for _, other := range nodes {
				if status := other.Describe(); status.Protocol != want || status.Nodes[m.id-1].Protocol != release.Newest || status.Topics != topics {
					return fmt.Errorf("node %d sees %+v", other.id, status)
				}
			}
			return nil
		})
	}
	roll(nodes[0], nextRelease, thisRelease.Newest)

	// A command with more in it than the controller knows is refused, not committed in part.
	for _, old := range nodes[1:] {
		testcluster.Eventually(t, "the refusal of a newer command", func() error {
			_, err := nodes[0].Call(t.Context(), old.id, methodCommit, []byte(`{"barrier":true,"archive":true}`))
			if err == nil || !strings.Contains(err.Error(), `unknown field "archive"`) {
				return fmt.Errorf("got %w", err)
			}
			return nil
		})
	}

	roll(nodes[0], thisRelease, thisRelease.Newest) // up to the last node, there is a way back
	roll(nodes[0], nextRelease, thisRelease.Newest)
	roll(nodes[1], nextRelease, thisRelease.Newest)
	roll(nodes[2], nextRelease, nextRelease.Newest)

	if err := joining.start(thisRelease); err == nil || !strings.Contains(err.Error(), "the cluster has moved on") {
		t.Errorf("an old node that joins got %v", err)
	}
	if err := nodes[2].start(thisRelease); !errors.Is(err, types.ErrNewerFormat) || strings.Contains(err.Error(), datadir.HowToRebuild) {
		t.Errorf("a node that is rolled back too late got %v", err)
	}
	roll(nodes[2], nextRelease, nextRelease.Newest)
}

// The metadata log is never trimmed. A restart must not depend on its length, as a new node does.
func BenchmarkMetadataLog(b *testing.B) {
	for _, entries := range []int{100, 100_000} {
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			nodes, joining := machines(b, 1)
			m := nodes[0]
			must(b, m.start(thisRelease))
			topic, err := m.CreateTopic(b.Context(), TopicSpec{Name: "t", Partitions: 1, ReplicationFactor: 1}, false)
			must(b, err)
			const writers = 100
			var writing sync.WaitGroup
			for range writers {
				writing.Go(func() {
					for i := range entries / writers {
						alter := &metadata.AlterTopic{ID: topic.ID, Set: map[string]string{"retention.ms": fmt.Sprint(i)}}
						if _, err := m.metadata.commit(b.Context(), metadata.Command{AlterTopic: alter}); err != nil {
							b.Error(err)
						}
					}
				})
			}
			writing.Wait()
			for b.Loop() {
				b.StopTimer()
				m.stop()
				b.StartTimer()
				must(b, m.start(thisRelease))
			}
			began := time.Now()
			must(b, joining.start(thisRelease))
			b.ReportMetric(time.Since(began).Seconds(), "s/join")
		})
	}
}
