package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/route"
)

// ConfigChange sets some overrides and deletes others. The rest stay as they are.
type ConfigChange struct {
	Set    map[string]string
	Delete []string
}

// ConfigureOptions are the options of ConfigureTopics.
type ConfigureOptions struct {
	DryRun bool // only have the changes checked
}

// ConfigureTopics changes the overrides of topics, and returns once every live broker uses
// the new values. If the cluster refuses one change, none is made.
func (c *Cluster) ConfigureTopics(ctx context.Context, changes map[string]ConfigChange, options ConfigureOptions) error {
	if len(changes) == 0 {
		return nil
	}
	topics := slices.Sorted(maps.Keys(changes))
	send := func(validateOnly bool) error {
		request := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: validateOnly}
		for _, topic := range topics {
			request.Resources = append(request.Resources, changes[topic].resource(kmsg.ConfigResourceTypeTopic, topic))
		}
		return configRefusals(c.Request(ctx, request))
	}
	if err := send(true); err != nil || options.DryRun {
		return err
	}
	if err := send(false); err != nil {
		return err
	}
	layout, err := c.Layout(ctx, []string{})
	if err != nil {
		return err
	}
	describe := func() kmsg.Request {
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, topic := range topics {
			resource := kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
			resource.ConfigNames = slices.AppendSeq(slices.Clone(changes[topic].Delete), maps.Keys(changes[topic].Set))
			request.Resources = append(request.Resources, resource)
		}
		return request
	}
	return c.awaitBrokers(ctx, layout.BrokerIDs(), describe, func(response kmsg.Response) (bool, error) {
		return !slices.ContainsFunc(response.(*kmsg.DescribeConfigsResponse).Resources, func(described kmsg.DescribeConfigsResponseResource) bool {
			return !changes[described.ResourceName].shownBy(kmsg.ConfigSourceDynamicTopicConfig, described.Configs)
		}), nil
	})
}

// ConfigureBroker changes one broker's overrides. Without ZooKeeper only that broker can do
// it, and the error matches ErrUnreachable if it does not answer promptly.
func (c *Cluster) ConfigureBroker(ctx context.Context, broker int32, change ConfigChange) error {
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, change.resource(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(broker))))
	if c.ViaZooKeeper() {
		return configRefusals(c.Request(ctx, request))
	}
	prompt, cancel := context.WithTimeout(ctx, route.SilenceMax)
	defer cancel()
	response, err := c.RequestBroker(prompt, broker, request)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: broker %d: %w", ErrUnreachable, broker, err)
	}
	return configRefusals(response, err)
}

func (change ConfigChange) resource(kind kmsg.ConfigResourceType, name string) kmsg.IncrementalAlterConfigsRequestResource {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	add := func(op kmsg.IncrementalAlterConfigOp, key string, value *string) {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Op: op, Name: key, Value: value})
	}
	for _, key := range slices.Sorted(maps.Keys(change.Set)) {
		add(kmsg.IncrementalAlterConfigOpSet, key, new(change.Set[key]))
	}
	for _, key := range change.Delete {
		add(kmsg.IncrementalAlterConfigOpDelete, key, nil)
	}
	return resource
}

func (change ConfigChange) shownBy(source kmsg.ConfigSource, configs []kmsg.DescribeConfigsResponseResourceConfig) bool {
	for _, entry := range configs {
		overridden := entry.Source == source
		if overridden && slices.Contains(change.Delete, entry.Name) {
			return false
		}
		if want, set := change.Set[entry.Name]; set && (!overridden || entry.Value != nil && !sameSetting(entry.Name, want, *entry.Value)) {
			return false
		}
	}
	return true
}

// sameSetting allows for brokers describing a value as they parsed it: 0.50 as 0.5, "a, b" as "a,b".
func sameSetting(name, a, b string) bool {
	a, b = config.Normalise(name, a), config.Normalise(name, b)
	a, b = strings.ReplaceAll(a, " ", ""), strings.ReplaceAll(b, " ", "")
	numberA, errA := strconv.ParseFloat(a, 64)
	numberB, errB := strconv.ParseFloat(b, 64)
	return strings.EqualFold(a, b) || errA == nil && errB == nil && numberA == numberB
}

func configRefusals(response kmsg.Response, err error) error {
	if err != nil {
		return err
	}
	var faults *multierror.Error
	for _, resource := range response.(*kmsg.IncrementalAlterConfigsResponse).Resources {
		if resource.ErrorCode != 0 {
			faults = multierror.Append(faults, fmt.Errorf("%s %s: %w",
				strings.ToLower(resource.ResourceType.String()), resource.ResourceName, Refusal(resource.ErrorCode, resource.ErrorMessage)))
		}
	}
	return faults.ErrorOrNil()
}
