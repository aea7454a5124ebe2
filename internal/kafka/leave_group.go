package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/consumer/membership"
)

var leaveGroupLayout = layout{
	stringField, stringField.until(2), // group, member
	structs(stringField, stringField, stringField.since(5)).since(3), // member, instance, reason
}

// leaveSeveralVersion is the first LeaveGroup that has a list of members, with an error for each.
const leaveSeveralVersion = 3

func (s *Server) leaveGroup(ctx context.Context, _ call, req *kmsg.LeaveGroupRequest) kmsg.Response {
	var leaving []membership.Identity
	if req.Version < leaveSeveralVersion {
		leaving = append(leaving, identity(req.MemberID, nil))
	}
	for _, m := range req.Members {
		leaving = append(leaving, identity(m.MemberID, m.InstanceID))
	}
	outcomes, err := s.groups.Leave(ctx, req.Group, leaving)

	resp := req.ResponseKind().(*kmsg.LeaveGroupResponse)
	switch {
	case err != nil:
		resp.ErrorCode = s.errorCode(err)
	case req.Version < leaveSeveralVersion:
		resp.ErrorCode = s.errorCode(outcomes[0])
	default:
		for i, m := range req.Members {
			out := kmsg.NewLeaveGroupResponseMember()
			out.MemberID, out.InstanceID, out.ErrorCode = m.MemberID, m.InstanceID, s.errorCode(outcomes[i])
			resp.Members = append(resp.Members, out)
		}
	}
	return resp
}
