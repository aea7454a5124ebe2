package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
)

var describeUserScramCredentialsLayout = layout{structs(stringField)}

// describeUserScramCredentials gives mechanisms and iterations, and never a salt or a key.
func (s *Server) describeUserScramCredentials(_ context.Context, c call, req *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeUserSCRAMCredentialsResponse)
	if resp.ErrorCode, resp.ErrorMessage = s.explain(c, c.onCluster()); resp.ErrorCode != 0 {
		return resp
	}
	policy := s.cluster.Policy()
	var names []string
	for _, u := range req.Users {
		names = append(names, u.Name)
	}
	if len(names) == 0 {
		for _, u := range policy.Users {
			names = append(names, u.Name)
		}
	}
	for name, repeated := range distinct(names, func(name string) string { return name }) {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
		switch user := policy.User(name); {
		case repeated:
			result.ErrorCode, result.ErrorMessage = s.explain(c, refuse(kerr.DuplicateResource, "the request names this user more than once"))
		case user == nil:
			result.ErrorCode, result.ErrorMessage = s.explain(c, metadata.Refuse(metadata.ErrUnknownUser, "user %.255q does not exist", name))
		default:
			for _, credential := range user.Credentials {
				result.CredentialInfos = append(result.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
					Mechanism: int8(credential.Mechanism), Iterations: int32(credential.Iterations),
				})
			}
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}
