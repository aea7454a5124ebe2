package repair

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"highwater/internal/admin"
	"highwater/internal/datadir"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestAFetchThatMeetsDamageStartsTheRepair(t *testing.T) {
	l := start(t, testcluster.Set("raft.election.timeout.ms", "1h")) // Only the preferred leader campaigns.
	l.create("orders", 3, smallSegments)
	leader := l.Leader("orders", 0)
	l.StopAll()
	l.disk(leader, "orders").flipRecord(10)
	l.StartAll()

	l.expectRecords("orders", lines(0, records))
	l.awaitLogged(leader, "orders", mended)
	l.awaitWhole("orders")
}

func TestReplicationThatMeetsDamageStartsTheRepair(t *testing.T) {
	l := start(t)
	l.create("orders", 3, smallSegments)
	l.StopAll()
	// Whichever of the two leads, it cannot copy its log to the third without the other's help.
	l.disk(l.Node(1), "orders").flipFrame(10)
	l.disk(l.Node(2), "orders").flipRecord(30)
	l.Node(3).Wipe()
	l.StartAll()

	l.awaitWhole("orders")
	l.scrub(0)
	l.expectRecords("orders", lines(0, records))
	l.expectNoRebuild("orders")
}

// killAndReplay leaves the logs without a checkpoint, and the journals without the copies that would undo the damage.
func (l lab) killAndReplay(t *testing.T) {
	l.KillAll()
	for _, n := range l.Nodes() {
		dir, err := datadir.OpenExisting(n.Dir)
		testcluster.Must(t, err)
		testcluster.Must(t, dir.Close())
	}
}

func TestTwoReplicasThatRefuseToOpenRepairEachOther(t *testing.T) {
	l := start(t)
	l.create("orders", 3)
	l.killAndReplay(t) // With no checkpoint, neither knows that any entry is committed.
	one, two := l.disk(l.Node(1), "orders"), l.disk(l.Node(2), "orders")
	one.flipRecord(20)
	one.flipFrame(41)
	two.flipFrame(40)
	two.flip(two.segments()[0], 66)
	for _, n := range l.Nodes()[:2] {
		n.Start()
	}

	for _, n := range l.Nodes()[:2] {
		l.awaitLogged(n, "orders", "the replica is offline")
		l.awaitLogged(n, "orders", mended)
	}
	l.Leader("orders", 0)
	l.expectRecords("orders", lines(0, records))
	l.expectNoRebuild("orders")
}

func TestAReplicaThatLostItsEndDoesNotVote(t *testing.T) {
	l := start(t)
	l.create("orders", 3, smallSegments)
	behind, shortened, keeper := l.Node(1), l.Node(2), l.Node(3)
	behind.Stop()
	result := l.Run(lines(records, records+1), "produce", "orders", "--compression", "none")
	if result.ExitCode != 0 {
		t.Fatal(result)
	}
	l.killAndReplay(t)
	d := l.disk(shortened, "orders")
	path, position := d.frameOf(records)
	testcluster.Must(t, os.Truncate(path, int64(position)))

	// Were it to vote, the one that lacks the record would lead, and erase it.
	behind.Start()
	shortened.Start()
	found := l.scrub(1, "--timeout", "5s") // which waits for several elections' time
	if len(found) != 1 || found[0].node != shortened.ID || !strings.Contains(found[0].Damage, "no other replica leads") {
		t.Fatalf("the scrub found %+v", found)
	}
	if leader := l.Describe("orders").Partitions[0].Leader; leader != types.NoNode {
		t.Fatalf("node %d leads", leader)
	}

	keeper.Start()
	l.StartAll()
	l.scrub(0)
	l.awaitLogged(shortened, "orders", rebuilt)
	l.awaitWhole("orders")
	l.expectRecords("orders", lines(0, records+1))
}

