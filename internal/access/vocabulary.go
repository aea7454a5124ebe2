package access

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Operation is something that is done to a resource. Like the other enumerations here, it has the
// numbers of Kafka's protocol, and is stored and shown by name.
type Operation int8

// The operations. All is for rules, where it stands for each of the others.
const (
	All Operation = iota + 2
	Read
	Write
	Create
	Delete
	Alter
	Describe
	ClusterAction
	DescribeConfigs
	AlterConfigs
	IdempotentWrite
)

// ResourceType is a kind of thing that rules protect.
type ResourceType int8

// The types of resource.
const (
	TopicType ResourceType = iota + 2
	GroupType
	ClusterType
	TransactionalIDType
)

// Operations lists those that mean something on a type of resource, as Kafka does.
func (t ResourceType) Operations() []Operation {
	switch t {
	case TopicType:
		return []Operation{Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs}
	case GroupType:
		return []Operation{Read, Delete, Describe}
	case ClusterType:
		return []Operation{Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite}
	case TransactionalIDType:
		return []Operation{Write, Describe}
	}
	return nil
}

// Pattern says how a rule's name is compared with a resource's.
type Pattern int8

// The patterns. Match is for filters, where it selects the rules that apply to a name.
const (
	Match Pattern = iota + 2
	Literal
	Prefixed
)

// Permission says whether a rule grants or forbids.
type Permission int8

// The permissions.
const (
	Deny Permission = iota + 2
	Allow
)

var (
	operations = enum[Operation]{"operation", map[Operation]string{
		All: "all", Read: "read", Write: "write", Create: "create", Delete: "delete", Alter: "alter", Describe: "describe",
		ClusterAction: "cluster-action", DescribeConfigs: "describe-configs", AlterConfigs: "alter-configs", IdempotentWrite: "idempotent-write",
	}}
	resourceTypes = enum[ResourceType]{"resource type", map[ResourceType]string{
		TopicType: "topic", GroupType: "group", ClusterType: "cluster", TransactionalIDType: "transactional-id",
	}}
	patterns    = enum[Pattern]{"pattern", map[Pattern]string{Literal: "literal", Prefixed: "prefixed"}}
	permissions = enum[Permission]{"permission", map[Permission]string{Deny: "deny", Allow: "allow"}}
)

func (o Operation) String() string    { return operations.name(o) }
func (t ResourceType) String() string { return resourceTypes.name(t) }
func (p Pattern) String() string      { return patterns.name(p) }
func (p Permission) String() string   { return permissions.name(p) }

// MarshalText gives the name.
func (o Operation) MarshalText() ([]byte, error) { return operations.marshal(o) }

// MarshalText gives the name.
func (t ResourceType) MarshalText() ([]byte, error) { return resourceTypes.marshal(t) }

// MarshalText gives the name.
func (p Pattern) MarshalText() ([]byte, error) { return patterns.marshal(p) }

// MarshalText gives the name.
func (p Permission) MarshalText() ([]byte, error) { return permissions.marshal(p) }

// UnmarshalText takes the name, also as Kafka's tools spell it: DescribeConfigs or DESCRIBE_CONFIGS.
func (o *Operation) UnmarshalText(text []byte) error { return operations.unmarshal(o, text) }

// UnmarshalText takes the name.
func (t *ResourceType) UnmarshalText(text []byte) error { return resourceTypes.unmarshal(t, text) }

// UnmarshalText takes the name.
func (p *Pattern) UnmarshalText(text []byte) error { return patterns.unmarshal(p, text) }

// UnmarshalText takes the name.
func (p *Permission) UnmarshalText(text []byte) error { return permissions.unmarshal(p, text) }

// enum names the values of an enumeration.
type enum[T ~int8] struct {
	kind  string
	names map[T]string
}

func (e enum[T]) name(v T) string {
	if name, ok := e.names[v]; ok {
		return name
	}
	return fmt.Sprintf("%s %d", e.kind, int8(v))
}

func (e enum[T]) check(v T) error {
	if _, ok := e.names[v]; !ok {
		return fmt.Errorf("%s is none of %s", e.name(v), e.choices())
	}
	return nil
}

func (e enum[T]) choices() string { return strings.Join(slices.Sorted(maps.Values(e.names)), ", ") }

func (e enum[T]) marshal(v T) ([]byte, error) { return []byte(e.names[v]), e.check(v) }

var separators = strings.NewReplacer("-", "", "_", "")

func (e enum[T]) unmarshal(into *T, text []byte) error {
	for v, name := range e.names {
		if strings.EqualFold(separators.Replace(name), separators.Replace(string(text))) {
			*into = v
			return nil
		}
	}
	return fmt.Errorf("unknown %s %q; use one of %s", e.kind, text, e.choices())
}

// Resource is one thing that a request touches.
type Resource struct {
	Type ResourceType
	Name string
}

// ClusterName is the name of the one resource of ClusterType.
const ClusterName = "kafka-cluster"

// Cluster returns the resource that stands for the cluster as a whole.
func Cluster() Resource { return Resource{ClusterType, ClusterName} }

// Topic returns a topic as a resource.
func Topic(name string) Resource { return Resource{TopicType, name} }

// Group returns a consumer group as a resource.
func Group(id string) Resource { return Resource{GroupType, id} }

// TransactionalID returns a transactional id as a resource.
func TransactionalID(id string) Resource { return Resource{TransactionalIDType, id} }

func (r Resource) String() string {
	if r.Type == ClusterType {
		return "the cluster"
	}
	return fmt.Sprintf("%s %.255q", r.Type, r.Name)
}
