package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
)

// adminLayout is empty because the body is JSON, which decodes into a few strings.
var adminLayout layout

// adminCall serves one admin.Call. Its data points into the request's frame.
type adminCall struct {
	method admin.Method
	serve  func(ctx context.Context, args json.RawMessage, data []byte) (any, error)
}

// serveCall gives a call its handler, which bounds its own time.
func serveCall[Args, Result any](c admin.Call[Args, Result], serve func(context.Context, Args) (Result, error)) adminCall {
	return serveDataCall(c, func(ctx context.Context, args Args, _ []byte) (Result, error) { return serve(ctx, args) })
}

func serveDataCall[Args, Result any](c admin.Call[Args, Result], serve func(context.Context, Args, []byte) (Result, error)) adminCall {
	return adminCall{c.Method, func(ctx context.Context, encoded json.RawMessage, data []byte) (any, error) {
		// An argument that only a newer client knows may be what keeps the call from doing harm.
		var args Args
		d := json.NewDecoder(bytes.NewReader(encoded))
		d.DisallowUnknownFields()
		if err := d.Decode(&args); err != nil {
			return nil, refuse(kerr.InvalidRequest, "the arguments of %s: %v", c.Method, err)
		}
		return serve(ctx, args, data)
	}}
}

// admin answers Highwater's own calls.
func (s *Server) admin(ctx context.Context, _ call, req *admin.Request) kmsg.Response {
	resp := req.ResponseKind().(*admin.Response)
	var err error
	switch req.Method {
	case admin.DescribeTopic:
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		resp.Topic, err = s.cluster.DescribeTopic(ctx, req.Topic)
	case admin.DescribeCluster:
		resp.Cluster = s.cluster.Describe()
	default:
		resp.Result, err = s.runCall(ctx, req)
	}
	if code, message := s.explain(err); err != nil {
		resp.ErrorCode, resp.ErrorMessage = code, *message
	}
	return resp
}

func (s *Server) runCall(ctx context.Context, req *admin.Request) (json.RawMessage, error) {
	for _, c := range slices.Concat(s.membershipCalls(), s.scrubCalls(), s.healthCalls(), s.transactionCalls(), s.restoreCalls()) {
		if c.method == req.Method {
			result, err := c.serve(ctx, req.Args, req.Data)
			if err != nil {
				return nil, err
			}
			return json.Marshal(result)
		}
	}
	return nil, refuse(kerr.UnsupportedVersion, "this node does not know the call %q; it may be older than the client", req.Method)
}
