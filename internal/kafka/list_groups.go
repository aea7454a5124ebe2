package kafka

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
)

var listGroupsLayout = layout{values(stringField).since(4)}

func (s *Server) listGroups(ctx context.Context, c call, req *kmsg.ListGroupsRequest) kmsg.Response {
	wanted := map[string]bool{}
	for _, state := range req.StatesFilter {
		wanted[strings.ToLower(state)] = true
	}
	groups, err := s.groups.List(ctx)

	resp := req.ResponseKind().(*kmsg.ListGroupsResponse)
	resp.ErrorCode = s.errorCode(err)
	seesAll := c.sees(access.Cluster())
	for _, g := range groups {
		if !seesAll && !c.sees(access.Group(g.Group)) {
			continue
		}
		if state := g.State.String(); len(wanted) == 0 || wanted[strings.ToLower(state)] {
			out := kmsg.NewListGroupsResponseGroup()
			out.Group, out.ProtocolType, out.GroupState = g.Group, g.ProtocolType, state
			resp.Groups = append(resp.Groups, out)
		}
	}
	return resp
}
