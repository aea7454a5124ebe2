package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
	"highwater/internal/types"
)

var deleteTopicsLayout = layout{values(stringField).until(5), structs(stringField, uuidField).since(6), int32Field}

func (s *Server) deleteTopics(ctx context.Context, _ call, req *kmsg.DeleteTopicsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeout(req.TimeoutMillis))
	defer cancel()
	var refs []topicRef
	for _, name := range req.TopicNames {
		refs = append(refs, topicRef{name: name})
	}
	for _, t := range req.Topics {
		refs = append(refs, refOf(kmsg.MetadataRequestTopic{Topic: t.Topic, TopicID: t.TopicID}))
	}

	resp := req.ResponseKind().(*kmsg.DeleteTopicsResponse)
	for ref, repeated := range distinct(refs, func(ref topicRef) topicRef { return ref }) {
		out := kmsg.NewDeleteTopicsResponseTopic()
		if out.TopicID = ref.id; ref.id == (types.TopicID{}) {
			out.Topic = &ref.name
		}
		t, err := s.topicToDelete(ref)
		if repeated {
			err = errRepeated("topic")
		} else if err == nil {
			out.Topic, out.TopicID = &t.Name, t.ID
			err = s.cluster.DeleteTopic(ctx, t.ID)
		}
		out.ErrorCode, out.ErrorMessage = s.explain(err)
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

// topicToDelete calls an illegal name unknown, as Kafka does here.
func (s *Server) topicToDelete(ref topicRef) (*metadata.Topic, error) {
	if ref.id != (types.TopicID{}) {
		return s.topicWithID(ref.id)
	}
	state := s.cluster.State()
	if t := cmp.Or(state.Topic(ref.name), state.Restoring(ref.name)); t != nil { // deleting abandons a restore
		return t, nil
	}
	return nil, metadata.UnknownTopic(ref.name)
}
