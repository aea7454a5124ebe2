package kafka

import (
	"cmp"
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
	"highwater/internal/access"
)

var alterClientQuotasLayout = layout{
	structs(structs(stringField, stringField), structs(stringField, int64Field, boolField)), // entity, and changes with a float each
	boolField,
}

// alterClientQuotas makes the changes of all valid entries as one.
func (s *Server) alterClientQuotas(ctx context.Context, c call, req *kmsg.AlterClientQuotasRequest) kmsg.Response {
	denial := c.onCluster()
	parsed, refusals := make([]metadata.AlterQuota, len(req.Entries)), make([]error, len(req.Entries))
	mentions := map[string]int{}
	for i, in := range req.Entries {
		if parsed[i], refusals[i] = parseQuotaChange(in); refusals[i] == nil {
			mentions[parsed[i].User]++
		}
	}
	var changes []metadata.AlterQuota
	for i, change := range parsed {
		if refusals[i] == nil && mentions[change.User] > 1 {
			refusals[i] = errRepeated("user")
		}
		if refusals[i] = cmp.Or(denial, refusals[i]); refusals[i] == nil {
			changes = append(changes, change)
		}
	}
	err := s.changeQuotas(ctx, c, changes, req.ValidateOnly)

	resp := req.ResponseKind().(*kmsg.AlterClientQuotasResponse)
	for i, in := range req.Entries {
		var out kmsg.AlterClientQuotasResponseEntry
		for _, e := range in.Entity {
			out.Entity = append(out.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: e.Type, Name: e.Name})
		}
		out.ErrorCode, out.ErrorMessage = s.explain(c, cmp.Or(refusals[i], err))
		resp.Entries = append(resp.Entries, out)
	}
	return resp
}

func (s *Server) changeQuotas(ctx context.Context, c call, changes []metadata.AlterQuota, dryRun bool) error {
	if len(changes) == 0 {
		return nil
	}
	err := s.cluster.AlterQuotas(ctx, changes, dryRun)
	if dryRun {
		return err
	}
	for _, change := range changes {
		details := []any{"of", cmp.Or(change.User, "<default>")}
		if change.ProduceRate != nil {
			details = append(details, producerByteRate, *change.ProduceRate)
		}
		if change.FetchRate != nil {
			details = append(details, consumerByteRate, *change.FetchRate)
		}
		c.audit(err, "changed a quota", details...)
	}
	return err
}

func parseQuotaChange(in kmsg.AlterClientQuotasRequestEntry) (metadata.AlterQuota, error) {
	change := metadata.AlterQuota{User: access.DefaultUser}
	if len(in.Entity) != 1 || in.Entity[0].Type != userEntity {
		return change, refuse(kerr.InvalidRequest, "a quota belongs to a user or to the default user, not to a client id or an address")
	}
	if name := in.Entity[0].Name; name != nil {
		if err := access.CheckUserName(*name); err != nil {
			return change, refuse(kerr.InvalidRequest, "%v", err)
		}
		change.User = *name
	}
	for op, repeated := range distinct(in.Ops, func(op kmsg.AlterClientQuotasRequestEntryOp) string { return op.Key }) {
		var rate int64
		switch {
		case repeated:
			return change, errRepeated("rate")
		case op.Key != producerByteRate && op.Key != consumerByteRate:
			return change, refuse(kerr.InvalidRequest, "there is no quota %.60q; use %s or %s", op.Key, producerByteRate, consumerByteRate)
		case op.Remove:
		case op.Value < 1 || op.Value > math.MaxInt64 || op.Value != math.Trunc(op.Value):
			return change, refuse(kerr.InvalidRequest, "%s is %v; give a whole number of bytes a second, from 1", op.Key, op.Value)
		case op.Value == math.MaxInt64: // Kafka's "no limit", which as a float is one too many
			rate = math.MaxInt64
		default:
			rate = int64(op.Value)
		}
		if op.Key == producerByteRate {
			change.ProduceRate = &rate
		} else {
			change.FetchRate = &rate
		}
	}
	return change, nil
}
