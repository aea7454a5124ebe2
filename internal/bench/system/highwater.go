package system

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"highwater/internal/clientcmd/bench"
	"highwater/internal/notify"
	"highwater/internal/pki"
	"highwater/internal/types"
)

const (
	clientID       = "bench"
	highwaterTopic = "bench"
)

// Highwater is a cluster of three nodes.
type Highwater struct {
	processes
	kafka bench.Kafka
	sites []string // the URLs of the nodes' HTTP ports
}

// StartHighwater runs the node program with its data in dir, and with settings as KEY=VALUE.
// With TLS, it is on all ports.
func StartHighwater(ctx context.Context, program, dir string, settings []string, withTLS bool) (*Highwater, error) {
	nodes, err := freeAddresses()
	if err != nil {
		return nil, err
	}
	h := &Highwater{kafka: bench.Kafka{ClientID: clientID, Timeout: Patience}}
	scheme, certs := "http://", pki.Directory(filepath.Join(dir, "certs"))
	if withTLS {
		for i := range nodes {
			if err := certs.ProvideNode(types.NodeID(i + 1)); err != nil {
				return nil, err
			}
		}
		if h.kafka.Security.TLS, err = certs.Trust(); err != nil {
			return nil, err
		}
		scheme = "https://"
	}
	var peers []string
	for i, node := range nodes {
		peers = append(peers, fmt.Sprintf("%d=%s", i+1, node.peer))
		h.kafka.Brokers = append(h.kafka.Brokers, node.client)
		h.sites = append(h.sites, scheme+node.http)
	}
	for i, node := range nodes {
		data := filepath.Join(dir, fmt.Sprint("node-", i+1))
		args := []string{
			program, "run", "--id", fmt.Sprint(i + 1), "--data-dir", data, "--peers", strings.Join(peers, ","),
			"--listen", node.client, "--peer-listen", node.peer, "--http-listen", node.http,
		}
		if withTLS {
			args = append(args, "--tls-dir", string(certs))
		}
		for _, setting := range settings {
			args = append(args, "--set", setting)
		}
		h.processes = append(h.processes, &process{args: args, log: data + ".log", readyURL: h.sites[i] + "/readyz", tls: h.kafka.Security.TLS})
	}
	return h, h.start(ctx)
}

// Create implements Cluster.
func (h *Highwater) Create(ctx context.Context, partitions int) (bench.Topic, error) {
	return h.kafka.Create(ctx, highwaterTopic, bench.Layout{Partitions: partitions, Replicas: Replicas})
}

// First returns the topic that Create made, as if it had only its first partitions.
func (h *Highwater) First(partitions int) bench.Topic {
	return h.kafka.Topic(highwaterTopic, partitions)
}

// Signal sends a node, counted from 0, a signal that ends it, and waits until it is gone.
func (h *Highwater) Signal(node int, signal syscall.Signal) error {
	return h.processes[node].end(signal)
}

// Restart starts a node that was ended, and waits until it is ready.
func (h *Highwater) Restart(ctx context.Context, node int) error {
	return h.processes[node : node+1].start(ctx)
}

// Commit gives a group an offset at the start of each partition.
func (h *Highwater) Commit(ctx context.Context, partitions int) error {
	var offsets kadm.Offsets
	for p := range partitions {
		offsets.AddOffset(highwaterTopic, int32(p), 0, -1)
	}
	return h.kafka.Admin(ctx, func(ctx context.Context, admin *kadm.Client) error {
		return admin.CommitAllOffsets(ctx, clientID, offsets)
	})
}

// Scrape reads a node's metrics, until they tell of the topic's partitions.
func (h *Highwater) Scrape(ctx context.Context, node int) error {
	return getWhole(ctx, h.sites[node]+"/metrics", `highwater_partition_high_watermark{partition="0",topic="`+highwaterTopic+`"}`)
}

// TopicPage makes the request that the console's page of the topic repeats, until every node has its part in the answer.
func (h *Highwater) TopicPage(ctx context.Context, node int) error {
	return getWhole(ctx, h.sites[node]+"/api/v1/topics/"+highwaterTopic, `"silent_nodes":[]`)
}

// getWhole asks again while the answer lacks a text, so that a partial one does not pass for a quick one.
func getWhole(ctx context.Context, url, text string) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		body, err := get(ctx, url)
		if err != nil || bytes.Contains(body, []byte(text)) {
			return err
		}
		if !notify.Sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("%s gives no %s: %.200q", url, text, body)
		}
	}
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true // no connection outlasts the run
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s gives %s: %.200q", url, response.Status, body)
	}
	return body, err
}
