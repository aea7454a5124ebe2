package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
)

var (
	saslHandshakeLayout    = layout{stringField}
	saslAuthenticateLayout = layout{bytesField}

	// A session has no lifetime, so no client tries to log in again on the same connection.
	errNoLoginWanted = refuse(kerr.IllegalSaslState, "this connection needs no login: it has had one, or the node runs without --auth")
	errLoginOrder    = refuse(kerr.IllegalSaslState, "a login is one SaslHandshake, and then SaslAuthenticate")
)

func (s *Server) saslHandshake(_ context.Context, c call, req *kmsg.SASLHandshakeRequest) kmsg.Response {
	resp, session := req.ResponseKind().(*kmsg.SASLHandshakeResponse), c.session
	if !session.mustLogIn(s.guard) {
		resp.ErrorCode = s.errorCode(errNoLoginWanted)
		return resp
	}
	resp.SupportedMechanisms = access.SASLMechanisms(session.encrypted)
	if session.login != nil {
		session.failure = errLoginOrder
	} else if session.login = s.guard.BeginLogin(session.principal, req.Mechanism, session.encrypted); session.login == nil {
		session.failure = refuse(kerr.UnsupportedSaslMechanism, "the mechanism is not offered")
	}
	session.bare, resp.ErrorCode = req.Version == 0, s.errorCode(session.failure)
	return resp
}

func (s *Server) saslAuthenticate(ctx context.Context, c call, req *kmsg.SASLAuthenticateRequest) kmsg.Response {
	resp, session := req.ResponseKind().(*kmsg.SASLAuthenticateResponse), c.session
	switch {
	case !session.mustLogIn(s.guard):
		resp.ErrorCode, resp.ErrorMessage = s.explain(c, errNoLoginWanted)
		return resp
	case session.login == nil:
		session.failure = errLoginOrder
	default:
		resp.SASLAuthBytes, session.failure = session.step(ctx, req.SASLAuthBytes)
	}
	resp.ErrorCode, resp.ErrorMessage = s.explain(c, session.failure)
	return resp
}

func (s *session) step(ctx context.Context, message []byte) ([]byte, error) {
	reply, principal, err := s.login.Step(ctx, string(message))
	if err != nil {
		return nil, err
	}
	if principal.LoggedIn() {
		s.principal, s.login = principal, nil
	}
	return []byte(reply), nil
}
