package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"highwater/internal/clientcmd/remote"
	"highwater/internal/types"
	"highwater/internal/vfs"
)

const (
	// maxCuts is how often a backup may cut the logs, and maxSurveys how often it may list the topics.
	maxCuts    = 16
	maxSurveys = 4
)

// Options says what to back up.
type Options struct {
	// Topics are all by default. The others stay in the directory as they were.
	Topics []string
	// Verify reads the files of earlier backups, to replace those that were altered. Those that are
	// missing or have the wrong size are replaced in any case.
	Verify bool
	// Prune drops the topics that the cluster no longer has.
	Prune bool

	fileBytes int64 // in place of fullFileBytes, for tests
}

// backupRun is one backup under way.
type backupRun struct {
	Options
	cluster  *remote.Cluster
	dir      *Directory
	report   *reporter
	previous *manifest // the last finished backup, which is empty if there is none
	resumed  *manifest // an interrupted one that followed it, or else previous
	// hidden holds the topics of previous that the user may not describe now.
	hidden map[string]bool

	mu       sync.Mutex // guards next, once the copying has begun, and nextSave
	next     *manifest  // names only finished files
	nextSave time.Time
}

// Take brings the backup in a directory up to the cluster's high watermarks, at a point that
// splits no transaction. Until it succeeds, the directory still holds the backup that it held before.
func Take(ctx context.Context, cluster *remote.Cluster, dir *Directory, o Options, observer Observer) (Summary, error) {
	o.fileBytes = cmp.Or(o.fileBytes, fullFileBytes)
	r := &backupRun{Options: o, cluster: cluster, dir: dir, report: &reporter{observer: observer}}
	if err := r.load(ctx); err != nil {
		return Summary{}, err
	}
	err := r.attempt(ctx)
	for tries := 1; errors.Is(err, errTopicsGrew) && tries < maxSurveys; tries++ {
		r.resumed = r.next
		err = r.attempt(ctx)
	}
	if err == nil {
		err = r.finish()
	}
	if err != nil {
		return Summary{}, err
	}
	return r.summary(), nil
}

// attempt surveys the topics, and copies them.
func (r *backupRun) attempt(ctx context.Context) error {
	listed, err := r.listTopics(ctx)
	if err != nil {
		return err
	}
	topics, err := surveyTopics(ctx, r.cluster, listed)
	if err != nil {
		return err
	}
	copiers := r.plan(topics)
	if err := r.begin(); err != nil {
		return err
	}
	err = r.copyAll(ctx, copiers)
	if err != nil && r.save(pendingName) == nil && ctx.Err() != nil {
		return errors.New("interrupted; run the same command again to go on from here")
	}
	return err
}

// begin marks the directory, and removes what an interrupted backup left half written.
func (r *backupRun) begin() error {
	if err := r.dir.writeManifest(pendingName, r.next); err != nil {
		return err
	}
	if err := vfs.MkdirAll(r.dir.fs, r.dir.join(dataName)); err != nil {
		return err
	}
	return r.dir.sweep(r.previous, r.next)
}

func (r *backupRun) copyAll(ctx context.Context, copiers []*copier) error {
	links, err := newLinks(r.cluster)
	if err != nil {
		return err
	}
	defer links.close()
	if err := r.checkHeld(ctx, copiers); err != nil {
		return err
	}
	r.report.begin(Copying, 0)
	if err := eachCopier(ctx, links, copiers, (*copier).prepare); err != nil {
		return err
	}
	// A copy that had to go past the cut needs a later one. Each round has less to copy than the last.
	for cuts := 1; ; cuts++ {
		if err := r.copyToCut(ctx, links, copiers); err != nil {
			return err
		}
		switch i := slices.IndexFunc(copiers, func(c *copier) bool { return c.pastCut }); {
		case i < 0:
			return r.checkStillThere(ctx, copiers)
		case cuts == maxCuts:
			return fmt.Errorf("cannot back up %v: its newest transactions keep being compacted or removed before they are copied; raise min.compaction.lag.ms, or keep records longer", copiers[i].name)
		}
	}
}

