package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"highwater/internal/clientcmd/bench"
	"highwater/internal/notify"
	"highwater/internal/types"
)

const jetStreamConfig = `server_name: %q
listen: %q
http: %q
jetstream {
  store_dir: %q
  %s
}
cluster {
  name: bench
  listen: %q
  routes: [%s]
}
`

// JetStream is a cluster of three NATS servers. Its topic is a stream for each partition.
type JetStream struct {
	processes
	servers []string // each one's client address, which is also its name
}

// StartJetStream runs the nats-server program with its data in dir. With fsync it has sync_interval: always.
func StartJetStream(ctx context.Context, program, dir string, fsync bool) (*JetStream, error) {
	nodes, err := freeAddresses()
	if err != nil {
		return nil, err
	}
	var routes []string
	for _, node := range nodes {
		routes = append(routes, fmt.Sprintf("%q", "nats-route://"+node.peer))
	}
	sync := ""
	if fsync {
		sync = "sync_interval: always"
	}
	j := new(JetStream)
	for i, node := range nodes {
		data := filepath.Join(dir, fmt.Sprint("server-", i+1))
		config := fmt.Appendf(nil, jetStreamConfig, node.client, node.client, node.http, data, sync, node.peer, strings.Join(routes, ", "))
		if err := os.WriteFile(data+".conf", config, 0o600); err != nil {
			return nil, err
		}
		j.servers = append(j.servers, node.client)
		j.processes = append(j.processes, &process{
			args: []string{program, "--config", data + ".conf"}, log: data + ".log", readyURL: "http://" + node.http + "/healthz",
		})
	}
	return j, j.start(ctx)
}

// streamName is also the stream's subject.
func streamName(partition int) string { return fmt.Sprint("p", partition) }

// manage calls do for every partition, several at a time, and again while it fails.
func manage(ctx context.Context, server string, partitions int, do func(context.Context, jetstream.JetStream, int) error) error {
	conn, err := nats.Connect(server)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for p := range partitions {
		group.Go(func() error {
			for start := time.Now(); ; {
				err := do(ctx, js, p) // the library gives each request a few seconds
				if err == nil {
					return nil
				}
				if time.Since(start) > Patience || !notify.Sleep(ctx, 50*time.Millisecond) {
					return fmt.Errorf("stream %s: %w", streamName(p), err)
				}
			}
		})
	}
	return group.Wait()
}

// Create implements Cluster.
func (j *JetStream) Create(ctx context.Context, partitions int) (bench.Topic, error) {
	s := streams{servers: j.servers, leaders: make([]int, partitions)}
	return s, manage(ctx, j.servers[0], partitions, func(ctx context.Context, js jetstream.JetStream, p int) error {
		if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: streamName(p), Storage: jetstream.FileStorage, Replicas: Replicas}); err != nil {
			return err
		}
		stream, err := js.Stream(ctx, streamName(p))
		if err != nil {
			return err
		}
		group := stream.CachedInfo().Cluster
		behind := func(peer *jetstream.PeerInfo) bool { return !peer.Current }
		if group == nil || len(group.Replicas) != Replicas-1 || slices.ContainsFunc(group.Replicas, behind) {
			return errors.New("its replicas are not in sync")
		}
		if s.leaders[p] = slices.Index(j.servers, group.Leader); s.leaders[p] < 0 {
			return errors.New("it has no leader")
		}
		return nil
	})
}

// streams is a bench.Topic. An offset is a stream's sequence number less one.
type streams struct {
	servers []string
	leaders []int // of each stream when it was made, as a place in servers
}

func (s streams) Partitions() int { return len(s.leaders) }

func (s streams) Spans(ctx context.Context) ([]bench.Span, error) {
	spans := make([]bench.Span, len(s.leaders))
	return spans, manage(ctx, s.servers[0], len(spans), func(ctx context.Context, js jetstream.JetStream, p int) error {
		stream, err := js.Stream(ctx, streamName(p))
		if err != nil {
			return err
		}
		state := stream.CachedInfo().State
		spans[p] = bench.Span{Start: types.Offset(max(state.FirstSeq, 1) - 1), End: types.Offset(state.LastSeq)}
		return nil
	})
}
