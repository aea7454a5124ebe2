package access

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"
)

const (
	// Wildcard stands for every name, host or user, where a rule has it literally.
	Wildcard = "*"
	// UserPrefix begins each principal in a rule.
	UserPrefix = "User:"

	maxResourceNameBytes = 1024
)

// Rule is one of Kafka's ACLs.
type Rule struct {
	Principal    string       `json:"principal"` // User:NAME or User:*
	Host         string       `json:"host"`      // an IP address or *
	Permission   Permission   `json:"permission"`
	Operation    Operation    `json:"operation"`
	ResourceType ResourceType `json:"resource_type"`
	Pattern      Pattern      `json:"pattern"`
	Name         string       `json:"name"`
}

// Validate refuses a malformed rule. Unlike Kafka, it also refuses one whose principal or host no
// client can have: a denial that never applies looks like protection.
func (r Rule) Validate() error {
	if err := cmp.Or(
		resourceTypes.check(r.ResourceType), patterns.check(r.Pattern), operations.check(r.Operation), permissions.check(r.Permission),
	); err != nil {
		return err
	}
	user, isUser := strings.CutPrefix(r.Principal, UserPrefix)
	_, isAddress := parseHost(r.Host)
	switch {
	case r.Name == "":
		return errors.New("a rule needs the name of a resource; * stands for all")
	case len(r.Name) > maxResourceNameBytes:
		return fmt.Errorf("the name of the resource has %d bytes; at most %d are allowed", len(r.Name), maxResourceNameBytes)
	case !utf8.ValidString(r.Name):
		return fmt.Errorf("the name of the resource, %q, is not UTF-8", r.Name)
	case r.ResourceType == ClusterType && r.Name != ClusterName:
		return fmt.Errorf("the cluster's name in a rule is %s, not %q", ClusterName, r.Name)
	case !isUser:
		return fmt.Errorf("principal %.255q is not User:NAME or User:*", r.Principal)
	case r.Host != Wildcard && (!isAddress || strings.Contains(r.Host, "%")):
		return fmt.Errorf("host %.255q is not an IP address or *", r.Host)
	}
	return checkName(user)
}

// Compare orders rules by resource, and then by principal.
func (r Rule) Compare(o Rule) int {
	return cmp.Or(
		cmp.Compare(r.ResourceType, o.ResourceType), cmp.Compare(r.Name, o.Name), cmp.Compare(r.Pattern, o.Pattern),
		cmp.Compare(r.Principal, o.Principal), cmp.Compare(r.Host, o.Host),
		cmp.Compare(r.Operation, o.Operation), cmp.Compare(r.Permission, o.Permission),
	)
}

func (r Rule) String() string {
	return fmt.Sprintf("%s %s from %s to %s %s %s %q", r.Permission, r.Principal, r.Host, r.Operation, r.Pattern, r.ResourceType, r.Name)
}

// covers reports whether the rule's name and pattern take in a resource's name.
func (r Rule) covers(name string) bool {
	if r.Pattern == Prefixed {
		return strings.HasPrefix(name, r.Name)
	}
	return r.Name == name || r.Name == Wildcard
}

// parseHost gives all spellings of an address one value.
func parseHost(text string) (netip.Addr, bool) {
	address, err := netip.ParseAddr(text)
	return address.Unmap().WithZone(""), err == nil
}

// Filter selects rules. A field that is zero or nil selects any.
type Filter struct {
	Principal, Host *string
	Permission      Permission
	Operation       Operation
	ResourceType    ResourceType
	Pattern         Pattern
	Name            *string
}

// Selects reports whether the filter takes in a rule.
func (f Filter) Selects(r Rule) bool {
	named := anyOr(f.Pattern, r.Pattern) && (f.Name == nil || *f.Name == r.Name)
	if f.Pattern == Match {
		named = f.Name == nil || r.covers(*f.Name)
	}
	return named && (f.Principal == nil || *f.Principal == r.Principal) && (f.Host == nil || *f.Host == r.Host) &&
		anyOr(f.Permission, r.Permission) && anyOr(f.Operation, r.Operation) && anyOr(f.ResourceType, r.ResourceType)
}

func anyOr[T ~int8](wanted, v T) bool { return wanted == 0 || wanted == v }
