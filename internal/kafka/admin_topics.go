package kafka

import (
	"context"

	"highwater/internal/admin"
)

func (s *Server) confirmTopics(ctx context.Context, _ struct{}) (topics []admin.ConfirmedTopic, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	state, err := s.cluster.ConfirmedState(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range state.Topics() {
		topics = append(topics, admin.ConfirmedTopic{Name: t.Name, ID: t.ID, Partitions: len(t.Partitions)})
	}
	return topics, nil
}
