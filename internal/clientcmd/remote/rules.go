package remote

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
)

// Rules returns all access rules in order, as the first node to answer has them. It needs no quorum.
func (c *Cluster) Rules(ctx context.Context) ([]access.Rule, error) {
	return Ask(ctx, c, func(ctx context.Context, node kmsg.Requestor) ([]access.Rule, error) {
		request := kmsg.NewPtrDescribeACLsRequest()
		request.ResourceType, request.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
		request.Operation, request.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
		reply, err := request.RequestWith(ctx, node)
		if err != nil {
			return nil, err
		}
		rules := []access.Rule{}
		for _, r := range reply.Resources {
			for _, a := range r.ACLs {
				rules = append(rules, access.Rule{
					ResourceType: access.ResourceType(r.ResourceType), Name: r.ResourceName, Pattern: access.Pattern(r.ResourcePatternType),
					Principal: a.Principal, Host: a.Host, Operation: access.Operation(a.Operation), Permission: access.Permission(a.PermissionType),
				})
			}
		}
		slices.SortFunc(rules, access.Rule.Compare)
		return rules, Refused(reply.ErrorCode, reply.ErrorMessage)
	})
}

// AddRules adds the rules that are not there yet.
func (c *Cluster) AddRules(ctx context.Context, rules []access.Rule) error {
	return c.Insist(ctx, func(ctx context.Context, node kmsg.Requestor) error {
		request := kmsg.NewPtrCreateACLsRequest()
		for _, r := range rules {
			request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
				ResourceType: kmsg.ACLResourceType(r.ResourceType), ResourceName: r.Name, ResourcePatternType: kmsg.ACLResourcePatternType(r.Pattern),
				Principal: r.Principal, Host: r.Host, Operation: kmsg.ACLOperation(r.Operation), PermissionType: kmsg.ACLPermissionType(r.Permission),
			})
		}
		reply, err := request.RequestWith(ctx, node)
		if err != nil {
			return err
		}
		for _, result := range reply.Results {
			err = cmp.Or(err, Refused(result.ErrorCode, result.ErrorMessage))
		}
		return err
	})
}

// DeleteRules deletes the rules that the filters select, and returns them in order.
func (c *Cluster) DeleteRules(ctx context.Context, filters []access.Filter) ([]access.Rule, error) {
	const wireAny = 1 // in each enumeration, where a filter has 0
	deleted := []access.Rule{}
	err := c.Change(ctx, func(ctx context.Context, node kmsg.Requestor) error {
		request := kmsg.NewPtrDeleteACLsRequest()
		for _, f := range filters {
			request.Filters = append(request.Filters, kmsg.DeleteACLsRequestFilter{
				ResourceType: kmsg.ACLResourceType(cmp.Or(f.ResourceType, wireAny)), ResourceName: f.Name,
				ResourcePatternType: kmsg.ACLResourcePatternType(cmp.Or(f.Pattern, wireAny)), Principal: f.Principal, Host: f.Host,
				Operation: kmsg.ACLOperation(cmp.Or(f.Operation, wireAny)), PermissionType: kmsg.ACLPermissionType(cmp.Or(f.Permission, wireAny)),
			})
		}
		reply, err := request.RequestWith(ctx, node)
		if err != nil {
			return err
		}
		for _, result := range reply.Results {
			err = cmp.Or(err, Refused(result.ErrorCode, result.ErrorMessage))
			for _, r := range result.MatchingACLs {
				err = cmp.Or(err, Refused(r.ErrorCode, r.ErrorMessage))
				deleted = append(deleted, access.Rule{
					ResourceType: access.ResourceType(r.ResourceType), Name: r.ResourceName, Pattern: access.Pattern(r.ResourcePatternType),
					Principal: r.Principal, Host: r.Host, Operation: access.Operation(r.Operation), Permission: access.Permission(r.PermissionType),
				})
			}
		}
		return err
	})
	slices.SortFunc(deleted, access.Rule.Compare)
	return slices.Compact(deleted), err
}
