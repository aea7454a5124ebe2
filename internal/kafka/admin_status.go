package kafka

import (
	"context"
	"slices"

	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/monitor"
)

func (s *Server) statusCalls() []adminCall {
	return []adminCall{
		adminCall{admin.DescribeTopic, needs{topic: access.Describe}, s.topicStatus}.within(lookupTimeout),
		{admin.DescribeCluster, needs{cluster: access.Describe}, s.clusterStatus},
		serveCall(admin.CheckHealth, needs{cluster: access.Describe}, s.checkHealth),
		serveCall(admin.MaxBatchBytes, needs{topic: access.Write}, s.maxBatchBytes),
		// Each confirmation is a write to the metadata log, so it is not for just any user.
		serveCall(admin.ConfirmTopics, needs{cluster: access.Describe}, s.confirmTopics).within(lookupTimeout),
	}
}

func (s *Server) topicStatus(ctx context.Context, c call, req *admin.Request, resp *admin.Response) (err error) {
	if err := c.onTopic(req.Topic); err != nil {
		return err
	}
	resp.Topic, err = s.cluster.DescribeTopic(ctx, req.Topic)
	if err == nil && !c.may(access.DescribeConfigs, access.Topic(req.Topic)) {
		resp.Topic.Settings = nil
	}
	return err
}

func (s *Server) clusterStatus(_ context.Context, c call, _ *admin.Request, resp *admin.Response) error {
	status := s.cluster.Describe()
	status.ShortTopics = slices.DeleteFunc(status.ShortTopics, func(t admin.ShortTopic) bool { return !c.sees(access.Topic(t.Topic)) })
	status.Auth = c.guard.Enforcing()
	resp.Cluster = status
	return nil
}

func (s *Server) checkHealth(ctx context.Context, c call, _ struct{}) (admin.Health, error) {
	health, err := s.monitor.Health(ctx)
	return health.Within(func(about admin.Subject) bool { return monitor.Visible(c.guard, c.principal, about) }), err
}

func (s *Server) maxBatchBytes(_ context.Context, c call, args admin.TopicArgs) (int, error) {
	if err := c.onTopic(args.Topic); err != nil {
		return 0, err
	}
	t, err := s.topicNamed(args.Topic)
	if err != nil {
		return 0, err
	}
	return int(s.settings.TopicDefaults.With(t.Settings).MaxMessageBytes), nil
}

func (s *Server) confirmTopics(ctx context.Context, c call, _ struct{}) (topics []admin.ConfirmedTopic, err error) {
	state, err := s.cluster.ConfirmedState(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range c.visibleTopics(state) {
		topics = append(topics, admin.ConfirmedTopic{Name: t.Name, ID: t.ID, Partitions: len(t.Partitions)})
	}
	return topics, nil
}