func TestAReplicaThatLostItsTermIsRebuilt(t *testing.T) {
	l := start(t)
	l.create("orders", 3)
	n := l.Node(1)
	n.Stop()
	var label datadir.Label
	text, err := os.ReadFile(l.disk(n, "orders").file("replica.json"))
	testcluster.Must(t, errors.Join(err, json.Unmarshal(text, &label)))
	ballots, err := raftboltdb.NewBoltStore(filepath.Join(n.Dir, "raft.db"))
	testcluster.Must(t, err)
	var ballot raft.Log
	testcluster.Must(t, ballots.GetLog(uint64(label.Group()), &ballot))
	ballot.Term ^= 4
	testcluster.Must(t, errors.Join(ballots.StoreLog(&ballot), ballots.Close()))
	l.StartAll()

	l.awaitLogged(n, "orders", rebuilt)
	l.awaitWhole("orders")
	l.expectRecords("orders", lines(0, records))
}

// expectUnreadable checks how a partition with no good copy of one offset reports that, and that it
// keeps its files and serves the rest.
func (l lab) expectUnreadable(topic string, offset int, files map[string][]byte) {
	l.t.Helper()
	want := types.OffsetRange{Start: types.Offset(offset), End: types.Offset(offset + 1)}
	found := l.scrub(1)
	for _, f := range found {
		if f.Outcome != admin.Unrepaired || !slices.Equal(f.Unreadable, []types.OffsetRange{want}) {
			l.t.Fatalf("the scrub found %+v", f)
		}
		l.awaitLogged(l.Node(f.node), topic, "no good copy of "+want.String())
	}
	described := l.MustRun(l.t, "", "topic", "describe", topic)
	if len(found) != len(files) || strings.Count(described, "no good copy of "+want.String()) != len(files) {
		l.t.Fatalf("the scrub found %+v, and the topic is\n%s", found, described)
	}

	l.produce(records, records+1, marker, topic)
	l.expectRecords(topic, lines(offset+1, records+1), "--from", fmt.Sprint(want.End))
	l.expectRecords(topic, lines(0, offset), "--max", fmt.Sprint(want.Start))
	for path, was := range files {
		if data, err := os.ReadFile(path); err != nil || !bytes.Equal(data, was) {
			l.t.Fatalf("%s has changed: %v", path, err)
		}
	}
}

// flipEverywhere damages one record on every node, and returns the damaged files.
func (l lab) flipEverywhere(topic string, offset int) map[string][]byte {
	l.t.Helper()
	files := map[string][]byte{}
	for _, n := range l.Nodes() {
		d := l.disk(n, topic)
		path, position := d.find(offset)
		d.flip(path, position)
		data, err := os.ReadFile(path)
		testcluster.Must(l.t, err)
		files[path] = data
	}
	return files
}

func TestTheOnlyReplicaIsDamaged(t *testing.T) {
	l := start(t, testcluster.Nodes(1))
	l.create("orders", 1, smallSegments)
	l.StopAll()
	files := l.flipEverywhere("orders", 32)
	l.StartAll()
	l.expectUnreadable("orders", 32, files)

	// The segment stays for its later records, but what is trimmed away needs no copy.
	l.MustRun(l.t, "", "topic", "trim", "orders", "--partition", "0", "--before", "33")
	l.scrub(0)
	l.awaitWhole("orders")
	l.expectRecords("orders", lines(33, records+1))
}

func TestTheSamePlaceIsDamagedOnAllReplicas(t *testing.T) {
	l := start(t)
	l.create("orders", 3, smallSegments)
	l.StopAll()
	path, position := l.disk(l.Node(2), "orders").find(32)
	files := l.flipEverywhere("orders", 32)
	l.StartAll()
	l.expectUnreadable("orders", 32, files)

	// They go on trying, so one good copy is enough, whenever it turns up.
	l.disk(l.Node(2), "orders").flip(path, position)
	l.awaitWhole("orders")
	l.expectRecords("orders", lines(0, records+1))
	l.expectNoRebuild("orders")
}
