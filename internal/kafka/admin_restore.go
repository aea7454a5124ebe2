package kafka

func (s *Server) restoreCalls() []adminCall { return nil }
