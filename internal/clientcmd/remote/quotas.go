package remote

import (
	"context"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka's words in the quota APIs.
const (
	userEntity       = "user"
	producerByteRate = "producer_byte_rate"
	consumerByteRate = "consumer_byte_rate"
)

// Quota holds the rates that are set for a user, in bytes a second. The default has no User.
type Quota struct {
	User         *string `json:"user"`
	ProducerRate *int64  `json:"producer_byte_rate"`
	ConsumerRate *int64  `json:"consumer_byte_rate"`
}

// Quotas returns all quotas, the default first.
func (c *Cluster) Quotas(ctx context.Context) ([]Quota, error) {
	return Ask(ctx, c, func(ctx context.Context, node kmsg.Requestor) ([]Quota, error) {
		req := kmsg.NewPtrDescribeClientQuotasRequest()
		req.Components = []kmsg.DescribeClientQuotasRequestComponent{{EntityType: userEntity, MatchType: kmsg.QuotasMatchTypeAny}}
		req.Strict = true
		resp, err := req.RequestWith(ctx, node)
		if err != nil {
			return nil, err
		}
		quotas := make([]Quota, len(resp.Entries))
		for i, entry := range resp.Entries {
			for _, e := range entry.Entity {
				quotas[i].User = e.Name
			}
			for _, v := range entry.Values {
				rate := int64(math.MaxInt64) // which a float cannot hold
				if v.Value < math.MaxInt64 {
					rate = int64(v.Value)
				}
				switch v.Key {
				case producerByteRate:
					quotas[i].ProducerRate = &rate
				case consumerByteRate:
					quotas[i].ConsumerRate = &rate
				}
			}
		}
		return quotas, Refused(resp.ErrorCode, resp.ErrorMessage)
	})
}

// AlterQuota keeps a rate that is nil, and removes one that is 0.
func (c *Cluster) AlterQuota(ctx context.Context, change Quota) error {
	entry := kmsg.AlterClientQuotasRequestEntry{Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: userEntity, Name: change.User}}}
	for key, rate := range map[string]*int64{producerByteRate: change.ProducerRate, consumerByteRate: change.ConsumerRate} {
		if rate != nil {
			entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Value: float64(*rate), Remove: *rate == 0})
		}
	}
	return c.Insist(ctx, func(ctx context.Context, node kmsg.Requestor) error {
		req := kmsg.NewPtrAlterClientQuotasRequest()
		req.Entries = append(req.Entries, entry)
		resp, err := req.RequestWith(ctx, node)
		if err != nil {
			return err
		}
		if len(resp.Entries) != 1 {
			return fmt.Errorf("the node answered for %d quotas instead of one", len(resp.Entries))
		}
		return Refused(resp.Entries[0].ErrorCode, resp.Entries[0].ErrorMessage)
	})
}
