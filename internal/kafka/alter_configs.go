package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/cluster"
)

var alterConfigsLayout = layout{structs(int8Field, stringField, structs(stringField, stringField)), boolField}

// alterConfigs replaces all the settings of each topic: what a request leaves out returns to its default.
func (s *Server) alterConfigs(ctx context.Context, c call, req *kmsg.AlterConfigsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.AlterConfigsResponse)
	for in, repeated := range distinct(req.Resources, func(r kmsg.AlterConfigsRequestResource) resource {
		return resource{r.ResourceType, r.ResourceName}
	}) {
		err := checkAlterable(c, resource{in.ResourceType, in.ResourceName}, repeated)
		if err == nil {
			err = s.replaceSettings(ctx, c, in, req.ValidateOnly)
		}
		out := kmsg.NewAlterConfigsResponseResource()
		out.ResourceType, out.ResourceName = in.ResourceType, in.ResourceName
		out.ErrorCode, out.ErrorMessage = s.explain(c, err)
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

func checkAlterable(c call, r resource, repeated bool) error {
	switch denial := c.onSettings(r); {
	case denial != nil:
		return denial
	case repeated:
		return errRepeated("resource")
	case r.kind == kmsg.ConfigResourceTypeBroker:
		return refuse(kerr.InvalidRequest, "a node's settings are fixed while it runs; restart it with the new value")
	case r.kind != kmsg.ConfigResourceTypeTopic:
		return errUnknownResource(r.kind)
	}
	return nil
}

func (s *Server) replaceSettings(ctx context.Context, c call, in kmsg.AlterConfigsRequestResource, dryRun bool) error {
	change := cluster.SettingsChange{Set: map[string]string{}, ReplaceAll: true}
	for e, repeated := range distinct(in.Configs, func(e kmsg.AlterConfigsRequestResourceConfig) string { return e.Name }) {
		if err := checkSetting(e.Name, e.Value != nil, repeated); err != nil {
			return err
		}
		change.Set[e.Name] = *e.Value
	}
	return s.alterTopic(ctx, c, in.ResourceName, change, dryRun)
}

func (s *Server) alterTopic(ctx context.Context, c call, topic string, change cluster.SettingsChange, dryRun bool) error {
	err := s.cluster.AlterTopic(ctx, topic, change, dryRun)
	if !dryRun {
		c.audit(err, "changed a topic's settings", "topic", topic, "set", change.Set, "unset", change.Unset, "unset_others", change.ReplaceAll)
	}
	return err
}

func checkSetting(key string, complete, repeated bool) error {
	switch {
	case repeated:
		return refuse(kerr.InvalidRequest, "the request names setting %q more than once", key)
	case !complete:
		return refuse(kerr.InvalidRequest, "setting %q is null; give it a value", key)
	}
	return nil
}
