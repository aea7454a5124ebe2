package kafka

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/cluster"
	"highwater/internal/settings"
)

var incrementalAlterConfigsLayout = layout{structs(int8Field, stringField, structs(stringField, int8Field, stringField)), boolField}

type settingEdit = kmsg.IncrementalAlterConfigsRequestResourceConfig

func (s *Server) incrementalAlterConfigs(ctx context.Context, c call, req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.IncrementalAlterConfigsResponse)
	for in, repeated := range distinct(req.Resources, func(r kmsg.IncrementalAlterConfigsRequestResource) resource {
		return resource{r.ResourceType, r.ResourceName}
	}) {
		err := checkAlterable(c, resource{in.ResourceType, in.ResourceName}, repeated)
		if err == nil {
			err = s.editSettings(ctx, c, in.ResourceName, in.Configs, req.ValidateOnly)
		}
		out := kmsg.NewIncrementalAlterConfigsResponseResource()
		out.ResourceType, out.ResourceName = in.ResourceType, in.ResourceName
		out.ErrorCode, out.ErrorMessage = s.explain(c, err)
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

func (s *Server) editSettings(ctx context.Context, c call, topic string, edits []settingEdit, dryRun bool) error {
	change := cluster.SettingsChange{Set: map[string]string{}}
	for e, repeated := range distinct(edits, func(e settingEdit) string { return e.Name }) {
		err := checkSetting(e.Name, e.Value != nil || e.Op == kmsg.IncrementalAlterConfigOpDelete, repeated)
		if err != nil {
			return err
		}
		switch e.Op {
		case kmsg.IncrementalAlterConfigOpSet:
			change.Set[e.Name] = *e.Value
		case kmsg.IncrementalAlterConfigOpDelete:
			change.Unset = append(change.Unset, e.Name)
		case kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract:
			if change.Set[e.Name], err = s.editedList(topic, e); err != nil {
				return err
			}
		default:
			return refuse(kerr.InvalidRequest, "operation %d on %q is unknown; use set, delete, append or subtract", e.Op, e.Name)
		}
	}
	return s.alterTopic(ctx, c, topic, change, dryRun)
}

// editedList returns the value of a list setting after items are appended to it or subtracted from it.
func (s *Server) editedList(topic string, e settingEdit) (string, error) {
	all, err := s.settingsOf(resource{kmsg.ConfigResourceTypeTopic, topic})
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(all, func(d settings.Description) bool { return d.Key == e.Name && d.Kind == settings.KindList })
	if i < 0 {
		return "", refuse(kerr.InvalidConfig, "%q is not a list setting, so it can only be set or deleted", e.Name)
	}
	items, given := listItems(all[i].Value), listItems(*e.Value)
	if e.Op == kmsg.IncrementalAlterConfigOpAppend {
		items = append(items, given...)
	} else {
		items = slices.DeleteFunc(items, func(item string) bool { return slices.Contains(given, item) })
	}
	slices.Sort(items)
	return strings.Join(slices.Compact(items), ","), nil
}

func listItems(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}
