package moves

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
)

// oneAtATime lets a move that keeps its turn hold up all others.
var oneAtATime = testcluster.Set("replica.moves.max", "1")

// expectOthersToMove moves another partition from node 1 to node 2.
func (s site) expectOthersToMove() {
	s.t.Helper()
	s.create("other", 1)
	testcluster.Must(s.t, s.move("other", 2))
	s.awaitPlaced("other", 2)
}

// flip damages the frame that holds a value in a stopped node's log, in its header or in the value.
func flip(t *testing.T, n *testcluster.Node, value string, header bool) {
	const segmentHeader, frameHeader = 72, 56
	for _, path := range files(n, "t-0/*.log") {
		data, err := os.ReadFile(path)
		testcluster.Must(t, err)
		found := bytes.Index(data, []byte(value))
		if found < 0 {
			continue
		}
		at := found
		for next := segmentHeader; header && next < found; next += frameHeader + int(binary.LittleEndian.Uint32(data[next+4:])) {
			at = next
		}
		data[at] ^= 0x10
		testcluster.Must(t, os.WriteFile(path, data, 0o600))
		return
	}
	t.Fatalf("no segment holds %q", value)
}

func TestAMovePastRecordsWithNoGoodCopyWaitsForATrim(t *testing.T) {
	t.Parallel()
	for name, header := range map[string]bool{"in a payload": false, "in a header": true} {
		t.Run(name, func(t *testing.T) {
			s := start(t, 2, oneAtATime)
			s.create("t", 1)
			// Damage to a header in the last segment would keep the replica from starting.
			s.MustRun(s.t, "", "topic", "alter", "t", "--set", "segment.bytes=1024")
			var records []string
			write := func() {
				records = append(records, fmt.Sprintf("<record %d>%100s\n", len(records), ""))
				s.MustRun(s.t, records[len(records)-1], "produce", "t")
			}
			for range 12 {
				write()
			}
			s.Node(1).Stop()
			flip(t, s.Node(1), "<record 2>", header)
			s.StartAll()

			testcluster.Must(t, s.move("t", 2))
			var advice []string
			s.awaitMove("word of the damage", func(m admin.Move) bool {
				advice = regexp.MustCompile("^no good copy of offsets? 2 .*`highwater (topic trim t .* --before ([34]))`$").FindStringSubmatch(m.Reason)
				return m.Phase == admin.MoveBlocked && advice != nil
			})
			s.expectOthersToMove()
			write()

			s.MustRun(s.t, "", strings.Fields(advice[1])...)
			s.awaitPlaced("t", 2)
			s.expectRecords("t", strings.Join(records[advice[2][0]-'0':], ""))
		})
	}
}

func TestAMoveToAnOfflineReplicaGivesUpItsTurn(t *testing.T) {
	s := start(t, 2, oneAtATime)
	s.create("t", 1)
	obstacle := filepath.Join(s.Node(2).Dir, "t-0")
	testcluster.Must(t, os.WriteFile(obstacle, nil, 0o600))
	testcluster.Must(t, s.move("t", 2))
	s.awaitMove("word of the replica", blockedBy("the replica on node 2 is offline"))
	s.expectOthersToMove()
	testcluster.Must(t, os.Remove(obstacle))
	s.awaitPlaced("t", 2)
}

// restartLow restarts a node below its floor of free space, but above half of it.
func (s site) restartLow(n *testcluster.Node) {
	var disk unix.Statfs_t
	testcluster.Must(s.t, unix.Statfs(n.Dir, &disk))
	n.Stop()
	n.Start("--set", fmt.Sprint("log.disk.min.free.bytes=", disk.Bavail*uint64(disk.Bsize)*7/5))
	n.WaitReady()
}

func TestAMoveSaysWhyNoTargetTakesOver(t *testing.T) {
	s := start(t, 2)
	s.create("t", 1)
	s.restartLow(s.Node(2))
	testcluster.Must(t, s.move("t", 2))
	s.awaitMove("word of the disk", blockedBy("no replica can take over as leader: node 2 is short of space"))
	s.Node(2).Stop()
	s.StartAll()
	s.awaitPlaced("t", 2)
}

func TestAMoveWithNoRoomForTheArchiveGivesUpItsTurn(t *testing.T) {
	s := start(t, 3, oneAtATime, testcluster.Set("log.cleaner.backoff.ms", "50"))
	s.create("t", 1)
	s.MustRun(s.t, "", "topic", "alter", "t", "--set", "cleanup.policy=compact", "--set", "segment.bytes=1024", "--set", "min.cleanable.dirty.ratio=0")
	client, written := s.Kafka(kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(kgo.NoCompression())), 0
	testcluster.Eventually(t, "compaction", func() error {
		written++
		testcluster.Must(t, client.ProduceSync(t.Context(), kgo.KeyStringRecord(fmt.Sprint(written/2), strings.Repeat("v", 400))).FirstErr())
		if strings.Count(s.MustRun(s.t, "", "consume", "t", "--until-end"), "\n") == written {
			return errors.New("every record is there")
		}
		return nil
	})
	s.restartLow(s.Node(3))
	testcluster.Must(t, s.move("t", 3))
	s.awaitMove("word of the disk", blockedBy("node 3 has no room"))
	s.expectOthersToMove()
}
