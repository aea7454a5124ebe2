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

func (s *Server) leaveGroup(ctx context.Context, c call, req *kmsg.LeaveGroupRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.LeaveGroupResponse)
	if resp.ErrorCode = s.errorCode(c.onGroup(req.Group)); resp.ErrorCode != 0 {
		return resp
	}
	var leaving []membership.Identity
	if req.Version < leaveSeveralVersion {
		leaving = append(leaving, identity(req.MemberID, nil))
	}
	for _, m := range req.Members {
		leaving = append(leaving, identity(m.MemberID, m.InstanceID))
	}
	switch outcomes, err := s.groups.Leave(ctx, req.Group, leaving); {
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
