package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/consumer"
	"highwater/internal/access"
)

var describeGroupsLayout = layout{values(stringField), boolField.since(3)}

func (s *Server) describeGroups(ctx context.Context, c call, req *kmsg.DescribeGroupsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DescribeGroupsResponse)
	var size described
	for name := range distinct(req.Groups, func(name string) string { return name }) {
		out := s.describeGroup(ctx, c, name, &size)
		if req.IncludeAuthorizedOperations && out.ErrorCode == 0 {
			out.AuthorizedOperations = c.operations(access.Group(name))
		}
		resp.Groups = append(resp.Groups, out)
	}
	if c.reserve(ctx, size.Load()) != nil { // The members' bytes are the groups' own, until they are encoded.
		for i := range resp.Groups {
			if out := &resp.Groups[i]; len(out.Members) > 0 {
				out.ErrorCode, out.Members = codeAskAgain, nil
			}
		}
	}
	return resp
}

func (s *Server) describeGroup(ctx context.Context, c call, name string, size *described) kmsg.DescribeGroupsResponseGroup {
	out := kmsg.NewDescribeGroupsResponseGroup()
	if out.Group, out.ErrorCode = name, s.errorCode(c.onGroup(name)); out.ErrorCode != 0 {
		return out
	}
	if size.full() {
		out.ErrorCode = codeAskAgain
		return out
	}
	switch d, err := s.groups.Describe(ctx, name); {
	case errors.Is(err, consumer.ErrGroupNotFound):
		out.State = "Dead" // Kafka's way of saying so in these versions
	case err != nil:
		out.ErrorCode = s.errorCode(err)
	default:
		out.State, out.ProtocolType, out.Protocol = d.State.String(), d.ProtocolType, d.Protocol
		for _, m := range d.Members {
			member := kmsg.NewDescribeGroupsResponseGroupMember()
			member.MemberID, member.InstanceID = m.MemberID, nullIfEmpty(m.InstanceID)
			member.ClientID, member.ClientHost = m.ClientID, m.ClientHost
			member.ProtocolMetadata, member.MemberAssignment = m.Metadata, m.Assignment
			out.Members = append(out.Members, member)
			size.Add(int64(elementBytes + len(m.MemberID) + len(m.InstanceID) + len(m.ClientID) + len(m.Metadata) + len(m.Assignment)))
		}
	}
	return out
}
