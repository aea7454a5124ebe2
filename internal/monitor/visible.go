package monitor

import (
	"highwater/fsm/metadata"
	"highwater/internal/access"
	"highwater/internal/admin"
)

// Visible reports whether a user may know of an alert's subject. The coordinators' topic is part
// of the cluster, and no secret.
func Visible(guard *access.Guard, user access.Principal, s admin.Subject) bool {
	return (s.Topic == "" || s.Topic == metadata.CoordinatorTopic || guard.Allowed(user, access.Describe, access.Topic(s.Topic))) &&
		(s.Group == "" || guard.Allowed(user, access.Describe, access.Group(s.Group)))
}
