package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
)

var describeClientQuotasLayout = layout{structs(stringField, int8Field, stringField), boolField}

// Kafka's kinds of entity. Only users have quotas here.
const (
	userEntity     = "user"
	clientIDEntity = "client-id"
	ipEntity       = "ip"
)

func (s *Server) describeClientQuotas(_ context.Context, c call, req *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeClientQuotasResponse)
	err := c.onCluster()
	if err == nil {
		err = checkQuotaFilter(req.Components)
	}
	if resp.ErrorCode, resp.ErrorMessage = s.explain(c, err); err != nil {
		return resp
	}
	// A null list would mean an error.
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
	for _, q := range s.meters.policy().Quotas {
		if selectsQuota(req, q.User) {
			resp.Entries = append(resp.Entries, describeQuota(q))
		}
	}
	return resp
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	for in, repeated := range distinct(components, func(c kmsg.DescribeClientQuotasRequestComponent) string { return c.EntityType }) {
		switch {
		case in.EntityType == "":
			return refuse(kerr.InvalidRequest, "a type of entity is empty")
		case repeated:
			return errRepeated("type of entity")
		case !slices.Contains([]string{userEntity, clientIDEntity, ipEntity}, in.EntityType):
			return refuse(kerr.UnsupportedVersion, "%q is not a type of entity; use %s", in.EntityType, userEntity)
		case in.EntityType == ipEntity && len(components) > 1:
			return refuse(kerr.InvalidRequest, "a filter by %s cannot have other components", ipEntity)
		case in.MatchType < kmsg.QuotasMatchTypeExact || in.MatchType > kmsg.QuotasMatchTypeAny:
			return refuse(kerr.InvalidRequest, "the match type is %d; use 0, 1 or 2", in.MatchType)
		case (in.MatchType == kmsg.QuotasMatchTypeExact) != (in.Match != nil):
			return refuse(kerr.InvalidRequest, "an exact match needs a name, and the other kinds take none")
		}
	}
	return nil
}

func selectsQuota(req *kmsg.DescribeClientQuotasRequest, user string) bool {
	if len(req.Components) != 1 {
		return len(req.Components) == 0 && !req.Strict
	}
	switch filter := req.Components[0]; {
	case filter.EntityType != userEntity:
		return false
	case filter.MatchType == kmsg.QuotasMatchTypeAny:
		return true
	case user == access.DefaultUser:
		return filter.MatchType == kmsg.QuotasMatchTypeDefault
	default:
		return filter.Match != nil && *filter.Match == user
	}
}

func describeQuota(q access.Quota) kmsg.DescribeClientQuotasResponseEntry {
	entry := kmsg.DescribeClientQuotasResponseEntry{Entity: []kmsg.DescribeClientQuotasResponseEntryEntity{{Type: userEntity}}}
	if q.User != access.DefaultUser {
		entry.Entity[0].Name = &q.User
	}
	add := func(key string, rate int64) {
		if rate > 0 {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: float64(rate)})
		}
	}
	add(producerByteRate, q.ProduceRate)
	add(consumerByteRate, q.FetchRate)
	return entry
}
