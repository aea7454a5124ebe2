package kafka

func (s *Server) scrubCalls() []adminCall { return nil }
