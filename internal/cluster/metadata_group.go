package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"highwater/fsm/metadata"
	"highwater/internal/notify"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
	"highwater/internal/wire"
)

// Ways in which a change to the metadata can fail, besides being refused.
var (
	ErrNoController   = errors.New("the metadata group has no leader, so nothing was changed; a majority of the nodes must be up")
	ErrOutcomeUnknown = errors.New("the metadata group did not confirm the change, which may or may not take effect")
	ErrChangeTooLarge = errors.New("the change is too large")
)

// metadataGroup is this node's replica of the metadata group.
//
// It saves each state before anyone sees it. So the node never acts on a state that it could forget,
// and starts again from the last one without a quorum. Its log is small, and never trimmed.
type metadataGroup struct {
	store   *raftgroup.Store
	group   *raftgroup.Group
	speaks  types.Protocol // the newest
	current atomic.Pointer[applied]
	changed notify.Signal

	mu      sync.Mutex                // guards waiting
	waiting map[string]chan<- outcome // by the random tag of the entry
}

// applied is a state, and where in the log it stands.
type applied struct {
	raftgroup.Recovery
	state *metadata.State
}

// outcome is what became of a command that was committed.
type outcome struct {
	Index   types.Index            `json:"index"`
	Refusal *metadata.RefusalError `json:"refusal,omitempty"`
}

func (m *metadataGroup) start(c raftgroup.Config, store *raftgroup.Store) error {
	m.store, m.speaks, m.waiting = store, c.Mesh.Self().Protocols.Newest, map[string]chan<- outcome{}
	checkpoint, err := store.Checkpoint()
	if err != nil {
		return err
	}
	recovered, err := restoreApplied(checkpoint)
	if err == nil {
		err = checkProtocol(recovered.state, m.speaks)
	}
	if err != nil {
		return err
	}
	m.current.Store(recovered)
	c.ID, c.Log, c.Apply, c.Recovered = types.MetadataGroup, store, m.apply, recovered.Recovery
	c.CommitTimeout = 20 * time.Millisecond // users wait until every node has heard of a new topic
	m.group, err = raftgroup.Start(c)
	return err
}

func (m *metadataGroup) apply(entries []*raft.Log) error {
	next := *m.current.Load()
	outcomes := map[string]outcome{}
	for _, e := range entries {
		o, err := next.advance(e)
		if err == nil {
			err = checkProtocol(next.state, m.speaks)
		}
		if err != nil {
			return err
		}
		outcomes[string(e.Extensions)] = o
	}
	checkpoint, err := next.checkpoint()
	if err != nil {
		return err
	}
	if err := m.store.SaveCheckpoint(checkpoint); err != nil {
		return err
	}
	m.current.Store(&next)
	m.changed.Notify()

	m.mu.Lock()
	defer m.mu.Unlock()
	for tag, o := range outcomes {
		if waiter := m.waiting[tag]; waiter != nil {
			waiter <- o
		}
	}
	return nil
}

// checkProtocol keeps a release from acting on a state that it may misread.
func checkProtocol(state *metadata.State, speaks types.Protocol) error {
	if state.Protocol() > speaks {
		return fmt.Errorf("the metadata is of protocol %d, and this node speaks only up to %d: %w", state.Protocol(), speaks, types.ErrNewerFormat)
	}
	return nil
}

// advance applies a configuration or a command.
func (a *applied) advance(e *raft.Log) (outcome, error) {
	a.Index, a.Term = types.Index(e.Index), types.Term(e.Term)
	o := outcome{Index: a.Index}
	if e.Type == raft.LogConfiguration {
		a.Configuration, a.ConfigurationIndex = e.Data, a.Index
		return o, nil
	}
	command, err := metadata.DecodeCommand(e.Data)
	if err != nil {
		return o, fmt.Errorf("entry %d: %w", e.Index, err)
	}
	if state, err := a.state.Apply(command); err == nil {
		a.state = state
	} else if !errors.As(err, &o.Refusal) {
		o.Refusal = &metadata.RefusalError{Message: err.Error()}
	}
	return o, nil
}

// commit runs a command on the leader. ErrNoController means that it was not submitted.
func (m *metadataGroup) commit(ctx context.Context, command metadata.Command) (outcome, error) {
	data, err := command.Encode()
	if err != nil {
		return outcome{}, err
	}
	// Asking first turns most outcomes that would be unknown into a plain "not done".
	term, leading := m.group.Leading()
	if !leading || m.group.Confirm(ctx, term) != nil {
		return outcome{}, ErrNoController
	}
	tag, result := rand.Text(), make(chan outcome, 1)
	m.mu.Lock()
	m.waiting[tag] = result
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.waiting, tag)
	}()
	if m.group.Submit(ctx, data, []byte(tag)) != nil {
		return outcome{}, ErrNoController
	}
	for {
		changed := m.group.RoleChanged()
		if !m.group.Leads(term) || ctx.Err() != nil {
			return outcome{}, ErrOutcomeUnknown
		}
		select {
		case o := <-result:
			return o, nil
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (m *metadataGroup) state() *metadata.State { return m.current.Load().state }

// await returns once this node has applied an index.
func (m *metadataGroup) await(ctx context.Context, index types.Index) error {
	return m.changed.Await(ctx, func() bool { return m.current.Load().Index >= index })
}

func (a *applied) checkpoint() ([]byte, error) {
	state, err := a.state.Checkpoint()
	var w wire.Writer
	w.Uint(uint64(a.Index))
	w.Uint(uint64(a.Term))
	w.Uint(uint64(a.ConfigurationIndex))
	w.Bytes(a.Configuration)
	w.Bytes(state)
	return w.Encoded(), err
}

func restoreApplied(checkpoint []byte) (*applied, error) {
	if checkpoint == nil {
		return &applied{state: metadata.NewState()}, nil
	}
	r := wire.NewReader(checkpoint)
	var a applied
	a.Index, a.Term, a.ConfigurationIndex = types.Index(r.Uint()), types.Term(r.Uint()), types.Index(r.Uint())
	a.Configuration = r.Bytes()
	state := r.Bytes()
	err := r.Finish()
	if err == nil {
		a.state, err = metadata.Restore(state)
	}
	if err != nil {
		return nil, fmt.Errorf("metadata checkpoint: %w", err)
	}
	return &a, nil
}
