package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
)

// adminLayout is empty because the body is JSON, which decodes into a few strings.
var adminLayout layout

// admin answers Highwater's own calls.
func (s *Server) admin(ctx context.Context, _ call, req *admin.Request) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resp := req.ResponseKind().(*admin.Response)
	var err error
	switch req.Method {
	case admin.DescribeTopic:
		resp.Topic, err = s.cluster.DescribeTopic(ctx, req.Topic)
	case admin.DescribeCluster:
		resp.Cluster = s.cluster.Describe()
	default:
		err = refuse(kerr.UnsupportedVersion, "this node does not know the call %q; it may be older than the client", req.Method)
	}
	if code, message := s.explain(err); err != nil {
		resp.ErrorCode, resp.ErrorMessage = code, *message
	}
	return resp
}
