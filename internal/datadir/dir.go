package datadir

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"highwater/internal/journal"
	"highwater/internal/raftgroup"
	"highwater/internal/tally"
	"highwater/internal/types"
	"highwater/internal/vfs"
)

const (
	lockFile     = ".lock"
	identityFile = "meta.json"
	ballotsFile  = "raft.db"
	metadataFile = "metadata.db"
	trashDir     = ".trash"
)

// HowToRebuild is the way out when a node has lost part of its files.
const HowToRebuild = "if other nodes hold its partitions, move the node's whole data directory aside and start it again, and it is rebuilt from them"

// Identity ties a directory to its node and cluster.
type Identity struct {
	Node        types.NodeID      `json:"node_id"`
	Incarnation types.Incarnation `json:"directory_id"`
	// Cluster is empty until the node has founded or joined one.
	Cluster string `json:"cluster_id"`
	// Founders are the first members of the metadata group.
	Founders []types.Member `json:"founders,omitempty"`
	// Removed says that the cluster has gone on without the node, for good.
	Removed bool `json:"removed,omitempty"`
}

// Member returns the node as a server of a Raft group.
func (i Identity) Member() types.Member {
	return types.Member{Node: i.Node, Incarnation: i.Incarnation}
}

// Dir is an open, locked data directory.
type Dir struct {
	Path     string
	Identity Identity
	// Ballots holds the terms and votes of all groups, and Metadata the metadata group's log.
	Ballots, Metadata *raftgroup.Store
	// Journal is for the replicas' logs, and has been replayed into them. Someone must call its Run.
	Journal      *journal.Journal
	JournalSyncs tally.Histogram
	// Logger takes warnings. Open sets one that drops them.
	Logger hclog.Logger

	fs   vfs.FS
	lock *os.File
	// claiming is held, by a name's hash, from reading a label to writing one. Where the file
	// system ignores case, two topics may want one directory.
	claiming [256]sync.Mutex
}

// Open locks a node's directory, and sets it up if it is new. Its errors are fit for an operator.
func Open(path string, node types.NodeID) (*Dir, error) {
	d := &Dir{Path: path, Logger: hclog.NewNullLogger(), fs: vfs.OS}
	if err := vfs.MkdirAll(d.fs, path); err != nil {
		return nil, fmt.Errorf("cannot make data directory %s: %w", path, err)
	}
	var err error
	if d.lock, err = lock(path, os.O_RDWR|os.O_CREATE, unix.LOCK_EX); err != nil {
		return nil, err
	}
	if err = d.loadIdentity(node); err == nil {
		err = d.openStores()
	}
	if err == nil {
		err = d.emptyTrash()
	}
	if err == nil {
		err = d.openJournal()
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// OpenExisting is Open for the directory of whichever stopped member of a cluster. It makes none.
func OpenExisting(path string) (*Dir, error) {
	var identity Identity
	if err := readSealed(vfs.OS, filepath.Join(path, identityFile), &identity); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a node's data directory; name the directory that holds %s", path, identityFile)
	} else if err != nil {
		return nil, err
	}
	if identity.Cluster == "" {
		return nil, fmt.Errorf("data directory %s has never been part of a cluster", path)
	}
	return Open(path, identity.Node)
}

func (d *Dir) file(name string) string { return filepath.Join(d.Path, name) }

func (d *Dir) has(name string) bool {
	_, err := d.fs.Stat(d.file(name))
	return !errors.Is(err, fs.ErrNotExist)
}

func (d *Dir) loadIdentity(node types.NodeID) error {
	err := readSealed(d.fs, d.file(identityFile), &d.Identity)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return d.createIdentity(node)
	case err != nil:
		return err
	case d.Identity.Node != node:
		return fmt.Errorf("data directory %s belongs to node %d, not node %d; start with --id %d, or choose another --data-dir",
			d.Path, d.Identity.Node, node, d.Identity.Node)
	case d.Identity.Removed:
		return d.removed()
	}
	return nil
}

func (d *Dir) createIdentity(node types.NodeID) error {
	replicas, err := d.replicaDirs()
	if err != nil {
		return err
	}
	if len(replicas) > 0 || d.has(ballotsFile) || d.has(metadataFile) {
		return d.missing(identityFile)
	}
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	d.Identity = Identity{Node: node, Incarnation: types.Incarnation(binary.BigEndian.Uint64(random[:]))}
	return writeSealed(d.fs, d.file(identityFile), d.Identity)
}

func (d *Dir) missing(name string) error {
	return fmt.Errorf("data directory %s holds data, but its %s is missing; put the file back or, %s", d.Path, name, HowToRebuild)
}

// openStores makes the bolt files only before the node has a cluster. Later, an empty one in place
// of a lost one would let it vote a second time.
func (d *Dir) openStores() (err error) {
	for name, store := range map[string]**raftgroup.Store{ballotsFile: &d.Ballots, metadataFile: &d.Metadata} {
		if d.Identity.Cluster == "" {
			// It is still empty, and a crash may have left it half made.
			if err := d.fs.Remove(d.file(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		} else if !d.has(name) {
			return d.missing(name)
		}
		if *store, err = raftgroup.OpenStore(d.file(name)); err != nil {
			return fmt.Errorf("%w; %s", err, HowToRebuild)
		}
	}
	return d.fs.SyncDir(d.Path)
}

// SetCluster records, for good, which cluster the directory belongs to.
func (d *Dir) SetCluster(id string, founders []types.Member) error {
	d.Identity.Cluster, d.Identity.Founders = id, founders
	return writeSealed(d.fs, d.file(identityFile), d.Identity)
}

// MarkRemoved records that the node has been removed from its cluster, and returns the error with
// which Open refuses the directory from now on.
func (d *Dir) MarkRemoved() error {
	identity := d.Identity
	identity.Removed = true
	return errors.Join(d.removed(), writeSealed(d.fs, d.file(identityFile), identity))
}

func (d *Dir) removed() error {
	return fmt.Errorf("node %d has been removed from its cluster, which no longer uses the files in %s; "+
		"to add this machine again, give it a new --id and an empty --data-dir", d.Identity.Node, d.Path)
}

// Close releases the files and the lock.
func (d *Dir) Close() error {
	var errs []error
	if d.Journal != nil {
		errs = append(errs, d.Journal.Close())
	}
	for _, store := range []*raftgroup.Store{d.Ballots, d.Metadata} {
		if store != nil {
			errs = append(errs, store.Close())
		}
	}
	return errors.Join(append(errs, d.lock.Close())...)
}
