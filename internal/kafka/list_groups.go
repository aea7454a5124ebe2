package kafka

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var listGroupsLayout = layout{values(stringField).since(4)}

func (s *Server) listGroups(ctx context.Context, _ call, req *kmsg.ListGroupsRequest) kmsg.Response {
	wanted := map[string]bool{}
	for _, state := range req.StatesFilter {
		wanted[strings.ToLower(state)] = true
	}
	groups, err := s.groups.List(ctx)

	resp := req.ResponseKind().(*kmsg.ListGroupsResponse)
	resp.ErrorCode = s.errorCode(err)
	for _, g := range groups {
		if state := g.State.String(); len(wanted) == 0 || wanted[strings.ToLower(state)] {
			out := kmsg.NewListGroupsResponseGroup()
			out.Group, out.ProtocolType, out.GroupState = g.Group, g.ProtocolType, state
			resp.Groups = append(resp.Groups, out)
		}
	}
	return resp
}
