package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
)

// adminLayout is empty because the body is JSON, which decodes into a few strings.
var adminLayout layout

// adminCall is one row of the table of Highwater's own calls. What it needs on the cluster is
// checked before serve, which asks for the rest. The request's data points into its frame.
type adminCall struct {
	method admin.Method
	needs  needs
	serve  func(context.Context, call, *admin.Request, *admin.Response) error
}

func (s *Server) adminCalls() []adminCall {
	return slices.Concat(s.statusCalls(), s.membershipCalls(), s.scrubCalls(), s.transactionCalls(), s.restoreCalls())
}

// AdminMethods lists Highwater's own calls, of which ApiVersions shows only the envelope.
func AdminMethods() (methods []admin.Method) {
	for _, a := range new(Server).adminCalls() {
		methods = append(methods, a.method)
	}
	return methods
}

// serveCall gives a call its handler, which bounds its own time.
func serveCall[Args, Result any](method admin.Call[Args, Result], n needs, serve func(context.Context, call, Args) (Result, error)) adminCall {
	return serveDataCall(method, n, func(ctx context.Context, c call, args Args, _ []byte) (Result, error) { return serve(ctx, c, args) })
}

func serveDataCall[Args, Result any](method admin.Call[Args, Result], n needs, serve func(context.Context, call, Args, []byte) (Result, error)) adminCall {
	return adminCall{method.Method, n, func(ctx context.Context, c call, req *admin.Request, resp *admin.Response) error {
		// An argument that only a newer client knows may be what keeps the call from doing harm.
		var args Args
		d := json.NewDecoder(bytes.NewReader(req.Args))
		d.DisallowUnknownFields()
		if err := d.Decode(&args); err != nil {
			return refuse(kerr.InvalidRequest, "the arguments of %s: %v", method.Method, err)
		}
		result, err := serve(ctx, c, args, req.Data)
		if err == nil {
			resp.Result, err = json.Marshal(result)
		}
		return err
	}}
}

// within bounds the time of a call's handler.
func (a adminCall) within(limit time.Duration) adminCall {
	serve := a.serve
	a.serve = func(ctx context.Context, c call, req *admin.Request, resp *admin.Response) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return serve(ctx, c, req, resp)
	}
	return a
}

// admin answers Highwater's own calls.
func (s *Server) admin(ctx context.Context, c call, req *admin.Request) kmsg.Response {
	resp := req.ResponseKind().(*admin.Response)
	if code, message := s.explain(c, s.runCall(ctx, c, req, resp)); code != 0 {
		resp.ErrorCode, resp.ErrorMessage = code, *message
	}
	return resp
}

func (s *Server) runCall(ctx context.Context, c call, req *admin.Request, resp *admin.Response) error {
	for _, a := range s.adminCalls() {
		if a.method != req.Method {
			continue
		}
		if c.needs = a.needs; a.needs.cluster != 0 {
			if err := c.onCluster(); err != nil {
				return err
			}
		}
		return a.serve(ctx, c, req, resp)
	}
	return refuse(kerr.UnsupportedVersion, "this node does not know the call %q; it may be older than the client", req.Method)
}
