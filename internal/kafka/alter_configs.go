package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/cluster"
)

var alterConfigsLayout = layout{structs(int8Field, stringField, structs(stringField, stringField)), boolField}

// alterConfigs replaces all the settings of each topic: what a request leaves out returns to its default.
func (s *Server) alterConfigs(ctx context.Context, _ call, req *kmsg.AlterConfigsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.AlterConfigsResponse)
	for in, repeated := range distinct(req.Resources, func(r kmsg.AlterConfigsRequestResource) resource {
		return resource{r.ResourceType, r.ResourceName}
	}) {
		err := checkAlterable(in.ResourceType, repeated)
		if err == nil {
			err = s.replaceSettings(ctx, in, req.ValidateOnly)
		}
		out := kmsg.NewAlterConfigsResponseResource()
		out.ResourceType, out.ResourceName = in.ResourceType, in.ResourceName
		out.ErrorCode, out.ErrorMessage = s.explain(err)
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

func checkAlterable(kind kmsg.ConfigResourceType, repeated bool) error {
	switch {
	case repeated:
		return errRepeated("resource")
	case kind == kmsg.ConfigResourceTypeBroker:
		return refuse(kerr.InvalidRequest, "a node's settings are fixed while it runs; restart it with the new value")
	case kind != kmsg.ConfigResourceTypeTopic:
		return errUnknownResource(kind)
	}
	return nil
}

func (s *Server) replaceSettings(ctx context.Context, in kmsg.AlterConfigsRequestResource, dryRun bool) error {
	change := cluster.SettingsChange{Set: map[string]string{}, ReplaceAll: true}
	for c, repeated := range distinct(in.Configs, func(c kmsg.AlterConfigsRequestResourceConfig) string { return c.Name }) {
		if err := checkSetting(c.Name, c.Value != nil, repeated); err != nil {
			return err
		}
		change.Set[c.Name] = *c.Value
	}
	return s.cluster.AlterTopic(ctx, in.ResourceName, change, dryRun)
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
