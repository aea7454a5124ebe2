package kafka

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
	"highwater/internal/access"
	"highwater/internal/cluster"
	"highwater/internal/types"
)

var metadataLayout = layout{
	structs(uuidField.since(10), stringField),
	boolField.since(4), boolField.since(8).until(10), boolField.since(8), // auto-creation, authorized operations
}

// topicRef is how a Metadata request names a topic: by id if that is not zero, or else by name.
type topicRef struct {
	id   types.TopicID
	name string
}

func refOf(t kmsg.MetadataRequestTopic) topicRef {
	if t.Topic == nil || t.TopicID != [16]byte{} {
		return topicRef{id: t.TopicID}
	}
	return topicRef{name: *t.Topic}
}

func (s *Server) metadata(ctx context.Context, c call, req *kmsg.MetadataRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.MetadataResponse)
	topics, missing := s.findTopics(ctx, c, req)
	brokers := s.cluster.Brokers()
	for _, n := range brokers {
		b := kmsg.NewMetadataResponseBroker()
		b.NodeID = int32(n.ID)
		b.Host, b.Port, b.Rack = locate(n)
		resp.Brokers = append(resp.Brokers, b)
	}
	resp.ClusterID, resp.ControllerID = new(s.cluster.ID()), int32(s.cluster.Controller())
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = c.operations(access.Cluster())
	}
	for t := range distinct(topics, func(t *metadata.Topic) types.TopicID { return t.ID }) {
		out := kmsg.NewMetadataResponseTopic()
		out.Topic, out.TopicID = &t.Name, t.ID
		out.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
		for p := range out.Partitions {
			out.Partitions[p] = s.partitionMetadata(t, types.PartitionID(p), brokers)
		}
		if req.IncludeTopicAuthorizedOperations {
			out.AuthorizedOperations = c.operations(access.Topic(t.Name))
		}
		resp.Topics = append(resp.Topics, out)
	}
	resp.Topics = append(resp.Topics, missing...)
	return resp
}

// findTopics returns the topics that req asks for, and the answers for those that do not exist or are denied.
func (s *Server) findTopics(ctx context.Context, c call, req *kmsg.MetadataRequest) (found []*metadata.Topic, missing []kmsg.MetadataResponseTopic) {
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		return c.visibleTopics(s.cluster.State()), nil
	}
	// Before version 4 a request could not decline.
	create := s.settings.AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < 4)
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for in := range distinct(req.Topics, refOf) {
		ref := refOf(in)
		t, err := s.findTopic(ctx, c, ref, create)
		if err == nil {
			found = append(found, t)
			continue
		}
		out := kmsg.NewMetadataResponseTopic()
		out.ErrorCode, out.TopicID = s.errorCode(err), ref.id
		if ref.id == (types.TopicID{}) || req.Version < 12 { // only from 12 may the name be null
			out.Topic = &ref.name
		}
		missing = append(missing, out)
	}
	return found, missing
}

func (s *Server) topicWithID(id types.TopicID) (*metadata.Topic, error) {
	if t := s.cluster.State().TopicByID(id); t != nil {
		return t, nil
	}
	return nil, refuse(kerr.UnknownTopicID, "no topic has the id %s", id)
}

func (s *Server) findTopic(ctx context.Context, c call, ref topicRef, create bool) (*metadata.Topic, error) {
	if ref.id != (types.TopicID{}) {
		t, err := s.topicWithID(ref.id)
		if err != nil {
			return nil, err
		}
		return t, c.onTopicByID(t)
	}
	if err := c.onTopic(ref.name); err != nil {
		return nil, err
	}
	t, err := s.topicNamed(ref.name)
	if !create || !errors.Is(err, metadata.ErrUnknownTopic) {
		return t, err
	}
	if err = cmp.Or(c.onNewTopic(ref.name), ctx.Err()); err == nil {
		t, err = s.createTopic(ctx, c, cluster.TopicSpec{Name: ref.name, Partitions: -1, ReplicationFactor: -1}, false)
	}
	switch s.errorCode(err) {
	case kerr.TopicAlreadyExists.Code, kerr.NotController.Code, kerr.RequestTimedOut.Code:
		return nil, refuse(kerr.LeaderNotAvailable, "the topic is being created") // on which clients ask again
	}
	return t, err
}

// topicNamed tells a name that no topic has from one that no topic can have.
func (s *Server) topicNamed(name string) (*metadata.Topic, error) {
	if t := s.cluster.State().Topic(name); t != nil {
		return t, nil
	}
	if err := metadata.CheckTopicName(name); err != nil {
		return nil, err
	}
	return nil, metadata.UnknownTopic(name)
}

func (s *Server) partitionMetadata(t *metadata.Topic, p types.PartitionID, brokers []metadata.Node) kmsg.MetadataResponseTopicPartition {
	listed := func(id types.NodeID) bool {
		return slices.ContainsFunc(brokers, func(n metadata.Node) bool { return n.ID == id })
	}
	leadership := s.cluster.Leadership(t, p)
	out := kmsg.NewMetadataResponseTopicPartition()
	out.Partition, out.Leader, out.LeaderEpoch = int32(p), int32(leadership.Leader), int32(leadership.Epoch)
	if !listed(leadership.Leader) { // a client could not reach a leader whose address it lacks
		out.Leader, out.ErrorCode = int32(types.NoNode), kerr.LeaderNotAvailable.Code
	}
	for _, id := range t.Partitions[p].Replicas {
		out.Replicas = append(out.Replicas, int32(id))
		if !listed(id) {
			out.OfflineReplicas = append(out.OfflineReplicas, int32(id))
		}
	}
	for _, id := range leadership.ISR {
		out.ISR = append(out.ISR, int32(id))
	}
	return out
}

// locate returns where clients find a node. Its address was checked when it registered.
func locate(n metadata.Node) (host string, port int32, rack *string) {
	host, portText, _ := net.SplitHostPort(n.Address)
	number, _ := strconv.ParseUint(portText, 10, 16)
	if n.Rack != "" {
		rack = &n.Rack
	}
	return host, int32(number), rack
}
