package metadata

import (
	"strings"
)

// CoordinatorTopic names the internal topic whose partitions are the coordinator shards.
// Kafka's rules forbid the name, so no user can take it.
const CoordinatorTopic = "@coordinators"

const maxTopicNameLength = 249

// CheckTopicName applies Kafka's rules. They also make a name safe as part of a path.
func CheckTopicName(name string) error {
	switch {
	case name == "":
		return Refuse(ErrInvalidTopic, "a topic name cannot be empty")
	case name == "." || name == "..":
		return Refuse(ErrInvalidTopic, "a topic cannot be named %q", name)
	case len(name) > maxTopicNameLength:
		return Refuse(ErrInvalidTopic, "the topic name has %d characters; at most %d are allowed", len(name), maxTopicNameLength)
	}
	for _, c := range name {
		if !legalInName(c) {
			return Refuse(ErrInvalidTopic, "topic name %q holds %q; use only ASCII letters, digits, '.', '_' and '-'",
				name, c)
		}
	}
	return nil
}

func legalInName(c rune) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '.' || c == '_' || c == '-'
}

// collide reports whether two names differ only in '.' and '_', which metric names confuse.
func collide(a, b string) bool {
	return len(a) == len(b) && strings.ReplaceAll(a, ".", "_") == strings.ReplaceAll(b, ".", "_")
}
