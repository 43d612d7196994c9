package client

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
)

// EntityType is a kind of thing that has settings, by the name that kafka-configs gives it.
type EntityType string

// The entity types.
const (
	Topics        EntityType = "topics"
	Brokers       EntityType = "brokers"
	Users         EntityType = "users"          // their settings are SCRAM credentials and quotas
	Clients       EntityType = "clients"        // client ids, whose settings are quotas
	IPs           EntityType = "ips"            // addresses, likewise
	BrokerLoggers EntityType = "broker-loggers" // their settings are log levels, which last until the broker stops
)

// Entity is something that has settings.
type Entity struct {
	Type EntityType `json:"type"`
	Name string     `json:"name"` // for Brokers an id; empty for the defaults of all of the type
	// Client, with Users, narrows quotas to one client id of that user's. An empty one is the default.
	Client *string `json:"client,omitempty"`
}

// Configure changes an entity's overrides, all or none, and returns once every live broker
// shows the change. It also returns those of change.Delete that were not set in the first
// place; a name that is no setting at all is an error.
//
// A user's credential is named SCRAM-SHA-256 or SCRAM-SHA-512, and is set to
// "password=SECRET" or "iterations=8192,password=SECRET". Credentials and quotas cannot be changed together.
func (c *Cluster) Configure(ctx context.Context, entity Entity, change ConfigChange, options ConfigureOptions) (notSet []string, err error) {
	switch entity.Type {
	case Users, Clients, IPs:
		if entity.Type == Users && entity.Name != "" && entity.Client == nil && change.hasCredentials() {
			return c.configureUser(ctx, entity.Name, change, options)
		}
		return c.configureQuotas(ctx, entity, change, options)
	case BrokerLoggers:
		return nil, c.configureLoggers(ctx, entity.Name, change, options)
	case Topics, Brokers:
	default:
		return nil, fmt.Errorf("entities of type %q have no settings", entity.Type)
	}
	response, err := c.Request(ctx, entity.describeRequest())
	if err != nil {
		return nil, err
	}
	var described []kmsg.DescribeConfigsResponseResourceConfig
	for _, resource := range response.(*kmsg.DescribeConfigsResponse).Resources {
		// One may be allowed to change settings without being allowed to read them.
		if err := Refusal(resource.ErrorCode, resource.ErrorMessage); err != nil && len(change.Delete) > 0 {
			return nil, err
		}
		described = resource.Configs
	}
	notSet, unknown := entity.checkDeletions(change.Delete, described)
	send := func(validateOnly bool) error {
		request := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: validateOnly}
		request.Resources = append(request.Resources, change.resource(entity.resourceType(), entity.Name))
		return configRefusals(c.Request(ctx, request))
	}
	if err := multierror.Append(unknown, send(unknown != nil || options.DryRun)).ErrorOrNil(); err != nil || options.DryRun {
		return notSet, err
	}
	return notSet, c.awaitEntity(ctx, entity, change)
}

// configureLoggers asks the broker itself on either route, since nothing is stored.
func (c *Cluster) configureLoggers(ctx context.Context, broker string, change ConfigChange, options ConfigureOptions) error {
	id, err := strconv.ParseInt(broker, 10, 32)
	if err != nil {
		return fmt.Errorf("loggers are named by their broker's id, not %q", broker)
	}
	request := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: options.DryRun}
	request.Resources = append(request.Resources, change.resource(kmsg.ConfigResourceTypeBrokerLogger, broker))
	return configRefusals(c.RequestBroker(ctx, int32(id), request))
}

func (e Entity) resourceType() kmsg.ConfigResourceType {
	if e.Type == Topics {
		return kmsg.ConfigResourceTypeTopic
	}
	return kmsg.ConfigResourceTypeBroker
}

// source is how brokers mark the entity's own overrides.
func (e Entity) source() kmsg.ConfigSource {
	switch {
	case e.Type == Topics:
		return kmsg.ConfigSourceDynamicTopicConfig
	case e.Name == "":
		return kmsg.ConfigSourceDynamicDefaultBrokerConfig
	default:
		return kmsg.ConfigSourceDynamicBrokerConfig
	}
}

func (e Entity) describeRequest() kmsg.Request {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: e.resourceType(), ResourceName: e.Name}}}
}

func (e Entity) checkDeletions(names []string, described []config.Entry) (notSet []string, unknown error) {
	if e.Type == Brokers {
		described = slices.Concat(described, config.Defaults().Describe())
	}
	for _, name := range names {
		switch i := slices.IndexFunc(described, func(entry config.Entry) bool { return entry.Name == name }); {
		case i < 0:
			unknown = multierror.Append(unknown, meta.Refuse(kerr.InvalidConfig, "Invalid config(s): %s. It is not set, and is no setting of %s; check its spelling.", name, e.Type))
		case described[i].Source != e.source():
			notSet = append(notSet, name)
		}
	}
	return notSet, unknown
}

func (c *Cluster) awaitEntity(ctx context.Context, entity Entity, change ConfigChange) error {
	layout, err := c.Layout(ctx, []string{})
	if err != nil {
		return err
	}
	brokers := layout.BrokerIDs()
	if entity.Type == Brokers && entity.Name != "" {
		brokers = slices.DeleteFunc(brokers, func(id int32) bool { return strconv.Itoa(int(id)) != entity.Name })
	}
	return c.awaitBrokers(ctx, brokers, entity.describeRequest, func(response kmsg.Response) (bool, error) {
		return !slices.ContainsFunc(response.(*kmsg.DescribeConfigsResponse).Resources, func(resource kmsg.DescribeConfigsResponseResource) bool {
			return !change.shownBy(entity.source(), resource.Configs)
		}), nil
	})
}
