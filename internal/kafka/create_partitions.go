package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/types"
)

var createPartitionsLayout = layout{
	structs(stringField, int32Field, structs(values(int32Field))),
	int32Field, boolField, // timeout, validate only
}

func (s *Server) createPartitions(ctx context.Context, c call, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeout(req.TimeoutMillis))
	defer cancel()
	resp := req.ResponseKind().(*kmsg.CreatePartitionsResponse)
	for in, repeated := range distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
		var assignment [][]types.NodeID
		for _, a := range in.Assignment {
			assignment = append(assignment, nodeIDs(a.Replicas))
		}
		err := c.onTopic(in.Topic)
		if repeated {
			err = errRepeated("topic")
		} else if err == nil {
			err = s.cluster.GrowTopic(ctx, in.Topic, int(in.Count), assignment, req.ValidateOnly)
		}
		if !req.ValidateOnly {
			c.audit(err, "added partitions", "topic", in.Topic, "partitions", in.Count)
		}
		out := kmsg.NewCreatePartitionsResponseTopic()
		out.Topic = in.Topic
		out.ErrorCode, out.ErrorMessage = s.explain(c, err)
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}
