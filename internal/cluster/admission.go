package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"highwater/fsm/metadata"
	"highwater/internal/datadir"
	"highwater/internal/types"
	"highwater/transport"
)

const methodAdmit transport.Method = "nodes.admit"

// visitRequest asks a member whether the visitor is one too, and if not, to make it one.
type visitRequest struct {
	// Era is the visitor's, and Index and Term name the last metadata entry that it has applied.
	Era   types.Generation `json:"era"`
	Index types.Index      `json:"index"`
	Term  types.Term       `json:"term"`
	// Returning asks only for the place of a member with the visitor's id and peer address.
	Returning bool `json:"returning"`
}

// verdict answers a visitRequest. With neither Refusal nor Wait, the visitor is registered, or is
// to follow a later Era.
type verdict struct {
	Era     types.Generation `json:"era"`
	Refusal string           `json:"refusal,omitempty"` // final, and in words for an operator
	Removed bool             `json:"removed,omitempty"` // is the cause of Refusal
	Wait    string           `json:"wait,omitempty"`    // why to ask again
}

func (c *Cluster) serveVisit(ctx context.Context, visitor transport.Identity, question []byte) ([]byte, error) {
	var request visitRequest
	if err := json.Unmarshal(question, &request); err != nil {
		return nil, err
	}
	state := c.State()
	v := c.judge(ctx, state, visitor, request)
	v.Era = state.Era()
	return json.Marshal(v)
}

// judge answers by itself what stays true however far behind its state is. The rest is for the controller.
func (c *Cluster) judge(ctx context.Context, state *metadata.State, visitor transport.Identity, request visitRequest) verdict {
	known, _ := state.Node(visitor.Node)
	switch tooOld := state.CheckProtocol(visitor.Node, visitor.Protocols.Newest); {
	case visitor.Cluster != "" && visitor.Cluster != c.ID():
		return verdict{Refusal: fmt.Sprintf("this node belongs to cluster %s, not to %s", visitor.Cluster, c.ID())}
	case request.Era > state.Era() || state.Era() != c.metadata.group.Self().Generation:
		return verdict{Wait: "it has yet to catch up with the metadata group"}
	case state.Removed(visitor.Node):
		return removedVerdict(visitor.Node)
	case tooOld != nil:
		return verdict{Refusal: tooOld.Error()}
	case request.Returning && known.PeerAddress != visitor.PeerAddress:
		return verdict{Refusal: fmt.Sprintf("the cluster has no node %d at %s", visitor.Node, visitor.PeerAddress)}
	case request.Era < state.Era() && visitor.Cluster != "":
		return c.judgeEarlierEra(request)
	case registered(state, nodeOf(visitor)):
		return verdict{}
	}
	v, err := callJSON[verdict](ctx, c.mesh, c.metadata.group.Leader(), methodAdmit, nodeOf(visitor))
	if err != nil {
		return verdict{Wait: noController}
	}
	return v
}

const noController = "the metadata group has no leader; a majority of its nodes must be up"

func removedVerdict(id types.NodeID) verdict {
	return verdict{Removed: true, Refusal: fmt.Sprintf("node %d has been removed from it, and an id is never used twice; choose a new --id and an empty --data-dir", id)}
}

// judgeEarlierEra lets a node follow the recovered metadata group only if it has acted on nothing
// that the recovery dropped. Otherwise it may have deleted replicas that it is believed to hold.
func (c *Cluster) judgeEarlierEra(request visitRequest) verdict {
	if request.Index == 0 {
		return verdict{}
	}
	var entry raft.Log
	if err := c.metadata.store.GetLog(uint64(request.Index), &entry); err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		return verdict{Wait: err.Error()}
	}
	if types.Term(entry.Term) == request.Term {
		return verdict{}
	}
	return verdict{Refusal: fmt.Sprintf("the metadata group has been recovered from another node, whose log lacks this node's entry %d, "+
		"so this node cannot follow it; its files are untouched: %s", request.Index, datadir.HowToRebuild)}
}

// serveAdmit registers a visitor, on the controller. It believes only what it finds by dialling.
func (c *Cluster) serveAdmit(ctx context.Context, visitor metadata.Node) (verdict, error) {
	state := c.State()
	known, wasKnown := state.Node(visitor.ID)
	switch _, leading := c.metadata.group.Leading(); {
	case !leading || len(state.Nodes()) == 0: // the founders are registered together
		return verdict{Wait: noController}, nil
	case state.Removed(visitor.ID):
		return removedVerdict(visitor.ID), nil
	case registered(state, visitor):
		return verdict{}, nil
	}
	if wasKnown {
		if holder, taken := c.holderOf(ctx, known, visitor); taken {
			return verdict{Refusal: fmt.Sprintf("id %d belongs to the node that runs at %s; choose another --id, or stop that node if this one is to replace it",
				visitor.ID, holder.PeerAddress)}, nil
		}
	}
	if found, err := c.mesh.Identify(ctx, visitor.PeerAddress); err != nil || found.Member != visitor.Member() {
		return verdict{Wait: fmt.Sprintf("the controller does not find this node at %s; check --peer-advertise", visitor.PeerAddress)}, nil
	}
	_, err := c.change(ctx, false, func(*metadata.State) (metadata.Command, error) {
		return metadata.Command{AdmitNode: &metadata.AdmitNode{Node: visitor, Replaces: known.Incarnation}}, nil
	})
	if err != nil {
		return verdict{Wait: err.Error()}, nil
	}
	c.logger.Info("registered a node", "node", visitor.ID, "address", visitor.Address, "directory", visitor.Incarnation)
	return verdict{}, nil
}

// holderOf returns a running process, other than the visitor, that has a registered node's id.
func (c *Cluster) holderOf(ctx context.Context, known metadata.Node, visitor metadata.Node) (transport.Identity, bool) {
	holder, err := c.mesh.Identify(ctx, known.PeerAddress)
	isMember := holder.Cluster == c.ID() || holder.Member == known.Member()
	isVisitor := holder.Member == visitor.Member() && holder.PeerAddress == visitor.PeerAddress
	return holder, err == nil && holder.Node == known.ID && isMember && !isVisitor
}
