package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
)

var describeClusterLayout = layout{boolField, int8Field.since(1)}

// The kinds of endpoint that a client may ask for.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (s *Server) describeCluster(_ context.Context, c call, req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeClusterResponse)
	if req.EndpointType != brokerEndpoints {
		code := kerr.UnsupportedEndpointType
		if req.EndpointType == controllerEndpoints {
			code = kerr.MismatchedEndpointType
		}
		resp.ErrorCode, resp.ErrorMessage = s.explain(c, refuse(code, "there are only broker endpoints; connect with bootstrap.servers"))
		return resp
	}
	resp.ClusterID, resp.ControllerID = s.cluster.ID(), int32(s.cluster.Controller())
	for _, n := range s.cluster.Brokers() {
		b := kmsg.NewDescribeClusterResponseBroker()
		b.NodeID = int32(n.ID)
		b.Host, b.Port, b.Rack = locate(n)
		resp.Brokers = append(resp.Brokers, b)
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = c.operations(access.Cluster())
	}
	return resp
}
