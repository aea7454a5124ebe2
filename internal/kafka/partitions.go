package kafka

import (
	"iter"
	"slices"

	"highwater/fsm/metadata"
	"highwater/internal/types"
)

// topicWith returns the topic of a partition that exists.
func (s *Server) topicWith(name string, p types.PartitionID) (*metadata.Topic, error) {
	t := s.cluster.State().Topic(name)
	switch {
	case t == nil:
		return nil, metadata.UnknownTopic(name)
	case !t.Has(p):
		return nil, metadata.UnknownPartition(t, p)
	}
	return t, nil
}

// partitionsOrAll yields the topics and partitions of a request, each once. A null list means all.
func partitionsOrAll[T any](state *metadata.State, topics []T, split func(T) (string, []int32)) iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		if topics != nil {
			for name, partitions := range byTopic(topics, split) {
				if !yield(name, slices.Compact(slices.Sorted(slices.Values(partitions)))) {
					return
				}
			}
			return
		}
		for _, t := range state.Topics() {
			partitions := make([]int32, len(t.Partitions))
			for p := range partitions {
				partitions[p] = int32(p)
			}
			if !yield(t.Name, partitions) {
				return
			}
		}
	}
}
