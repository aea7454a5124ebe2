package kafka

import "highwater/internal/admin"

func (s *Server) scrubCalls() []adminCall {
	return []adminCall{serveCall(admin.Scrub, s.cluster.Scrub)}
}
