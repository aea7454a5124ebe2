package clientcmd

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/notify"
	"highwater/internal/types"
	"highwater/internal/units"
)

const (
	scrubPollInterval     = 200 * time.Millisecond
	scrubProgressInterval = 2 * time.Second
)

func scrubCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "scrub",
		Usage: "Check every replica's checksums, repair damage from a peer, and wait until that is done",
		Description: "Each node reads all its replicas, as fast as its disk allows, and goes on serving meanwhile.\n" +
			"The exit code is 1 if some damage could not be repaired. A node that is down is named and left out.\n\n" +
			examples("highwater cluster scrub", "highwater cluster scrub --topic orders --format json"),
		Flags:  withConnection(&cli.StringFlag{Name: "topic", Usage: "check only the topic `NAME`"}, formatFlag()),
		Action: scrub,
	}}
}

func scrub(c *cli.Context) error {
	_, argumentsErr := arguments(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(argumentsErr, formatErr); err != nil {
		return err
	}
	if c.IsSet("topic") {
		if err := checkName("--topic", c.String("topic")); err != nil {
			return err
		}
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		status, err := followScrub(c, cluster, admin.ScrubArgs{ID: rand.Uint64(), Topic: c.String("topic")})
		if err != nil {
			return err
		}
		for _, n := range status.Nodes {
			if n.State != admin.ScrubDone {
				notifier(c)(fmt.Sprintf("node %d was not checked in full: %s; scrub again when it is back", n.ID, cmp.Or(n.Problem, "it is down")))
			}
		}
		total := sumScrub(status)
		if err := show(c, asJSON, status, renderScrub(status, total)); err != nil {
			return err
		}
		if n := total.outcomes[admin.Unrepaired] + total.outcomes[admin.Repairing]; n > 0 {
			return fmt.Errorf("%s could not be repaired; the nodes keep the files and go on trying, so start any node that holds another copy", units.Count(n, "replica"))
		}
		return nil
	})
}

// followScrub starts a scrub, and asks about it until no node is worth waiting for.
func followScrub(c *cli.Context, cluster *remote.Cluster, args admin.ScrubArgs) (admin.ScrubStatus, error) {
	// A scrub may outlast the nodes in --brokers.
	if err := cluster.Discover(c.Context); err != nil {
		return admin.ScrubStatus{}, err
	}
	tracker := newScrubTracker(cluster.Timeout())
	var lastSaid time.Time
	for {
		answer, err := remote.Call(c.Context, cluster, admin.Scrub, args)
		if err != nil {
			return admin.ScrubStatus{}, err
		}
		status, finished := tracker.update(answer, time.Now())
		if finished {
			return status, nil
		}
		if time.Since(lastSaid) >= scrubProgressInterval {
			lastSaid = time.Now()
			total := sumScrub(status)
			say(c, "Checked %d of %s, %s of %s; %d under repair", total.checked, units.Count(total.replicas, "replica"),
				units.FormatSize(total.checkedBytes), units.FormatSize(max(total.bytes, total.checkedBytes)), total.outcomes[admin.Repairing])
		}
		if !notify.Sleep(c.Context, scrubPollInterval) {
			return admin.ScrubStatus{}, c.Err()
		}
	}
}

// scrubTracker remembers what each node last said, as nodes may come and go during a scrub.
type scrubTracker struct {
	patience time.Duration // with a node that has stopped answering
	nodes    map[types.NodeID]trackedScrub
}

func newScrubTracker(patience time.Duration) *scrubTracker {
	return &scrubTracker{patience: patience, nodes: map[types.NodeID]trackedScrub{}}
}

type trackedScrub struct {
	admin.NodeScrub
	waitUntil time.Time
}

func (t *scrubTracker) update(answer admin.ScrubStatus, now time.Time) (status admin.ScrubStatus, finished bool) {
	for _, n := range answer.Nodes {
		known, seen := t.nodes[n.ID]
		switch {
		case known.State == admin.ScrubDone: // it would start again after a restart
		case n.State == admin.ScrubRunning || n.State == admin.ScrubDone || n.State == admin.ScrubSilent && !seen:
			t.nodes[n.ID] = trackedScrub{n, now.Add(t.patience)}
		case seen:
			known.State, known.Problem = n.State, n.Problem
			t.nodes[n.ID] = known
		default:
			t.nodes[n.ID] = trackedScrub{NodeScrub: n}
		}
	}
	finished = true
	for _, id := range slices.Sorted(maps.Keys(t.nodes)) {
		n := t.nodes[id]
		status.Nodes = append(status.Nodes, n.NodeScrub)
		finished = finished && (n.State == admin.ScrubDone || now.After(n.waitUntil))
	}
	return status, finished
}

type scrubTotal struct {
	nodes, replicas, checked int
	bytes, checkedBytes      int64
	outcomes                 map[admin.Outcome]int
}

func sumScrub(status admin.ScrubStatus) scrubTotal {
	total := scrubTotal{outcomes: map[admin.Outcome]int{}}
	for _, n := range status.Nodes {
		if n.State == admin.ScrubDone || n.Checked > 0 {
			total.nodes++
		}
		total.replicas += n.Replicas
		total.checked += n.Checked
		total.bytes += n.Bytes
		total.checkedBytes += n.CheckedBytes
		for _, f := range n.Findings {
			total.outcomes[f.Outcome]++
		}
	}
	return total
}

func renderScrub(status admin.ScrubStatus, total scrubTotal) string {
	headline := fmt.Sprintf("Checked %s on %s, %s", units.Count(total.checked, "replica"), units.Count(total.nodes, "node"), units.FormatSize(total.checkedBytes))
	if len(total.outcomes) == 0 {
		return headline + ": no damage\n"
	}
	t, damaged := newTable("NODE", "TOPIC", "PARTITION", "OUTCOME", "DAMAGE"), 0
	for _, n := range status.Nodes {
		for _, f := range n.Findings {
			t.add(n.ID, f.Topic, f.Partition, f.Outcome, f.Damage)
			damaged++
		}
	}
	return fmt.Sprintf("%s: %d damaged, %d repaired\n\n%s", headline, damaged, total.outcomes[admin.Repaired]+total.outcomes[admin.Rebuilt], t)
}
