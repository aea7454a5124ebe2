package repair

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
)

// injury is one way to damage a replica. Each gets a topic of its name.
type injury struct {
	name string
	do   func(disk)
	// lost says that a replica which starts with it cannot be its old self.
	lost bool
}

func last(paths []string) string { return paths[len(paths)-1] }

var injuries = []injury{
	{name: "record", do: func(d disk) { d.flipRecord(30) }},
	{name: "last-record", do: func(d disk) { d.flipRecord(records - 1) }},
	{name: "frame-header", do: func(d disk) { d.flipFrame(30) }},
	{name: "late-frame-header", do: func(d disk) { d.flipFrame(records - 2) }},
	{name: "segment-header", do: func(d disk) { d.flip(d.segments()[2], 66) }},
	{name: "last-segment-header", do: func(d disk) { d.flip(last(d.segments()), 66) }},
	{name: "index", do: func(d disk) { d.flip(d.await("*.index")[1], 20) }},
	{name: "base-checkpoint", do: func(d disk) { d.flip(d.await("0*.checkpoint")[1], 30) }},
	{name: "recovery-checkpoint", do: func(d disk) { d.flip(d.file("recovery.checkpoint"), 30) }},
	{name: "synced", do: func(d disk) { d.flip(d.file("synced"), 14) }},
	{name: "manifest", do: func(d disk) { d.flip(d.await("manifest")[0], 14) }},
	{name: "label", do: func(d disk) { d.flip(d.file("replica.json"), 30) }},
	{name: "empty-label", do: func(d disk) { testcluster.Must(d.t, os.Truncate(d.file("replica.json"), 0)) }, lost: true},
	{name: "short-segment", do: func(d disk) { testcluster.Must(d.t, os.Truncate(d.segments()[2], 1000)) }},
	{name: "short-last-segment", do: func(d disk) { testcluster.Must(d.t, os.Truncate(last(d.segments()), 100)) }, lost: true},
	{name: "no-first-segment", do: func(d disk) { d.remove(d.segments()[0]) }},
	{name: "no-middle-segment", do: func(d disk) { d.remove(d.segments()[2]) }},
	{name: "no-last-segment", do: func(d disk) { d.remove(last(d.segments())) }, lost: true},
	{name: "no-index", do: func(d disk) { d.remove(d.await("*.index")[1]) }},
	{name: "no-synced", do: func(d disk) { d.remove(d.file("synced")) }},
	{name: "no-manifest", do: func(d disk) { d.remove(d.await("manifest")[0]) }},
	{name: "no-label", do: func(d disk) { d.remove(d.file("replica.json")) }, lost: true},
	{name: "no-checkpoints", lost: true, do: func(d disk) {
		for _, path := range d.await("*.checkpoint") {
			d.remove(path)
		}
	}},
	{name: "no-directory", do: func(d disk) { d.remove(d.path) }, lost: true},
}

// trimmed is the log start of the injuries' topics. It is in their second segment, so that they have a manifest.
const trimmed = 12

// prepare returns a stopped cluster with a topic for each injury.
func prepare(t *testing.T) lab {
	l := start(t, testcluster.Set("log.retention.check.interval.ms", "50"))
	var topics []string
	for _, i := range injuries {
		l.CreateTopic(i.name, 1, 3, smallSegments)
		topics = append(topics, i.name)
	}
	l.produce(0, records, marker, topics...)
	for _, topic := range topics {
		l.MustRun(l.t, "", "topic", "trim", topic, "--partition", "0", "--before", fmt.Sprint(trimmed))
	}
	for _, i := range injuries {
		l.disk(l.Node(1), i.name).await("manifest")
	}
	l.StopAll()
	return l
}

// expectIntact checks that node 1 has every record, by what its files hold.
func (l lab) expectIntact(topic string) {
	l.t.Helper()
	l.awaitWhole(topic)
	for offset := trimmed; offset < records; offset++ {
		if path, _ := l.disk(l.Node(1), topic).find(offset); path == "" {
			l.t.Fatalf("%s lacks offset %d", topic, offset)
		}
	}
	l.expectRecords(topic, lines(trimmed, records))
}

func TestEveryKindOfDamageToARunningNode(t *testing.T) {
	l := prepare(t)
	l.StartAll()
	for _, i := range injuries {
		l.awaitWhole(i.name) // An election would write synced anew.
	}
	for _, i := range injuries {
		i.do(l.disk(l.Node(1), i.name))
	}

	found := l.scrub(0)
	for _, i := range injuries {
		// A replica that is running knows where its log ends, and whose it is.
		want, message := admin.Repaired, "rebuilt a damaged file"
		if i.name == "no-directory" {
			want = admin.Rebuilt
		} else {
			l.expectNoRebuild(i.name)
		}
		at := slices.IndexFunc(found, func(f finding) bool { return f.Topic == i.name })
		switch {
		case at >= 0 && (found[at].node != 1 || found[at].Outcome != want):
			t.Errorf("%s: the scrub found %+v", i.name, found[at])
		case at < 0 && !logged(l.Node(1), i.name, mended) && !logged(l.Node(1), i.name, message) && i.name != "synced":
			t.Errorf("%s: the damage was not found", i.name)
		}
		l.expectIntact(i.name)
	}
	l.expectClean()
}

func TestEveryKindOfDamageToAStoppedNode(t *testing.T) {
	l := prepare(t)
	for _, i := range injuries {
		i.do(l.disk(l.Node(1), i.name))
	}
	l.StartAll()

	l.scrub(0)
	for _, i := range injuries {
		if l.expectIntact(i.name); logged(l.Node(1), i.name, rebuilt) != i.lost {
			t.Errorf("%s: it should be %t that the replica was rebuilt as a new member", i.name, i.lost)
		}
	}
	l.expectClean()
}

func TestDamageToACompactedLog(t *testing.T) {
	l := start(t, testcluster.Set("log.cleaner.backoff.ms", "20"))
	// Of the first records only every tenth stays. The last ones fill the segments that are not compacted.
	key := func(offset int) string {
		if offset%10 == 0 || offset >= records {
			return marker(offset)
		}
		return "overwritten"
	}
	harm := map[string]func(disk){
		"record":       func(d disk) { d.flipRecord(20) },
		"frame-header": func(d disk) { d.flipFrame(20) },
		"no-segment":   func(d disk) { path, _ := d.find(20); d.remove(path) },
	}
	var want string
	for offset := range records + 20 {
		if key(offset) != "overwritten" || offset == records-1 {
			want += value(offset) + "\n"
		}
	}
	awaitCompacted := func(topic string) {
		for _, n := range l.Nodes() {
			testcluster.Eventually(t, topic+" to be compacted", func() error {
				for offset := range records - 1 {
					if path, _ := l.disk(n, topic).find(offset); path != "" && key(offset) == "overwritten" {
						return errors.New(path)
					}
				}
				return nil
			})
		}
	}
	for topic := range harm {
		l.CreateTopic(topic, 1, 3, smallSegments, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0")
		l.produce(0, records+20, key, topic)
		awaitCompacted(topic)
	}

	for _, n := range l.Nodes()[:2] {
		n.Stop()
		for topic, do := range harm {
			do(l.disk(n, topic))
		}
		l.StartAll()
		l.scrub(0)
	}
	for topic := range harm {
		l.awaitWhole(topic)
		l.expectNoRebuild(topic)
		awaitCompacted(topic)
		for _, n := range l.Nodes()[:2] {
			if path, _ := l.disk(n, topic).find(20); path == "" {
				t.Errorf("%s: node %d has not got the record back", topic, n.ID)
			}
		}
		l.expectRecords(topic, want)
	}
}
