package testcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
)

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// MustRun is Run for a command that has to succeed, and returns its output. It takes the test to
// fail, since subtests share a cluster.
func (c *Cluster) MustRun(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	result := c.Run(stdin, args...)
	if result.ExitCode != 0 {
		t.Fatalf("highwater %q: %v", args, result)
	}
	return result.Stdout
}

// Ask sends a request to one node, once, and returns the response as its own type.
func Ask[Response kmsg.Response](n *Node, request kmsg.Request) (Response, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	response, err := n.Request(ctx, request)
	typed, _ := response.(Response)
	return typed, err
}

// Sees returns the node's view of the cluster, and an error for Eventually unless that passes a check.
func (n *Node) Sees(holds func(*admin.ClusterStatus) bool) (*admin.ClusterStatus, error) {
	response, err := Ask[*admin.Response](n, &admin.Request{Method: admin.DescribeCluster})
	if err != nil {
		return nil, err
	}
	if !holds(response.Cluster) {
		return nil, fmt.Errorf("node %d sees %+v", n.ID, *response.Cluster)
	}
	return response.Cluster, nil
}

// WaitRebuilt waits until all nodes agree that every replica is in sync, and all vote in the metadata group.
// Only then may another node be wiped: the coordinators' shards need their majorities too.
func (c *Cluster) WaitRebuilt() {
	c.t.Helper()
	rebuilt := func(s *admin.ClusterStatus) bool {
		return s.UnderReplicated == 0 && !slices.ContainsFunc(s.Nodes, func(n admin.NodeStatus) bool { return !n.Voter })
	}
	Eventually(c.t, "every replica to be rebuilt", func() error {
		for _, n := range c.Nodes() {
			if _, err := n.Sees(rebuilt); err != nil {
				return err
			}
		}
		return nil
	})
}

// WaitLogged waits until the node's log holds a text.
func (n *Node) WaitLogged(t testing.TB, text string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("node %d to log %q", n.ID, text), func() error {
		if !strings.Contains(n.Log(), text) {
			return errors.New("it has not")
		}
		return nil
	})
}
