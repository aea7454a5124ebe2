package backup

import (
	"fmt"
	"sync"
	"time"

	"highwater/internal/types"
)

// Observer follows a backup or a restore. Its methods are never called at the same time.
type Observer interface {
	// Notice gets what the operator should know, as a sentence that may hold users' text.
	Notice(message string)
	Progress(Progress)
}

// Phase is a part of the work, worded for people.
type Phase string

// The phases.
const (
	Verifying Phase = "Verifying"
	Copying   Phase = "Copying"
	Restoring Phase = "Restoring"
)

// Progress says how far a phase has come. Done and Total have no unit but their ratio.
type Progress struct {
	Phase       Phase
	Done, Total int64
	Bytes       int64
}

// Summary is the outcome of a backup, a verification or a restore.
type Summary struct {
	// Cluster is the one that the backup was taken of, and Number counts the backups into its directory.
	Cluster string         `json:"cluster_id"`
	Number  int64          `json:"backup"`
	Topics  []TopicSummary `json:"topics"`
	// CopiedBytes is what this run has moved between the cluster and the directory.
	CopiedBytes int64 `json:"copied_bytes"`
}

// TopicSummary describes a topic as it is in the backup, or as it was restored.
type TopicSummary struct {
	Topic             string        `json:"topic"`
	ID                types.TopicID `json:"id"`
	TakenAt           time.Time     `json:"taken_at"`
	Deleted           bool          `json:"deleted"`
	Partitions        int           `json:"partitions"`
	ReplicationFactor int           `json:"replication_factor"`
	Groups            int           `json:"groups"`
	Records           int64         `json:"records"`
	Bytes             int64         `json:"bytes"`
}

func (m *manifest) summary(copied int64) Summary {
	return Summary{Cluster: m.Cluster, Number: m.Number, Topics: []TopicSummary{}, CopiedBytes: copied}
}

// summary leaves the records and bytes to the caller.
func (t *topic) summary() TopicSummary {
	return TopicSummary{
		Topic: t.Name, ID: t.ID, TakenAt: t.TakenAt, Deleted: t.Deleted,
		Partitions: len(t.Partitions), ReplicationFactor: t.ReplicationFactor, Groups: len(t.groups()),
	}
}

// reporter lets the workers share an Observer.
type reporter struct {
	mu       sync.Mutex // guards both
	observer Observer
	progress Progress
}

func (r *reporter) notice(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observer.Notice(fmt.Sprintf(format, args...))
}

func (r *reporter) begin(phase Phase, total int64) {
	r.update(func(p *Progress) { *p = Progress{Phase: phase, Total: total} })
}

func (r *reporter) advance(done, bytes int64) {
	r.update(func(p *Progress) { p.Done, p.Bytes = p.Done+done, p.Bytes+bytes })
}

// extend changes the work that the phase has in all.
func (r *reporter) extend(more int64) { r.update(func(p *Progress) { p.Total += more }) }

func (r *reporter) update(change func(*Progress)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.progress)
	r.observer.Progress(r.progress)
}

// bytes returns what the current phase has moved.
func (r *reporter) bytes() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress.Bytes
}
