package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
	"highwater/internal/coordination"
	"highwater/internal/types"
)

var findCoordinatorLayout = layout{stringField, int8Field.since(1)}

// The kinds of coordinator that a client may ask for.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
)

func (s *Server) findCoordinator(ctx context.Context, c call, req *kmsg.FindCoordinatorRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.FindCoordinatorResponse)
	node, err := s.coordinatorOf(ctx, c, req.CoordinatorType, req.CoordinatorKey)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = s.explain(c, err)
		resp.NodeID, resp.Port = int32(types.NoNode), -1
		return resp
	}
	resp.NodeID = int32(node.ID)
	resp.Host, resp.Port, _ = locate(node)
	return resp
}

func (s *Server) coordinatorOf(ctx context.Context, c call, kind int8, key string) (_ metadata.Node, err error) {
	switch kind {
	case groupCoordinator:
		err = c.onGroup(key)
	case transactionCoordinator:
		err = c.onTransaction(key)
	default:
		err = refuse(kerr.InvalidRequest, "there are no coordinators of type %d", kind)
	}
	if err != nil {
		return metadata.Node{}, err
	}
	id, err := coordination.Locate(ctx, s.host, key)
	if err != nil {
		return metadata.Node{}, err
	}
	for _, node := range s.cluster.Brokers() {
		if node.ID == id {
			return node, nil
		}
	}
	return metadata.Node{}, coordination.ErrNoCoordinator
}
