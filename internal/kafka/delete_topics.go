package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
)

var deleteTopicsLayout = layout{values(stringField), int32Field}

func (s *Server) deleteTopics(ctx context.Context, _ call, req *kmsg.DeleteTopicsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeout(req.TimeoutMillis))
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DeleteTopicsResponse)
	for name, repeated := range distinct(req.TopicNames, func(name string) string { return name }) {
		var err error
		if repeated {
			err = errRepeated("topic")
		} else if t := s.cluster.State().Topic(name); t == nil {
			err = metadata.UnknownTopic(name)
		} else {
			err = s.cluster.DeleteTopic(ctx, t.ID)
		}
		out := kmsg.NewDeleteTopicsResponseTopic()
		out.Topic = &name
		out.ErrorCode, out.ErrorMessage = s.explain(err)
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}
