package kafka

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/consumer/membership"
)

var syncGroupLayout = layout{
	stringField, int32Field, stringField, stringField.since(3), // group, generation, member, instance
	stringField.since(5), stringField.since(5), // protocol type, protocol
	structs(stringField, bytesField),
}

func (s *Server) syncGroup(ctx context.Context, c call, req *kmsg.SyncGroupRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.SyncGroupResponse)
	if resp.ErrorCode = s.errorCode(c.onGroup(req.Group)); resp.ErrorCode != 0 {
		return resp
	}
	assignments := make(map[string][]byte, len(req.GroupAssignment))
	for _, a := range req.GroupAssignment {
		assignments[a.MemberID] = bytes.Clone(a.MemberAssignment)
	}
	synced := s.groups.Sync(ctx, req.Group, membership.SyncRequest{
		Identity:     identity(req.MemberID, req.InstanceID),
		Generation:   membership.Generation(req.Generation),
		ProtocolType: emptyIfNull(req.ProtocolType),
		Protocol:     emptyIfNull(req.Protocol),
		Assignments:  assignments,
	})
	if resp.ErrorCode = s.errorCode(synced.Err); synced.Err == nil {
		resp.ProtocolType, resp.Protocol, resp.MemberAssignment = &synced.ProtocolType, &synced.Protocol, synced.Assignment
	}
	return resp
}
