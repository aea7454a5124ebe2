package kafka

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
	"highwater/internal/access"
)

// A rule and a filter have the same fields: the resource's type, name and pattern, and then
// principal, host, operation and permission.
var (
	describeACLsLayout = layout{int8Field, stringField, int8Field.since(1), stringField, stringField, int8Field, int8Field}
	createACLsLayout   = layout{structs(describeACLsLayout...)}
	deleteACLsLayout   = createACLsLayout
)

// maxFilters bounds the work of one DeleteAcls, which holds every rule against each filter.
const maxFilters = 1000

// describeACLs answers from this node's copy of the rules, which is the one that it decides by.
func (s *Server) describeACLs(_ context.Context, c call, req *kmsg.DescribeACLsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeACLsResponse)
	filter, err := filterOf(kmsg.DeleteACLsRequestFilter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	})
	if resp.ErrorCode, resp.ErrorMessage = s.explain(c, cmp.Or(c.onCluster(), err)); resp.ErrorCode != 0 {
		return resp
	}
	var last access.Rule
	for _, r := range s.cluster.Policy().Select(filter) { // which keeps each resource's together
		if r.ResourceType != last.ResourceType || r.Name != last.Name || r.Pattern != last.Pattern {
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: kmsg.ACLResourceType(r.ResourceType), ResourceName: r.Name, ResourcePatternType: kmsg.ACLResourcePatternType(r.Pattern),
			})
		}
		out := &resp.Resources[len(resp.Resources)-1]
		out.ACLs = append(out.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: r.Principal, Host: r.Host, Operation: kmsg.ACLOperation(r.Operation), PermissionType: kmsg.ACLPermissionType(r.Permission),
		})
		last = r
	}
	return resp
}

// createACLs adds the rules that are valid in one change.
func (s *Server) createACLs(ctx context.Context, c call, req *kmsg.CreateACLsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	outcomes := changeValid(c, req.Creations, ruleOf, func(rules []access.Rule) error {
		err := s.cluster.AddRules(ctx, rules)
		for _, r := range rules {
			c.audit(err, "added a rule", "rule", r.String())
		}
		return err
	})

	resp := req.ResponseKind().(*kmsg.CreateACLsResponse)
	resp.Results = make([]kmsg.CreateACLsResponseResult, len(req.Creations))
	for i := range resp.Results {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = s.explain(c, outcomes[i])
	}
	return resp
}

// deleteACLs deletes what the valid filters select in one change.
func (s *Server) deleteACLs(ctx context.Context, c call, req *kmsg.DeleteACLsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	var deleted [][]access.Rule
	outcomes := changeValid(c, req.Filters, filterOf, func(filters []access.Filter) (err error) {
		deleted, err = s.deleteRules(ctx, c, filters)
		return err
	})

	resp := req.ResponseKind().(*kmsg.DeleteACLsResponse)
	resp.Results = make([]kmsg.DeleteACLsResponseResult, len(req.Filters))
	for i := range resp.Results {
		out := &resp.Results[i]
		if out.ErrorCode, out.ErrorMessage = s.explain(c, outcomes[i]); out.ErrorCode != 0 {
			continue
		}
		for _, r := range deleted[0] {
			out.MatchingACLs = append(out.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: kmsg.ACLResourceType(r.ResourceType), ResourceName: r.Name, ResourcePatternType: kmsg.ACLResourcePatternType(r.Pattern),
				Principal: r.Principal, Host: r.Host, Operation: kmsg.ACLOperation(r.Operation), PermissionType: kmsg.ACLPermissionType(r.Permission),
			})
		}
		deleted = deleted[1:]
	}
	return resp
}

// changeValid makes one change of the items that are valid, if the caller may, and returns each item's outcome.
func changeValid[Asked, Item any](c call, asked []Asked, parse func(Asked) (Item, error), change func([]Item) error) []error {
	if denial := c.onCluster(); denial != nil {
		return slices.Repeat([]error{denial}, len(asked))
	}
	var valid []Item
	outcomes := make([]error, len(asked))
	for i, in := range asked {
		var item Item
		if item, outcomes[i] = parse(in); outcomes[i] == nil {
			valid = append(valid, item)
		}
	}
	if len(valid) > 0 {
		err := change(valid)
		for i := range outcomes {
			outcomes[i] = cmp.Or(outcomes[i], err)
		}
	}
	return outcomes
}

func (s *Server) deleteRules(ctx context.Context, c call, filters []access.Filter) ([][]access.Rule, error) {
	if len(filters) > maxFilters {
		return nil, refuse(kerr.PolicyViolation, "a request takes at most %d filters, not %d", maxFilters, len(filters))
	}
	// The reply lists a rule under each filter that selects it, so overlaps would multiply it.
	var expected [][]access.Rule
	listed := 0
	for _, f := range filters {
		selected := s.cluster.Policy().Select(f)
		if expected, listed = append(expected, selected), listed+len(selected); listed > metadata.MaxRules {
			return nil, refuse(kerr.PolicyViolation, "the filters select more than %d rules, counting repeats; send fewer at once", metadata.MaxRules)
		}
	}
	deleted, err := s.cluster.DeleteRules(ctx, filters)
	if err == nil {
		expected = deleted
	}
	all := slices.Concat(expected...)
	slices.SortFunc(all, access.Rule.Compare)
	for _, r := range slices.Compact(all) {
		c.audit(err, "deleted a rule", "rule", r.String())
	}
	return deleted, err
}

func ruleOf(in kmsg.CreateACLsRequestCreation) (access.Rule, error) {
	rule := access.Rule{
		ResourceType: access.ResourceType(in.ResourceType), Name: in.ResourceName, Pattern: access.Pattern(in.ResourcePatternType),
		Principal: in.Principal, Host: in.Host, Operation: access.Operation(in.Operation), Permission: access.Permission(in.PermissionType),
	}
	if err := rule.Validate(); err != nil {
		return rule, refuse(kerr.InvalidRequest, "%v", err)
	}
	return rule, nil
}

// filterOf refuses Kafka's UNKNOWN, which is 0, and must not pass for a filter's "any".
func filterOf(in kmsg.DeleteACLsRequestFilter) (access.Filter, error) {
	if in.ResourceType == 0 || in.ResourcePatternType == 0 || in.Operation == 0 || in.PermissionType == 0 {
		return access.Filter{}, refuse(kerr.InvalidRequest, "the filter has an unknown resource type, pattern, operation or permission")
	}
	return access.Filter{
		ResourceType: unlessAny[access.ResourceType](in.ResourceType), Name: in.ResourceName, Pattern: unlessAny[access.Pattern](in.ResourcePatternType),
		Principal: in.Principal, Host: in.Host,
		Operation: unlessAny[access.Operation](in.Operation), Permission: unlessAny[access.Permission](in.PermissionType),
	}, nil
}

// unlessAny turns Kafka's ANY, which is 1 in each enumeration, into a filter's zero.
func unlessAny[Ours, Kafkas ~int8](v Kafkas) Ours {
	if v == 1 {
		return 0
	}
	return Ours(v)
}
