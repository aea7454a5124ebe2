package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/consumer/membership"
)

var heartbeatLayout = layout{stringField, int32Field, stringField, stringField.since(3)} // group, generation, member, instance

func (s *Server) heartbeat(ctx context.Context, c call, req *kmsg.HeartbeatRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.HeartbeatResponse)
	err := c.onGroup(req.Group)
	if err == nil {
		err = s.groups.Heartbeat(ctx, req.Group, identity(req.MemberID, req.InstanceID), membership.Generation(req.Generation))
	}
	resp.ErrorCode = s.errorCode(err)
	return resp
}
