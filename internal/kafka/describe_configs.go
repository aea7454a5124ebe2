package kafka

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/settings"
)

var describeConfigsLayout = layout{
	structs(int8Field, stringField, values(stringField)),
	boolField.since(1), boolField.since(3), // synonyms, documentation
}

var configSources = map[settings.Source]kmsg.ConfigSource{
	settings.SourceDefault: kmsg.ConfigSourceDefaultConfig,
	settings.SourceNode:    kmsg.ConfigSourceStaticBrokerConfig,
	settings.SourceTopic:   kmsg.ConfigSourceDynamicTopicConfig,
}

var configTypes = map[settings.Kind]kmsg.ConfigType{
	settings.KindBool:   kmsg.ConfigTypeBoolean,
	settings.KindInt:    kmsg.ConfigTypeInt,
	settings.KindLong:   kmsg.ConfigTypeLong,
	settings.KindDouble: kmsg.ConfigTypeDouble,
	settings.KindString: kmsg.ConfigTypeString,
	settings.KindList:   kmsg.ConfigTypeList,

	settings.KindPassword: kmsg.ConfigTypePassword,
}

// resource is a thing that has settings.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

// onSettings takes whatever is not a topic for a part of the cluster.
func (c call) onSettings(r resource) error {
	if r.kind == kmsg.ConfigResourceTypeTopic {
		return c.onTopic(r.name)
	}
	return c.onCluster()
}

func errUnknownResource(kind kmsg.ConfigResourceType) error {
	return refuse(kerr.InvalidRequest, "resource type %d has no settings; only topics and brokers do", kind)
}

func (s *Server) describeConfigs(ctx context.Context, c call, req *kmsg.DescribeConfigsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DescribeConfigsResponse)
	refusal := c.reserveConfigs(ctx, len(req.Resources))
	for in := range distinct(req.Resources, func(r kmsg.DescribeConfigsRequestResource) resource {
		return resource{r.ResourceType, r.ResourceName}
	}) {
		out := kmsg.NewDescribeConfigsResponseResource()
		out.ResourceType, out.ResourceName = in.ResourceType, in.ResourceName
		var all []settings.Description
		r := resource{in.ResourceType, in.ResourceName}
		err := cmp.Or(c.onSettings(r), refusal)
		if err == nil {
			all, err = s.settingsOf(r)
		}
		out.ErrorCode, out.ErrorMessage = s.explain(c, err)
		for _, d := range all {
			if len(in.ConfigNames) == 0 || slices.Contains(in.ConfigNames, d.Key) {
				out.Configs = append(out.Configs, describeConfig(req, in.ResourceType, d))
			}
		}
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

func (s *Server) settingsOf(r resource) ([]settings.Description, error) {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		t, err := s.topicNamed(r.name)
		if err != nil {
			return nil, err
		}
		return s.settings.TopicDefaults.Describe(t.Settings), nil
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return nil, errUnknownResource(r.kind)
	case r.name == "": // the values set for all brokers at run time, of which there are none
		return nil, nil
	case r.name != strconv.Itoa(int(s.cluster.Self())):
		return nil, refuse(kerr.InvalidRequest, "this is node %d; ask node %q itself for its settings", s.cluster.Self(), r.name)
	}
	return s.settings.Describe(), nil
}

func describeConfig(req *kmsg.DescribeConfigsRequest, of kmsg.ConfigResourceType, d settings.Description) kmsg.DescribeConfigsResponseResourceConfig {
	c := kmsg.NewDescribeConfigsResponseResourceConfig()
	c.Name, c.Value, c.Source, c.ConfigType = d.Key, &d.Value, configSources[d.Source], configTypes[d.Kind]
	c.IsDefault, c.ReadOnly = d.Source == settings.SourceDefault, of == kmsg.ConfigResourceTypeBroker
	if req.IncludeDocumentation {
		c.Documentation = &d.Doc
	}
	if d.Kind == settings.KindPassword {
		c.Value, c.IsSensitive = nil, true
	} else if req.IncludeSynonyms { // the value in force, and then the built-in one that it overrides
		c.ConfigSynonyms = append(c.ConfigSynonyms, synonym(d.Key, d.Value, d.Source))
		if !c.IsDefault {
			c.ConfigSynonyms = append(c.ConfigSynonyms, synonym(d.Key, d.Default, settings.SourceDefault))
		}
	}
	return c
}

func synonym(key, value string, source settings.Source) kmsg.DescribeConfigsResponseResourceConfigConfigSynonym {
	s := kmsg.NewDescribeConfigsResponseResourceConfigConfigSynonym()
	s.Name, s.Value, s.Source = key, &value, configSources[source]
	return s
}
