package clientsuite

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/testcluster"
	"highwater/internal/types"
)

const (
	partitions = 3
	group      = "billing"
)

// record is compressible, since some clients send a batch plain if compression does not shrink it.
func record(label string, n int) string {
	return fmt.Sprintf("%s-%d:%s", label, n, strings.Repeat("Mouse, 23.05 € ", 20))
}

func (d driver) createTopic() {
	d.t.Helper()
	if d.cannotCreate {
		d.cluster.CreateTopic(topic, partitions, 3)
	} else {
		d.finish(d.spawn(d.cmd("create", strconv.Itoa(partitions), "3")))
	}
	if status := d.cluster.Describe(topic); len(status.Partitions) != partitions || len(status.Partitions[0].Replicas) != 3 {
		d.t.Fatalf("the topic was created as %+v", status)
	}
}

// produce sends some records with the client's default acks, and returns them.
func (d driver) produce(label, codec string) []string {
	d.t.Helper()
	var records []string
	for n := range 60 {
		records = append(records, record(label, n))
	}
	cmd := d.cmd("produce", codec, "default")
	cmd.Stdin = strings.NewReader(strings.Join(records, "\n") + "\n")
	d.wantExactly("acknowledged", d.finish(d.spawn(cmd)), records)
	return records
}

func (d driver) wantExactly(what string, got, want []string) {
	d.t.Helper()
	if len(got) != len(want) || len(missing(got, want)) > 0 {
		d.t.Fatalf("%d records were %s, want %d; missing %.12q, unexpected %.12q", len(got), what, len(want), missing(got, want), missing(want, got))
	}
}

// missing returns the first few of want that are not in got.
func missing(got, want []string) []string {
	have := map[string]bool{}
	for _, r := range got {
		have[r] = true
	}
	absent := slices.DeleteFunc(slices.Clone(want), func(r string) bool { return have[r] })
	return absent[:min(len(absent), 10)]
}

func (d driver) waitRead(want []string, consumers ...*testcluster.Process) {
	d.t.Helper()
	testcluster.Eventually(d.t, "the consumers to read every record", func() error {
		var read []string
		for _, consumer := range consumers {
			if !consumer.Running() {
				d.t.Fatal("a consumer has ended by itself")
			}
			read = append(read, printed(consumer)...)
		}
		if absent := missing(read, want); len(absent) > 0 {
			return fmt.Errorf("they lack %.12q", absent)
		}
		return nil
	})
}

// stop ends consumers in good order, and returns all that they read.
func (d driver) stop(consumers ...*testcluster.Process) (read []string) {
	d.t.Helper()
	for _, consumer := range consumers {
		consumer.Signal(syscall.SIGTERM)
	}
	for _, consumer := range consumers {
		read = append(read, d.finish(consumer)...)
	}
	return read
}

// stored reads the topic with another client than the one under test, until it has all of want.
// It returns the codec of each record's batch, as the node sent it.
func (d driver) stored(want []string) map[string]string {
	d.t.Helper()
	reader := d.cluster.Kafka(kgo.ConsumeTopics(topic))
	defer reader.Close()
	ctx, cancel := context.WithTimeout(d.t.Context(), testcluster.Patience)
	defer cancel()
	found := map[string]string{}
	for slices.ContainsFunc(want, func(r string) bool { return found[r] == "" }) {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			d.t.Fatalf("after %d of %d records: %v", len(found), len(want), err)
		}
		for r := range fetches.RecordsAll() {
			found[fmt.Sprintf("%s:%s", r.Key, r.Value)] = codecs[r.Attrs.CompressionType()]
		}
	}
	return found
}

// waitShared waits until each of so many members has some partitions, and returns their coordinator.
func (d driver) waitShared(members int) *testcluster.Node {
	d.t.Helper()
	admin := kadm.NewClient(d.cluster.Kafka())
	var coordinator types.NodeID
	testcluster.Eventually(d.t, fmt.Sprintf("a group of %d", members), func() error {
		groups, err := admin.DescribeGroups(d.t.Context(), group)
		if err != nil {
			return err
		}
		g := groups[group]
		idle := slices.ContainsFunc(g.Members, func(m kadm.DescribedGroupMember) bool {
			assigned, ok := m.Assigned.AsConsumer()
			return !ok || len(assigned.Topics) == 0 || len(assigned.Topics[0].Partitions) == 0
		})
		if g.State != "Stable" || len(g.Members) != members || idle || len(g.AssignedPartitions()[topic]) != partitions {
			return fmt.Errorf("it is %s with %d members, which have %v (%w)", g.State, len(g.Members), g.AssignedPartitions(), g.Err)
		}
		coordinator = types.NodeID(g.Coordinator.NodeID)
		return nil
	})
	return d.cluster.Node(coordinator)
}

func (d driver) waitCommitted(group string, records int) {
	d.t.Helper()
	admin := kadm.NewClient(d.cluster.Kafka())
	testcluster.Eventually(d.t, "the group's commits", func() error {
		offsets, err := admin.FetchOffsets(d.t.Context(), group)
		var sum int64
		offsets.Each(func(o kadm.OffsetResponse) { sum += max(o.At, 0) })
		if err == nil && sum != int64(records) {
			err = fmt.Errorf("they cover %d of %d records", sum, records)
		}
		return err
	})
}

func TestCreateAndProduceWithEachCodec(t *testing.T) {
	t.Parallel()
	forEachClient(t, func(t *testing.T, d driver) {
		d.createTopic()
		for _, codec := range codecs {
			records := d.produce(codec, codec)
			stored := d.stored(records)
			if i := slices.IndexFunc(records, func(r string) bool { return stored[r] != codec }); i >= 0 {
				t.Errorf("record %d was produced with %s, but is stored with %s", i, codec, stored[records[i]])
			}
		}
	})
}

func TestGroupSharesCommitsAndResumes(t *testing.T) {
	t.Parallel()
	forEachClient(t, func(t *testing.T, d driver) {
		d.createTopic()
		first, second := d.spawn(d.cmd("consume", group)), d.spawn(d.cmd("consume", group))
		d.waitShared(2)
		var records []string
		for _, codec := range codecs {
			records = append(records, d.produce(codec, codec)...)
		}
		d.waitRead(records, first, second)
		if len(printed(first)) == 0 || len(printed(second)) == 0 {
			t.Error("one member read everything")
		}
		// A commit that comes only as the member leaves could meet the rebalance that the other's
		// leaving causes, and some clients then give it up.
		d.waitCommitted(group, len(records))
		d.wantExactly("read", d.stop(first, second), records)

		later := d.produce("later", "none")
		resumed := d.spawn(d.cmd("consume", group))
		d.waitRead(later, resumed)
		d.wantExactly("read on resuming", d.stop(resumed), later)
		d.waitCommitted(group, len(records)+len(later))
	})
}
