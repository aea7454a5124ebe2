package kafka

import (
	"bytes"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/consumer/membership"
)

var joinGroupLayout = layout{
	stringField, int32Field, int32Field.since(1), // group, session and rebalance timeouts
	stringField, stringField.since(5), // member, instance
	stringField, structs(stringField, bytesField), // protocol type, protocols
	stringField.since(8), // reason
}

// The first versions of JoinGroup that have each of these.
const (
	joinRebalanceTimeoutVersion = 1
	joinMemberIDRequiredVersion = 4
	joinNullProtocolVersion     = 7
	joinSkipAssignmentVersion   = 9
)

func (s *Server) joinGroup(ctx context.Context, c call, req *kmsg.JoinGroupRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.JoinGroupResponse)
	if resp.ErrorCode = s.errorCode(c.onGroup(req.Group)); resp.ErrorCode != 0 {
		return resp
	}
	join := membership.JoinRequest{
		Identity:          identity(req.MemberID, req.InstanceID),
		ClientID:          c.clientID,
		ClientHost:        "/" + c.host, // as Kafka shows it
		SessionTimeout:    time.Duration(req.SessionTimeoutMillis) * time.Millisecond,
		RebalanceTimeout:  time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond,
		ProtocolType:      req.ProtocolType,
		TakesInvitation:   req.Version >= joinMemberIDRequiredVersion,
		CanSkipAssignment: req.Version >= joinSkipAssignmentVersion,
	}
	if req.Version < joinRebalanceTimeoutVersion {
		join.RebalanceTimeout = join.SessionTimeout
	}
	for _, p := range req.Protocols {
		join.Protocols = append(join.Protocols, membership.Protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
	}
	joined := s.groups.Join(ctx, req.Group, join)

	resp.ErrorCode = s.errorCode(joined.Err)
	resp.MemberID, resp.Generation = joined.MemberID, int32(joined.Generation)
	resp.LeaderID, resp.SkipAssignment = joined.LeaderID, joined.SkipAssignment
	resp.ProtocolType = nullIfEmpty(joined.ProtocolType)
	if joined.Err == nil || req.Version < joinNullProtocolVersion {
		resp.Protocol = &joined.Protocol
	}
	for _, m := range joined.Members {
		out := kmsg.NewJoinGroupResponseMember()
		out.MemberID, out.InstanceID, out.ProtocolMetadata = m.MemberID, nullIfEmpty(m.InstanceID), m.Metadata
		resp.Members = append(resp.Members, out)
	}
	return resp
}

func identity(memberID string, instanceID *string) membership.Identity {
	return membership.Identity{MemberID: memberID, InstanceID: emptyIfNull(instanceID)}
}

func emptyIfNull(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func nullIfEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
