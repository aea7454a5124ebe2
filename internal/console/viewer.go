package console

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/monitor"
)

type principalKey struct{}

// As returns a request as made by someone who has signed in. Any other is anonymous.
func As(r *http.Request, p access.Principal) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), principalKey{}, p))
}

// viewer is who asks. It cuts the monitor's views down to what the Kafka port would tell the same
// user. Views are shared, so it copies what it changes.
type viewer struct {
	guard     *access.Guard
	principal access.Principal
}

func (n *Node) viewerOf(r *http.Request) viewer {
	principal, _ := r.Context().Value(principalKey{}).(access.Principal)
	return viewer{n.Guard, principal}
}

// need logs a denial. It comes before any look-up, so that the answer does not tell what exists.
func (v viewer) need(op access.Operation, r access.Resource) error {
	return v.guard.Check(v.principal, op, r)
}

func (v viewer) hidesTopic(name string) bool {
	return !v.guard.Allowed(v.principal, access.Describe, access.Topic(name))
}

func (v viewer) hidesGroup(name string) bool {
	return !v.guard.Allowed(v.principal, access.Describe, access.Group(name))
}

func (v viewer) sees(s admin.Subject) bool { return monitor.Visible(v.guard, v.principal, s) }

// without is slices.DeleteFunc, but leaves items as they are.
func without[T any](items []T, hidden func(T) bool) []T {
	if !slices.ContainsFunc(items, hidden) {
		return items
	}
	return slices.DeleteFunc(slices.Clone(items), hidden)
}

// clusterAlerts keeps every alert, without the words of those that name something hidden.
func (v viewer) clusterAlerts(all []admin.Alert) []admin.Alert {
	return admin.Health{Alerts: all}.Within(v.sees).Alerts
}

// alerts is for the page of a topic or group, where one about something hidden has no place.
func (v viewer) alerts(all []admin.Alert) []admin.Alert {
	return v.clusterAlerts(without(all, func(a admin.Alert) bool { return !v.sees(a.Subject) }))
}

func (v viewer) topic(whole *monitor.Topic) *monitor.Topic {
	if !v.guard.Enforcing() {
		return whole
	}
	t := *whole
	t.Alerts, t.Partitions = v.alerts(t.Alerts), slices.Clone(t.Partitions)
	for i := range t.Partitions {
		p := &t.Partitions[i]
		p.Groups = without(p.Groups, func(g monitor.Position) bool { return v.hidesGroup(g.Group) })
	}
	return &t
}

// settings returns nil if they are hidden.
func (v viewer) settings(t *monitor.Topic) map[string]string {
	if !v.guard.Allowed(v.principal, access.DescribeConfigs, access.Topic(t.Name)) {
		return nil
	}
	settings := map[string]string{}
	maps.Copy(settings, t.Settings)
	return settings
}

// groupView is a group as a viewer sees it. If partial, its totals are withheld, as they take in hidden topics.
type groupView struct {
	monitor.GroupSummary
	partial bool
}

func (v viewer) summary(g monitor.GroupSummary) groupView {
	view := groupView{g, slices.ContainsFunc(g.Topics, v.hidesTopic)}
	view.Topics, view.Alerts = without(g.Topics, v.hidesTopic), v.alerts(g.Alerts)
	if view.partial {
		view.Lag = monitor.Lag{} // or the order of a list would tell
	}
	return view
}

type userAnswer struct {
	// Name is null on a node without --auth.
	Name *string `json:"name"`
}

func (*Node) user(_ context.Context, r *request) (any, error) {
	var a userAnswer
	if r.viewer.principal.LoggedIn() {
		a.Name = &r.viewer.principal.Name
	}
	return a, r.finish()
}
