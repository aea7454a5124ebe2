package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var apiVersionsLayout = layout{stringField.since(3), stringField.since(3)}

func (s *Server) apiVersions(_ context.Context, _ call, req *kmsg.ApiVersionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ApiVersionsResponse)
	for i := range s.apis {
		resp.ApiKeys = append(resp.ApiKeys, s.apis[i].versionRange())
	}
	return resp
}

// unsupportedAPIVersions tells a newer client which versions of ApiVersions to try, in the
// layout of version 0.
func unsupportedAPIVersions(apiVersions *api) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode = kerr.UnsupportedVersion.Code
	resp.ApiKeys = append(resp.ApiKeys, apiVersions.versionRange())
	return resp
}

func (a *api) versionRange() kmsg.ApiVersionsResponseApiKey {
	r := kmsg.NewApiVersionsResponseApiKey()
	r.ApiKey, r.MinVersion, r.MaxVersion = a.key, a.minVersion, a.maxVersion
	return r
}
