package backup

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"highwater/fsm/metadata"
	"highwater/internal/admin"
	"highwater/internal/settings"
	"highwater/internal/types"
)

// manifest is one backup: all that a restore needs besides the data files that it names.
type manifest struct {
	Cluster string `json:"cluster_id"`
	// Number counts the backups into the directory, from 1.
	Number int64 `json:"number"`
	// NextFile is above the number of every data file.
	NextFile int64    `json:"next_file"`
	Topics   []*topic `json:"topics"`
}

type topic struct {
	Name    string        `json:"topic"`
	ID      types.TopicID `json:"id"`
	TakenAt time.Time     `json:"taken_at"`
	// Deleted says that the cluster no longer had the topic at a later backup.
	Deleted           bool `json:"deleted,omitempty"`
	ReplicationFactor int  `json:"replication_factor"`
	// Settings were set on the topic, and Inherited are those that it had from its nodes.
	Settings   map[string]string `json:"settings"`
	Inherited  map[string]string `json:"inherited_settings"`
	Partitions []partition       `json:"partitions"`
}

// partition is a log from Start up to End. Its first file may begin below Start.
type partition struct {
	Start types.Offset `json:"start"`
	End   types.Offset `json:"end"`
	// Epoch is the leader's, and so no batch has a higher one.
	Epoch types.LeaderEpoch `json:"leader_epoch"`
	// TombstonesBefore is where tombstones had expired to before the first file was copied. The
	// records that those had deleted were gone by then, so the files cannot hold them.
	TombstonesBefore types.Offset `json:"tombstones_before"`
	// TransactionsEnd follows the last batch or marker of a transaction.
	TransactionsEnd types.Offset `json:"transactions_end,omitempty"`
	// Open holds the transactions that were unfinished at the cut, which a restore leaves out.
	Open   []admin.OpenTransaction `json:"open_transactions,omitempty"`
	Files  []dataFile              `json:"files"`
	Groups []groupOffset           `json:"groups"`
}

// groupOffset is a consumer group's position in a partition.
type groupOffset struct {
	Group    anyBytes          `json:"group"`
	Offset   types.Offset      `json:"offset"`
	Epoch    types.LeaderEpoch `json:"leader_epoch"`
	Metadata anyBytes          `json:"metadata"`
}

func (m *manifest) topic(id types.TopicID) *topic {
	if i := slices.IndexFunc(m.Topics, func(t *topic) bool { return t.ID == id }); i >= 0 {
		return m.Topics[i]
	}
	return nil
}

// addFileNames adds the names of the manifest's data files to a set.
func (m *manifest) addFileNames(names map[string]bool) {
	for _, t := range m.Topics {
		for _, p := range t.Partitions {
			for _, f := range p.Files {
				names[f.Name] = true
			}
		}
	}
}

// inForce returns the settings that the topic had in its cluster.
func (t *topic) inForce() settings.Topic { return settings.Topic{}.With(t.Inherited).With(t.Settings) }

// groups lists the groups that have a position in the topic.
func (t *topic) groups() []anyBytes {
	names := map[anyBytes]bool{}
	for _, p := range t.Partitions {
		for _, g := range p.Groups {
			names[g.Group] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// stored adds up the partition's files.
func (p *partition) stored() (records, bytes int64) {
	for _, f := range p.Files {
		records, bytes = records+f.Records, bytes+f.Size
	}
	return records, bytes
}

// check refuses what no backup writes, so that the rest of the package can rely on the manifest
// whoever has computed its checksum.
func (m *manifest) check() error {
	if m.Cluster == "" || m.Number < 1 {
		return errors.New("it names no cluster, or has no number")
	}
	ids, names, files := map[types.TopicID]bool{}, map[string]bool{}, map[string]bool{}
	for _, t := range m.Topics {
		if t == nil {
			return errors.New("a topic is null")
		}
		if err := metadata.CheckTopicName(t.Name); err != nil {
			return err
		}
		if ids[t.ID] || names[t.Name] && !t.Deleted {
			return fmt.Errorf("topic %q is there twice", t.Name)
		}
		ids[t.ID], names[t.Name] = true, names[t.Name] || !t.Deleted
		if t.ReplicationFactor < 1 || len(t.Partitions) < 1 || len(t.Partitions) > metadata.MaxTopicPartitions {
			return fmt.Errorf("topic %q has %d partitions of %d replicas", t.Name, len(t.Partitions), t.ReplicationFactor)
		}
		for id, p := range t.Partitions {
			if err := p.check(files, m.NextFile); err != nil {
				return fmt.Errorf("partition %d of %q: %w", id, t.Name, err)
			}
		}
	}
	return nil
}

func (p *partition) check(seen map[string]bool, nextFile int64) error {
	if p.Start < 0 || p.End < p.Start || p.Epoch < 0 || p.Epoch > admin.MaxRestoredEpoch {
		return fmt.Errorf("it goes from offset %d to %d, in leader epoch %d", p.Start, p.End, p.Epoch)
	}
	var previous types.Offset
	for _, f := range p.Files {
		switch number, ok := fileNumber(f.Name); {
		case !ok || number >= nextFile || seen[f.Name]:
			return fmt.Errorf("%.100q cannot be the name of one of its files", f.Name)
		case f.Base < previous || f.End <= f.Base || f.End > p.End || f.Epoch > p.Epoch:
			return fmt.Errorf("file %s is out of place, with offsets %d to %d and leader epoch %d", f.Name, f.Base, f.End, f.Epoch)
		case f.Size < 1 || f.Size > maxFileBytes || f.Records < 0:
			return fmt.Errorf("file %s cannot have %d records in %d bytes", f.Name, f.Records, f.Size)
		}
		previous, seen[f.Name] = f.End, true
	}
	for _, t := range p.Open {
		if t.ProducerID < 0 || t.FirstOffset < 0 {
			return fmt.Errorf("producer %d has a transaction from offset %d", t.ProducerID, t.FirstOffset)
		}
	}
	for _, g := range p.Groups {
		if g.Offset < 0 {
			return fmt.Errorf("group %.100q is at offset %d", g.Group, g.Offset)
		}
	}
	return nil
}
