package system

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"

	"highwater/internal/clientcmd/bench"
)

const clientID = "bench"

// Highwater is a cluster of three nodes.
type Highwater struct {
	processes
	kafka bench.Kafka
}

// StartHighwater runs the node program with its data in dir, and with settings as KEY=VALUE.
func StartHighwater(ctx context.Context, program, dir string, settings []string) (*Highwater, error) {
	nodes, err := freeAddresses()
	if err != nil {
		return nil, err
	}
	h := &Highwater{kafka: bench.Kafka{ClientID: clientID, Timeout: Patience}}
	var peers []string
	for i, node := range nodes {
		peers = append(peers, fmt.Sprintf("%d=%s", i+1, node.peer))
		h.kafka.Brokers = append(h.kafka.Brokers, node.client)
	}
	for i, node := range nodes {
		data := filepath.Join(dir, fmt.Sprint("node-", i+1))
		args := []string{
			program, "run", "--id", fmt.Sprint(i + 1), "--data-dir", data, "--peers", strings.Join(peers, ","),
			"--listen", node.client, "--peer-listen", node.peer, "--http-listen", node.http,
		}
		for _, setting := range settings {
			args = append(args, "--set", setting)
		}
		h.processes = append(h.processes, &process{args: args, log: data + ".log", readyURL: "http://" + node.http + "/readyz"})
	}
	return h, h.start(ctx)
}

// Create implements Cluster.
func (h *Highwater) Create(ctx context.Context, partitions int) (bench.Topic, error) {
	return h.kafka.Create(ctx, "bench", bench.Layout{Partitions: partitions, Replicas: Replicas})
}

// Signal sends a node, counted from 0, a signal that ends it, and waits until it is gone.
func (h *Highwater) Signal(node int, signal syscall.Signal) error {
	return h.processes[node].end(signal)
}

// Restart starts a node that was ended, and waits until it is ready.
func (h *Highwater) Restart(ctx context.Context, node int) error {
	return h.processes[node : node+1].start(ctx)
}
