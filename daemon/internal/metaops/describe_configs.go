package metaops

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// DescribeConfigs answers from ZooKeeper, so it shows a change as soon as that
// is written. Outside a broker no broker's file is known: a broker is
// described by its overrides alone, and a topic's defaults are Kafka's.
func (o Ops) DescribeConfigs(ctx context.Context, request *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	response := &kmsg.DescribeConfigsResponse{Version: request.Version}

	resources := make([]resource, len(request.Resources))
	for i, wanted := range request.Resources {
		resources[i] = resource{wanted.ResourceType, wanted.ResourceName}
	}
	view, readErr := o.readForConfigs(ctx, resources)
	var topicConfigs map[string]zkclient.Node
	if readErr == nil {
		topicConfigs, readErr = o.readForTopics(ctx, topicNames(resources), topicConfigPath)
	}
	if readErr == nil && o.Local != nil {
		readErr = o.catchUp(ctx, resources, view, topicConfigs)
	}
	for i, wanted := range request.Resources {
		answer := kmsg.DescribeConfigsResponseResource{ResourceType: wanted.ResourceType, ResourceName: wanted.ResourceName}
		err := readErr
		if err == nil {
			answer.Configs, err = o.describe(ctx, resources[i], view, topicConfigs[wanted.ResourceName])
			answer.Configs = asRequested(answer.Configs, wanted.ConfigNames, request)
		}
		answer.ErrorCode, answer.ErrorMessage = outcome(err)
		response.Resources = append(response.Resources, answer)
	}
	return response
}

// catchUp puts in force what is about to be described, without waiting for the notice. Commands
// take a broker that shows a change for one that acts on it.
func (o Ops) catchUp(ctx context.Context, resources []resource, view configView, topicConfigs map[string]zkclient.Node) error {
	var stale []zkstore.Entity
	for _, r := range resources {
		entity, err := view.locate(r)
		if err != nil {
			continue // its answer says why
		}
		if r.isTopic() {
			if overrides, err := zkstore.DecodeConfig(topicConfigs[r.name].Data); err == nil && !o.Local.HasTopicOverrides(r.name, overrides) {
				stale = append(stale, entity)
			}
		} else if entity == zkstore.DefaultBrokerEntity || entity == zkstore.BrokerEntity(o.Self) {
			stale = append(stale, entity)
		}
	}
	return o.Session.ReloadConfigs(ctx, o.Local, slices.Compact(slices.Sorted(slices.Values(stale))))
}

// configView is what describing and altering settings both start from.
type configView struct {
	settings *config.Broker
	topics   map[string]zkclient.Node
}

func (o Ops) readForConfigs(ctx context.Context, resources []resource) (view configView, err error) {
	if err = o.Session.Sync(ctx); err != nil {
		return view, err
	}
	if view.settings, err = o.settings(ctx); err != nil {
		return view, err
	}
	view.topics, err = o.readForTopics(ctx, topicNames(resources), zkstore.TopicPath)
	return view, err
}

// locate finds where the resource's overrides are kept.
func (v configView) locate(r resource) (zkstore.Entity, error) {
	entity, err := r.entity()
	if err == nil && r.isTopic() && !v.topics[r.name].Exists {
		err = unknownTopic(r.name)
	}
	return entity, err
}

func topicNames(resources []resource) []string {
	var names []string
	for _, r := range resources {
		if r.isTopic() {
			names = append(names, r.name)
		}
	}
	return names
}

func (o Ops) describe(ctx context.Context, r resource, view configView, topicConfig zkclient.Node) ([]config.Entry, error) {
	entity, err := view.locate(r)
	source := kmsg.ConfigSourceDynamicBrokerConfig
	switch {
	case err != nil:
		return nil, err
	case r.isTopic():
		overrides, err := zkstore.DecodeConfig(topicConfig.Data)
		if err != nil {
			return nil, fmt.Errorf("znode %s: %w", entity.Path(), err)
		}
		return view.settings.DescribeTopic(overrides), nil
	case entity == zkstore.DefaultBrokerEntity:
		source = kmsg.ConfigSourceDynamicDefaultBrokerConfig
	case o.Local == nil:
	case entity == zkstore.BrokerEntity(o.Self):
		return view.settings.Describe(), nil
	default:
		return nil, meta.Refuse(kerr.InvalidRequest, "This is broker %d; ask broker %s for its own settings.", o.Self, r.name)
	}
	overrides, err := o.Session.EntityConfig(ctx, entity)
	return config.DescribeOverrides(overrides, source), err
}

func asRequested(entries []config.Entry, names []string, request *kmsg.DescribeConfigsRequest) []config.Entry {
	if len(names) > 0 {
		entries = slices.DeleteFunc(entries, func(entry config.Entry) bool { return !slices.Contains(names, entry.Name) })
	}
	for i := range entries {
		if !request.IncludeSynonyms {
			entries[i].ConfigSynonyms = nil
		}
		if !request.IncludeDocumentation {
			entries[i].Documentation = nil
		}
	}
	return entries
}
