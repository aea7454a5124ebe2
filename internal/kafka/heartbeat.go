package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/consumer/membership"
)

var heartbeatLayout = layout{stringField, int32Field, stringField, stringField.since(3)} // group, generation, member, instance

func (s *Server) heartbeat(ctx context.Context, _ call, req *kmsg.HeartbeatRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.HeartbeatResponse)
	who := identity(req.MemberID, req.InstanceID)
	resp.ErrorCode = s.errorCode(s.groups.Heartbeat(ctx, req.Group, who, membership.Generation(req.Generation)))
	return resp
}
