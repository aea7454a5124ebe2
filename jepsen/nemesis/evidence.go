package nemesis

import (
	"bytes"
	"context"
	"regexp"
	"slices"

	"highwater/jepsen/history"
)

// logLines holds what a node logs for each mechanism that no client can see.
var logLines = map[history.Mechanism]*regexp.Regexp{
	history.CatchUp: regexp.MustCompile("installed the leader's checkpoint"),
	history.Repair:  regexp.MustCompile("mended the log.* entries_from_peers=[1-9]"),
}

// Provoked returns the mechanisms that some of the faults are sure to set off. A replica catches
// up from a checkpoint only if something has been removed from the log.
func Provoked(faults []*Fault, cleanup bool) []history.Mechanism {
	return slices.DeleteFunc(slices.Clone(history.Mechanisms), func(m history.Mechanism) bool {
		return m == history.CatchUp && !cleanup || !slices.ContainsFunc(faults, func(f *Fault) bool { return provokers[f.Name] == m })
	})
}

// provokers is by fault.
var provokers = map[string]history.Mechanism{
	"wipe": history.CatchUp, "flipped-twice": history.Repair, "flipped-live": history.Repair,
	"reassign": history.Move, "drain": history.Move, "remove-dead": history.Move,
}

// countLines returns how often the nodes have logged a line.
func (n *Nemesis) countLines(ctx context.Context, line *regexp.Regexp) (int, error) {
	var logs bytes.Buffer
	for _, id := range n.Hosts.Info().IDs() {
		if err := n.Hosts.CopyLog(ctx, id, &logs); err != nil {
			return 0, err
		}
	}
	return len(line.FindAllIndex(logs.Bytes(), -1)), nil
}

// readLogs notes the uses of the mechanisms that only the nodes' logs show.
func (n *Nemesis) readLogs(ctx context.Context) error {
	for m, line := range logLines {
		count, err := n.countLines(ctx, line)
		if err != nil {
			return err
		}
		n.Recorder.Update(func(h *history.History) { h.Seen[m] = count })
	}
	return nil
}

// owed returns a fault for each required mechanism that has not been seen so far.
func (n *Nemesis) owed(ctx context.Context) (faults []*Fault, err error) {
	if err := n.readLogs(ctx); err != nil {
		return nil, err
	}
	n.Recorder.Update(func(h *history.History) {
		for _, m := range n.Setup.Required {
			if i := slices.IndexFunc(n.Faults, func(f *Fault) bool { return provokers[f.Name] == m }); i >= 0 && h.Seen[m] == 0 {
				faults = append(faults, n.Faults[i])
			}
		}
	})
	return faults, nil
}
