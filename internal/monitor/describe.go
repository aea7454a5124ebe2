package monitor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/fsm/metadata"
	"highwater/internal/admin"
	"highwater/internal/shell"
	"highwater/internal/types"
	"highwater/internal/units"
)

// describe puts a finding into words. The places that hold an alert open come first, so that none of
// them is forgotten before it is well.
func describe(f finding, held []admin.Place) admin.Alert {
	places := slices.Clone(held)
	for _, p := range f.Places {
		if len(places) < maxPlaces && !slices.Contains(places, p) {
			places = append(places, p)
		}
	}
	slices.SortFunc(places, comparePlaces)
	f.Count = max(f.Count, len(places))
	a := admin.Alert{Kind: f.Key.Kind, Severity: admin.Warning, Subject: f.Key.Subject, Count: f.Count, Places: places, Worst: f.WorstAt}
	a.Runbook = "docs/alerts.md#" + string(a.Kind)
	a.Command = "highwater cluster status"
	switch a.Kind {
	case admin.AlertNodeDown, admin.AlertDiskLow, admin.AlertDamage, admin.AlertUnderReplicated:
		describeNode(&a, f)
	case admin.AlertConsumerStalled, admin.AlertConsumerBehind, admin.AlertUnreadExpiring:
		describeGroup(&a, f)
	default:
		describeTopic(&a, f)
	}
	return a
}

func describeNode(a *admin.Alert, f finding) {
	v, node := f.Worst, fmt.Sprintf("Node %d", f.WorstAt.Node)
	if f.Key == overflow(a.Kind) {
		node += ", one of many,"
	}
	switch a.Kind {
	case admin.AlertNodeDown:
		a.Severity = admin.Critical
		a.Summary = fmt.Sprintf("%s does not answer at %s", node, v.Note)
		a.Cause = "Its process has ended, its machine is down or hung, or the network to it is cut."
		a.Next = "Start it again, or replace it if it is gone for good."
		a.Runbook = "docs/runbooks/replace-node.md"
	case admin.AlertDiskLow:
		a.Summary = fmt.Sprintf("%s has %s of %s free on its disk", node, units.FormatSize(-v.Amount), units.FormatSize(v.Limit))
		a.Cause = "Its topics keep more than the disk can hold, or another program is filling it."
		a.Next = "Trim topics, lower their retention or add space, before the node refuses records."
		a.Command, a.Runbook = "highwater topic list", "docs/runbooks/full-disk.md"
	case admin.AlertDamage:
		a.Summary = fmt.Sprintf("%s found damage in %s", node, where(f))
		a.Cause = "The disk gave back other bytes than were written, or lost a file: " + v.Note
		a.Next = "It is repaired. Check the other replicas, and replace a disk that keeps doing this."
		switch v.Amount {
		case damageLasting:
			a.Next = "It is not repaired yet. See that the nodes with the other copies are up."
		case damageUnreadable:
			a.Severity, a.Next = admin.Critical, "No good copy of some records was found. Start any node that holds one, or restore a backup."
		}
		a.Command, a.Runbook = "highwater cluster scrub", "docs/runbooks/repair.md"
	default:
		a.Summary = fmt.Sprintf("%s is out of sync in %s", node, where(f))
		a.Cause = "It is catching up, its disk or network is too slow, or the replica has failed."
		a.Next = "See whether its log end is moving, and read its log if not."
		if v.Amount > 0 {
			a.Cause, a.Next = "The node is down.", "Start it again. It catches up by itself."
		}
		a.Command = topicCommand(f.WorstAt.Topic)
	}
}

