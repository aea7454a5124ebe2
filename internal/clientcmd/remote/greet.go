package remote

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const maxGreetingReply = 64 << 10

// exchange sends a request of a version without tagged fields, and reads its reply.
func exchange(conn io.ReadWriter, request kmsg.Request, reply kmsg.Response) error {
	const correlationID = 0x4857
	// A node that refuses our certificate hangs up, but says why first. So read even if the write fails.
	_, writeErr := conn.Write(new(kmsg.RequestFormatter).AppendRequest(nil, request, correlationID))
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil || writeErr != nil {
		return cmp.Or(err, writeErr)
	}
	size := binary.BigEndian.Uint32(head[:])
	switch {
	case string(head[:5]) == "HTTP/":
		return errHTTP
	case size < 4 || size > maxGreetingReply || binary.BigEndian.Uint32(head[4:]) != correlationID:
		return errNotKafka
	}
	body := make([]byte, size-4)
	if _, err := io.ReadFull(conn, body); err != nil {
		return err
	}
	reply.SetVersion(request.GetVersion())
	if reply.ReadFrom(body) != nil {
		return errNotKafka
	}
	return nil
}

// ping exchanges ApiVersions v0, which every Kafka server answers from memory, and to anyone. It
// reports whether the server knows SASL.
func ping(conn io.ReadWriter) (knowsSASL bool, err error) {
	var reply kmsg.ApiVersionsResponse
	// This frame's length, 10, is a newline, so an HTTP server refuses it without waiting for more.
	err = exchange(conn, kmsg.NewPtrApiVersionsRequest(), &reply)
	return slices.ContainsFunc(reply.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
		return api.ApiKey == kmsg.SASLHandshake.Int16()
	}), err
}

// greet pings a new connection and signs in. It returns a *barrierError if the node will not have us.
//
// A Kafka client takes a node that wants a password for one that has failed, as both hang up, and
// tries until its time is over. Asking here gives the reason at once.
func (s Security) greet(ctx context.Context, conn io.ReadWriter, address string) error {
	knowsSASL, err := ping(conn)
	if err != nil || s.SASL == nil && (s.hasCertificate() || !knowsSASL) {
		return err
	}
	offer := kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-512"}
	if s.SASL != nil {
		offer.Mechanism = s.SASL.Name()
	}
	answer := kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code}
	if knowsSASL {
		if err := exchange(conn, &offer, &answer); err != nil {
			return err
		}
	}
	switch wanted := answer.ErrorCode != kerr.IllegalSaslState.Code; {
	case s.SASL == nil && !wanted:
		return nil
	case s.SASL == nil:
		return barred("serves only users who sign in",
			"give --sasl-user with --sasl-password-file or HIGHWATER_SASL_PASSWORD, or --tls-cert with --tls-key")
	case !wanted && s.hasCertificate():
		return barred("takes no password on top of a certificate", "leave out either --sasl-user or --tls-cert")
	case !wanted:
		return barred("takes no password, as it runs without --auth", "leave out --sasl-user")
	case answer.ErrorCode != 0:
		return barred("does not offer "+offer.Mechanism, "set --sasl-mechanism to one of "+strings.Join(answer.SupportedMechanisms, ", "))
	}
	return s.signIn(ctx, conn, address)
}

func (s Security) signIn(ctx context.Context, conn io.ReadWriter, address string) error {
	session, message, err := s.SASL.Authenticate(ctx, address)
	if err != nil {
		return err
	}
	for done := false; !done; {
		var reply kmsg.SASLAuthenticateResponse
		if err := exchange(conn, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}, &reply); err != nil {
			return err
		}
		switch reply.ErrorCode {
		case 0:
		case kerr.SaslAuthenticationFailed.Code:
			return barred("knows no user \""+s.User+"\" with this password for "+s.SASL.Name(),
				"check --sasl-user and the password, or have an administrator look at `highwater user list`")
		default:
			return Refused(reply.ErrorCode, reply.ErrorMessage)
		}
		if done, message, err = session.Challenge(reply.SASLAuthBytes); err != nil {
			return barred("could not prove that it knows the user ("+err.Error()+")", "check that --brokers names your cluster")
		}
	}
	return nil
}
