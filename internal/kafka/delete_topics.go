package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
	"highwater/internal/access"
	"highwater/internal/types"
)

var deleteTopicsLayout = layout{values(stringField).until(5), structs(stringField, uuidField).since(6), int32Field}

func (s *Server) deleteTopics(ctx context.Context, c call, req *kmsg.DeleteTopicsRequest) kmsg.Response {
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
		t, err := s.topicToDelete(c, ref)
		if repeated {
			err = errRepeated("topic")
		} else if err == nil {
			out.Topic, out.TopicID = &t.Name, t.ID
			err = s.cluster.DeleteTopic(ctx, t.ID)
			c.audit(err, "deleted a topic", "topic", t.Name, "id", t.ID)
		}
		out.ErrorCode, out.ErrorMessage = s.explain(c, err)
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

// topicToDelete calls an illegal name unknown, as Kafka does here. The right to delete on the
// cluster covers every topic.
func (s *Server) topicToDelete(c call, ref topicRef) (*metadata.Topic, error) {
	anyTopic := c.may(access.Delete, access.Cluster())
	if ref.id != (types.TopicID{}) {
		t, err := s.topicWithID(ref.id)
		if err == nil && !anyTopic {
			err = c.onTopicByID(t)
		}
		return t, err
	}
	state := s.cluster.State()
	t := cmp.Or(state.Topic(ref.name), state.Restoring(ref.name)) // deleting abandons a restore
	// A client that may describe the topic learns that there is none, even if it may not delete it.
	if !anyTopic && (t != nil || !c.sees(access.Topic(ref.name))) {
		if err := cmp.Or(c.onTopic(ref.name), c.require(access.Describe, access.Topic(ref.name))); err != nil {
			return nil, err
		}
	}
	if t == nil {
		return nil, metadata.UnknownTopic(ref.name)
	}
	return t, nil
}
