package kafka

import (
	"context"

	"highwater/internal/access"
	"highwater/internal/admin"
)

func (s *Server) scrubCalls() []adminCall {
	return []adminCall{serveCall(admin.Scrub, needs{cluster: access.Alter}, s.scrub)}
}

func (s *Server) scrub(ctx context.Context, c call, args admin.ScrubArgs) (admin.ScrubStatus, error) {
	status, err := s.cluster.Scrub(ctx, args)
	if err != nil {
		return status, err
	}
	// The same call asks for progress, which is not worth a line each time.
	if last := s.lastScrub.Swap(&args); last == nil || *last != args {
		c.audit(nil, "ran a scrub", "id", args.ID, "topic", args.Topic)
	}
	return status, nil
}
