package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var deleteGroupsLayout = layout{values(stringField)}

func (s *Server) deleteGroups(ctx context.Context, c call, req *kmsg.DeleteGroupsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DeleteGroupsResponse)
	var deletions []func()
	for name := range distinct(req.Groups, func(name string) string { return name }) {
		i, out := len(resp.Groups), kmsg.NewDeleteGroupsResponseGroup()
		out.Group = name
		resp.Groups = append(resp.Groups, out)
		deletions = append(deletions, func() { resp.Groups[i].ErrorCode = s.errorCode(s.deleteGroup(ctx, c, name)) })
	}
	concurrently(deletions)
	return resp
}

func (s *Server) deleteGroup(ctx context.Context, c call, name string) error {
	if err := c.onGroup(name); err != nil {
		return err
	}
	err := s.groups.Delete(ctx, name)
	c.audit(err, "deleted a group", "group", name)
	return err
}