func describeTopic(a *admin.Alert, f finding) {
	v := f.Worst
	a.Command = topicCommand(f.WorstAt.Topic)
	switch a.Kind {
	case admin.AlertNoLeader:
		a.Severity = admin.Critical
		a.Summary = "No leader for " + where(f)
		a.Cause = "The replicas cannot reach each other, have failed, or have no room or time to hold an election."
		a.Next = "See what each replica says of itself."
		if 2*v.Amount >= v.Limit {
			a.Cause = fmt.Sprintf("No majority: the nodes of %d of %s are down.", v.Amount, units.Count(v.Limit, "replica"))
			a.Next = "Start those nodes. Only if they are lost for good, recover from the copies that are left."
			a.Runbook = "docs/runbooks/lost-majority.md"
		}
	case admin.AlertBelowMinInSync:
		a.Severity = admin.Critical
		a.Summary = fmt.Sprintf("Writes with acks=all are refused in %s: %d in sync, and min.insync.replicas is %d", where(f), -v.Amount, v.Limit)
		a.Cause = "Replicas are down or behind, or the topic has fewer than min.insync.replicas asks for."
		a.Next = "Bring the replicas back, or lower min.insync.replicas."
	case admin.AlertHWStalled:
		a.Severity = admin.Critical
		a.Summary = fmt.Sprintf("Nothing commits in %s: the high watermark stands at %d with %s above it", where(f), v.Limit, units.Count(v.Amount, "record"))
		a.Cause = "No majority stores the records: followers are down, or their disks are full or hung."
		a.Next = "Find the replicas whose log end is behind, and mend their nodes."
	case admin.AlertHWGap:
		a.Summary = fmt.Sprintf("The log end is far ahead of the high watermark in %s: by %s, where %d are allowed", where(f), units.Count(v.Amount, "record"), v.Limit)
		a.Cause = "Followers store records more slowly than the leader takes them, mostly from producers that do not wait for acks=all."
		a.Next = "Find the slow followers. A change of leader may lose the records in the gap."
	default:
		a.Summary = fmt.Sprintf("A transaction of producer %s has been open for %s in %s", v.Note, roughly(v.Amount), where(f))
		a.Cause = fmt.Sprintf("Its producer hangs or has died, and has a long transaction.timeout.ms. It holds %s back from read_committed consumers.", units.Count(v.Limit, "offset"))
		a.Next = "Find the producer's transactional id. Restart the producer, or end it with `highwater transaction abort`."
		a.Command = "highwater transaction list"
	}
}

func describeGroup(a *admin.Alert, f finding) {
	group := fmt.Sprintf("Group %.100q", f.WorstAt.Group)
	if f.Key == overflow(a.Kind) {
		group += ", one of many,"
	}
	lag := fmt.Sprintf("%s and %s behind", units.Count(f.Worst.Amount, "record"), roughly(f.Worst.Limit))
	a.Command = command("group", "describe", f.WorstAt.Group)
	switch a.Kind {
	case admin.AlertConsumerStalled:
		a.Summary = fmt.Sprintf("%s has stopped in %s, %s", group, where(f), lag)
		a.Cause = "Its consumers are not running, are stuck on a record, or do not commit."
		a.Next = "See whether it has members, and restart them. Delete the group if it is no longer used."
	case admin.AlertConsumerBehind:
		a.Summary = fmt.Sprintf("%s is falling behind in %s, now %s", group, where(f), lag)
		a.Cause = "It reads more slowly than producers write."
		a.Next = "Add members, up to one for each partition, or make them faster."
	default:
		a.Summary = fmt.Sprintf("%s is about to lose unread records to retention in %s, %s", group, where(f), lag)
		a.Cause = "It is behind by nearly all that retention.ms or retention.bytes keeps."
		a.Next = "Raise the topic's retention, or name the group in its retention.groups, until the group has caught up."
		a.Runbook = "docs/runbooks/retention.md"
	}
}

// where names the worst partition of a finding, and counts the others.
func where(f finding) string {
	name := fmt.Sprintf("%s-%d", f.WorstAt.Topic, f.WorstAt.Partition)
	switch {
	case f.Count == 1:
		return name
	case f.Key == overflow(f.Key.Kind) && f.WorstAt.Node == types.NoNode && f.WorstAt.Group == "":
		return fmt.Sprintf("%s and %s of many topics", name, units.Count(int64(f.Count-1), "more partition"))
	}
	return fmt.Sprintf("%s and %s", name, units.Count(int64(f.Count-1), "more partition"))
}

func topicCommand(topic string) string {
	if topic == metadata.CoordinatorTopic {
		return "highwater cluster status"
	}
	return command("topic", "describe", topic)
}

func command(noun, verb, name string) string {
	if strings.HasPrefix(name, "-") {
		return shell.Line("highwater", noun, verb, "--", name)
	}
	return shell.Line("highwater", noun, verb, name)
}

// roughly writes a duration with a precision that suits its length.
func roughly(nanoseconds int64) string {
	d, unit := time.Duration(nanoseconds), time.Second
	if d >= 10*time.Minute {
		unit = time.Minute
	}
	return units.FormatDuration(max(d.Round(unit), time.Second))
}
