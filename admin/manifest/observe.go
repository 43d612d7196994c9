package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/admin"
	"klamm/daemon/client"
)

// topicsPerRequest keeps answers about topics to a few megabytes.
const topicsPerRequest = 1000

// observed is the cluster as it was read. Any read that fails is an error, so what is not here is absent.
type observed struct {
	cluster  *client.Cluster
	objects  objects
	owners   map[string]string // nil where prefixes stand in
	layout   *client.Layout
	moving   map[string]bool // topics
	warnings []string
}

// errNoACLs is a cluster whose brokers enforce none, and so show none.
var errNoACLs = kerr.SecurityDisabled

func (o *observed) add(found *object) {
	found.owner, o.objects[found.objectID] = o.owners[found.ownerKey()], found
}

func (o *observed) read(ctx context.Context, k kind) error {
	err := map[kind]func(context.Context) error{
		kindSetting: o.readSettings, kindTopic: o.readTopics, kindACL: o.readACLs, kindQuota: o.readQuotas, kindUser: o.readUsers,
	}[k](ctx)
	if err != nil {
		return fmt.Errorf("cannot read the cluster's %ss: %w", k, err)
	}
	return nil
}

func observe(ctx context.Context, cluster *client.Cluster) (*observed, error) {
	owners, err := cluster.Owners(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read the owners: %w", err)
	}
	layout, err := cluster.Layout(ctx, nil)
	return &observed{cluster: cluster, objects: objects{}, owners: owners, layout: layout, moving: map[string]bool{}}, err
}

// readTopics counts a partition that is being moved as having its target's replicas.
func (o *observed) readTopics(ctx context.Context) error {
	moves, err := o.cluster.Moves(ctx)
	if err != nil {
		return err
	}
	topics := slices.DeleteFunc(slices.Clone(o.layout.Topics), func(topic client.Topic) bool { return topic.Internal })
	for _, topic := range topics {
		var factors []int
		for _, p := range topic.Partitions {
			if move, moving := moves[client.Partition{Topic: topic.Name, Index: p.Index}]; moving {
				p.Replicas, o.moving[topic.Name] = move.Target(), true
			}
			factors = append(factors, len(p.Replicas))
		}
		values := map[string]string{partitionsKey: strconv.Itoa(len(topic.Partitions))}
		if len(factors) > 0 {
			if values[factorKey] = strconv.Itoa(slices.Min(factors)); slices.Max(factors) > slices.Min(factors) {
				values[factorKey] += " to " + strconv.Itoa(slices.Max(factors))
			}
		}
		o.add(&object{objectID: objectID{kindTopic, topic.Name}, values: values, topic: topic})
	}
	for some := range slices.Chunk(topics, topicsPerRequest) {
		if err := o.readOverrides(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

// readOverrides asks for no synonyms, which would take several times as long.
func (o *observed) readOverrides(ctx context.Context, topics []client.Topic) error {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic.Name})
	}
	response, err := request.RequestWith(ctx, o.cluster)
	if err != nil {
		return err
	}
	for _, resource := range response.Resources {
		id := objectID{kindTopic, resource.ResourceName}
		topic := o.objects[id]
		if err := client.Refusal(resource.ErrorCode, resource.ErrorMessage); errors.Is(err, kerr.UnknownTopicOrPartition) || topic == nil {
			delete(o.objects, id) // just now
			continue
		} else if err != nil {
			topic.unreadable = fmt.Errorf("cannot read the settings of %v: %w", id, err)
		}
		for _, entry := range resource.Configs {
			if entry.Source == kmsg.ConfigSourceDynamicTopicConfig && entry.Value != nil && !client.IsThrottle(entry.Name) {
				topic.values[entry.Name] = *entry.Value
			}
		}
	}
	return nil
}

func (o *observed) readSettings(ctx context.Context) error {
	described, err := admin.DescribeConfigs(ctx, o.cluster, admin.ConfigSelection{Type: client.Brokers, Default: true})
	for _, entity := range described.Entities {
		for _, config := range entity.Configs {
			if config.Value != nil && !client.IsThrottle(config.Name) {
				o.add(settingObject(config.Name, *config.Value))
			}
		}
	}
	return err
}

func (o *observed) readACLs(ctx context.Context) error {
	listed, err := admin.ListACLs(ctx, o.cluster, []admin.ACL{{}})
	for _, acl := range listed.ACLs {
		o.add(aclObject(acl))
	}
	return err
}

func (o *observed) readQuotas(ctx context.Context) error {
	for _, shape := range []client.Entity{{Type: client.Users}, {Type: client.Users, Client: new("")}, {Type: client.Clients}, {Type: client.IPs}} {
		listed, err := o.cluster.Quotas(ctx, shape.Type, shape.Client != nil)
		if err != nil {
			return err
		}
		for _, held := range listed {
			values := map[string]string{}
			for name, rate := range held.Rates {
				values[name] = strconv.FormatFloat(rate, 'f', -1, 64)
			}
			if len(values) > 0 {
				o.add(quotaObject(held.Entity, values))
			}
		}
	}
	return nil
}

func (o *observed) readUsers(ctx context.Context) error {
	described, err := admin.DescribeConfigs(ctx, o.cluster, admin.ConfigSelection{Type: client.Users})
	for _, user := range described.Entities {
		for _, config := range user.Configs {
			if iterations, isCredential := strings.CutPrefix(*config.Value, iterationsKey+"="); isCredential {
				o.add(userObject(user.Name, config.Name, map[string]string{iterationsKey: iterations}))
			}
		}
	}
	return err
}
