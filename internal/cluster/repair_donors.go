package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"

	"highwater/internal/types"
	"highwater/internal/wire"
	"highwater/partition"
	"highwater/transport"
)

// methodDonate gives entries to a replica that has lost them. A replica that is offline does so too.
const methodDonate transport.Method = "repair.donate"

// donateRequest names the replica that is asked. Only package partition reads the wish, and the reply.
type donateRequest struct {
	group      types.RaftGroup
	generation types.Generation
	wish       []byte
}

func (q donateRequest) encode() []byte {
	var w wire.Writer
	w.Uint(uint64(q.group))
	w.Uint(uint64(q.generation))
	w.Bytes(q.wish)
	return w.Encoded()
}

func decodeDonateRequest(body []byte) (donateRequest, error) {
	r := wire.NewReader(body)
	q := donateRequest{types.RaftGroup(r.Uint()), types.Generation(r.Uint()), r.Bytes()}
	return q, r.Finish()
}

// peerDonors asks a partition's other replicas for entries, and remembers who did not answer.
type peerDonors struct {
	c      *Cluster
	group  types.RaftGroup
	silent sync.Map // of types.NodeID
}

// list puts the leader last, as it has the most to do.
func (d *peerDonors) list(s *slot) []partition.Donor {
	p := s.placement.Load()
	if p == nil {
		return nil
	}
	leader := d.c.Leadership(p.topic, s.label.Partition).Leader
	var donors []partition.Donor
	for _, m := range p.holders {
		if m.Node == d.c.Self() {
			continue
		}
		place := 0
		if m.Node == leader {
			place = len(donors)
		}
		donors = slices.Insert(donors, place, d.donor(m))
	}
	return donors
}

func (d *peerDonors) donor(m types.Member) partition.Donor {
	return func(ctx context.Context, request []byte) ([]byte, error) {
		reply, err := d.c.mesh.CallBulk(ctx, m.Node, methodDonate, donateRequest{d.group, m.Generation, request}.encode())
		if err != nil {
			d.silent.Store(m.Node, nil)
			d.c.logger.Debug("a peer gave no entries for a repair", "node", m.Node, "error", err)
		}
		return reply, err
	}
}

func (d *peerDonors) missed(node types.NodeID) bool {
	_, silent := d.silent.Load(node)
	return silent
}

func (c *Cluster) serveDonate(ctx context.Context, _ types.NodeID, body []byte) ([]byte, error) {
	q, err := decodeDonateRequest(body)
	if err != nil {
		return nil, err
	}
	s := c.replicas.slot(q.group)
	// One of another generation may be from before a recovery, which has overruled what it takes for committed.
	if s == nil || s.placement.Load() == nil || s.label.Generation != q.generation {
		return nil, errors.New("it has no such replica")
	}
	reply, err := c.donate(s, q.wish)
	if err != nil {
		return nil, err
	}
	return reply, c.replicas.host.CatchUp.Wait(ctx, len(reply))
}

func (c *Cluster) donate(s *slot, request []byte) ([]byte, error) {
	if files := c.files(s); files.Replica != nil {
		return files.Donate(request)
	}
	// Were it opened meanwhile, a new leader could cut its log, and the answer mix two histories.
	s.transition.RLock()
	defer s.transition.RUnlock()
	files := c.files(s)
	reply, err := files.Donate(request)
	if err == nil && files.Replica == nil {
		err = c.dir.CheckLabel(s.label) // afterwards, as a directory may be replaced, but never comes back
	}
	return reply, err
}
