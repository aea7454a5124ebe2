package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/notify"
	"highwater/internal/units"
)

const (
	movePollInterval = 200 * time.Millisecond
	// reportInterval is the least time between two lines of progress.
	reportInterval = 2 * time.Second
	// blockedPatience is how long a move may be blocked unannounced. An election blocks it briefly.
	blockedPatience = time.Second
	movesGoOn       = "the moves go on; run the command again to wait for them, or see `highwater cluster moves`"
)

func movesCommand() *cli.Command {
	return &cli.Command{
		Name:        "moves",
		Usage:       "Show the partitions that are moving between nodes, and how far they have come",
		Description: examples("highwater cluster moves --watch"),
		Flags:       withConnection(append(watchFlags(), formatFlag())...),
		Action: func(c *cli.Context) error {
			if _, err := arguments(c); err != nil {
				return err
			}
			return showOrWatch(c, func(cluster *remote.Cluster) (any, string, error) {
				moves, err := listMoves(c.Context, cluster)
				if len(moves) == 0 {
					return moves, "No partition is moving.\n", err
				}
				return moves, renderMoves(moves), err
			})
		},
	}
}

// listMoves never returns nil, which would print as null.
func listMoves(ctx context.Context, cluster *remote.Cluster) ([]admin.Move, error) {
	moves, err := remote.Call(ctx, cluster, admin.ListMoves, struct{}{})
	return append([]admin.Move{}, moves...), err
}

func renderMoves(moves []admin.Move) string {
	t := newTable("TOPIC", "PARTITION", "FROM", "TO", "PHASE", "COPIED", "REASON")
	for _, m := range moves {
		copied := none
		if m.TotalBytes > 0 {
			copied = bytesOf(m.CopiedBytes, m.TotalBytes)
		}
		t.add(m.Topic, m.Partition, joined(m.From), joined(m.To), m.Phase, copied, orNone(m.Reason))
	}
	return t.String()
}

func bytesOf(copied, total int64) string {
	return units.FormatSize(copied) + " of " + units.FormatSize(total)
}

func noWaitFlag() cli.Flag {
	return switchFlag("no-wait", "return once the moves have started")
}

// moving is the part of a command's JSON that tells of its moves.
type moving struct {
	// Moves are those that were under way when the change had been made.
	Moves []admin.Move `json:"moves"`
	// Done is false if the command did not wait for them.
	Done bool `json:"done"`
}

// withMovingCluster is withCluster for a command that must outlast the nodes in --brokers.
func withMovingCluster(c *cli.Context, use func(*remote.Cluster) error) error {
	return withCluster(c, func(cluster *remote.Cluster) error {
		if err := cluster.Discover(c.Context); err != nil {
			return err
		}
		return use(cluster)
	})
}

// followMoves waits, unless --no-wait is given, until no move that it covers is left.
func followMoves(c *cli.Context, cluster *remote.Cluster, covers func(admin.Move) bool) (moving, error) {
	w := moveWatcher{c: c, cluster: cluster, covers: covers, advanced: time.Now(), blocked: map[string]time.Time{}}
	started, err := w.look()
	if err == nil && len(started) > 0 && c.Bool("no-wait") {
		say(c, "Started: %s. Follow them with `highwater cluster moves --watch`.", progress(started))
		return moving{Moves: started}, nil
	}
	for left := started; err == nil && len(left) > 0; {
		w.report(left)
		switch {
		case time.Since(w.advanced) >= cluster.Timeout():
			err = stalled(left, cluster.Timeout())
		case !notify.Sleep(c.Context, movePollInterval):
			err = c.Err()
		default:
			left, err = w.look()
		}
	}
	if c.Err() != nil && err != nil {
		err = errors.New("interrupted")
	}
	if err != nil {
		return moving{}, fmt.Errorf("%w\n%s", err, movesGoOn)
	}
	return moving{Moves: started, Done: true}, nil
}

// moveWatcher tells the user how some moves are getting on.
type moveWatcher struct {
	c       *cli.Context
	cluster *remote.Cluster
	covers  func(admin.Move) bool

	count    int       // of all moves, at the last look
	advanced time.Time // when one was last seen to advance
	line     string    // the last report
	reported time.Time
	blocked  map[string]time.Time // since when each reason has held; zero once the user knows
}

// look returns the moves that are covered. Progress counts in any move, as these may queue behind it.
func (w *moveWatcher) look() ([]admin.Move, error) {
	all, err := listMoves(w.c.Context, w.cluster)
	if len(all) != w.count || slices.ContainsFunc(all, func(m admin.Move) bool { return m.Phase == admin.MoveCopying }) {
		w.count, w.advanced = len(all), time.Now()
	}
	return slices.DeleteFunc(all, func(m admin.Move) bool { return !w.covers(m) }), err
}

func (w *moveWatcher) report(left []admin.Move) {
	if line := progress(left); line != w.line && time.Since(w.reported) >= reportInterval {
		say(w.c, "Waiting: %s.", line)
		w.line, w.reported = line, time.Now()
	}
	blocked := map[string]time.Time{}
	for _, moves := range byReason(left) {
		reason := moves[0].Reason
		since, known := w.blocked[reason]
		switch {
		case !known:
			since = time.Now()
		case !since.IsZero() && time.Since(since) >= blockedPatience:
			say(w.c, "Blocked: %s.", blockage(moves))
			since = time.Time{}
		}
		blocked[reason] = since
	}
	w.blocked = blocked
}

func progress(moves []admin.Move) string {
	var copied, total int64
	for _, m := range moves {
		copied, total = copied+m.CopiedBytes, total+m.TotalBytes
	}
	line := units.Count(len(moves), "partition") + " to move"
	if total > 0 {
		line += ", " + bytesOf(copied, total) + " copied"
	}
	return line
}

// byReason groups the moves that are blocked.
func byReason(moves []admin.Move) (groups [][]admin.Move) {
	place := map[string]int{}
	for _, m := range moves {
		if m.Phase != admin.MoveBlocked {
			continue
		}
		if i, ok := place[m.Reason]; ok {
			groups[i] = append(groups[i], m)
		} else {
			place[m.Reason], groups = len(groups), append(groups, []admin.Move{m})
		}
	}
	return groups
}

// blockage words moves that are blocked for one reason.
func blockage(moves []admin.Move) string {
	which := fmt.Sprintf("%s-%d", moves[0].Topic, moves[0].Partition)
	if len(moves) > 1 {
		which += fmt.Sprintf(" and %d more", len(moves)-1)
	}
	return which + ": " + moves[0].Reason
}

func stalled(left []admin.Move, waited time.Duration) error {
	lines := []string{fmt.Sprintf("no move has advanced for %s, with %s", units.FormatDuration(waited), progress(left))}
	for _, moves := range byReason(left) {
		lines = append(lines, blockage(moves))
	}
	return errors.New(strings.Join(lines, "\n"))
}