func (r *backupRun) copyToCut(ctx context.Context, links links, copiers []*copier) error {
	if err := r.cut(ctx, links, copiers); err != nil {
		return err
	}
	r.noteWithheld(copiers)
	if err := r.checkNoneMissed(ctx, links[0], copiers); err != nil {
		return err
	}
	return eachCopier(ctx, links, copiers, (*copier).copy)
}

func eachCopier(ctx context.Context, links links, copiers []*copier, step func(*copier, context.Context, *link) error) error {
	return each(ctx, copiers, func(ctx context.Context, worker int, c *copier) error {
		if err := step(c, ctx, links[worker]); err != nil {
			return fmt.Errorf("cannot back up %v: %w", c.name, err)
		}
		return nil
	})
}

// checkStillThere is needed because a fetch names its topic, and the name may have passed to another.
// What was fetched then is of no harm in the pending manifest: no later backup looks for the old id.
func (r *backupRun) checkStillThere(ctx context.Context, copiers []*copier) error {
	listed, err := r.cluster.Topics(ctx)
	if err != nil {
		return err
	}
	ids := idsByName(listed)
	if slices.ContainsFunc(copiers, func(c *copier) bool { return ids[c.topic.Name] != c.topic.ID }) {
		if listed, err = confirmTopics(ctx, r.cluster); err != nil {
			return err
		}
		ids = idsByName(listed)
	}
	for _, c := range copiers {
		if ids[c.topic.Name] != c.topic.ID {
			return fmt.Errorf("topic %q was deleted during the backup; run the backup again", c.topic.Name)
		}
	}
	return nil
}

func (r *backupRun) checkHeld(ctx context.Context, copiers []*copier) error {
	if r.Verify {
		var total int64
		for _, c := range copiers {
			_, bytes := c.held.stored()
			total += bytes
		}
		r.report.begin(Verifying, total)
	}
	var readers [workers]fileReader
	return each(ctx, copiers, func(ctx context.Context, worker int, c *copier) error {
		return c.dropDamaged(func(f dataFile) error {
			if !r.Verify {
				return r.dir.statFile(f)
			}
			_, err := readers[worker].read(r.dir, f)
			r.report.advance(f.Size, f.Size)
			return cmp.Or(ctx.Err(), err)
		})
	})
}

func (r *backupRun) createFile(t *topic, id types.PartitionID) (*fileWriter, error) {
	r.mu.Lock()
	number := r.next.NextFile
	r.next.NextFile++
	r.mu.Unlock()
	return r.dir.createFile(fileName(number, t.Name, id))
}

// publish takes a partition's finished files into the next manifest, and saves that for a backup
// that has to resume, as often as a small share of the time allows.
func (r *backupRun) publish(t *topic, id types.PartitionID, p partition) error {
	const workPerSave = 20
	r.mu.Lock()
	defer r.mu.Unlock()
	t.Partitions[id] = p
	start := time.Now()
	if start.Before(r.nextSave) {
		return nil
	}
	err := r.save(pendingName)
	r.nextSave = time.Now().Add(workPerSave * time.Since(start))
	return err
}

// save needs mu while the copiers run.
func (r *backupRun) save(name string) error {
	if err := r.dir.syncDataNames(); err != nil {
		return err
	}
	return r.dir.writeManifest(name, r.next)
}

// finish replaces the manifest, and only then removes what the previous one alone needed.
func (r *backupRun) finish() error {
	if err := r.next.check(); err != nil {
		return fmt.Errorf("the cluster's answers make no valid backup: %w", err)
	}
	if err := r.save(manifestName); err != nil {
		return err
	}
	if err := errors.Join(r.dir.fs.Remove(r.dir.join(pendingName)), r.dir.sweep(r.next)); err != nil {
		r.report.notice("the backup is complete, but files that it no longer needs are left: %v", err)
	}
	return nil
}

func (r *backupRun) summary() Summary {
	s := r.next.summary(r.report.bytes())
	for _, t := range r.next.Topics {
		ts := t.summary()
		for _, p := range t.Partitions {
			records, bytes := p.stored()
			ts.Records, ts.Bytes = ts.Records+records, ts.Bytes+bytes
		}
		s.Topics = append(s.Topics, ts)
	}
	return s
}
