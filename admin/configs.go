package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// ConfigSelection picks entities, and which of their settings to describe.
type ConfigSelection struct {
	Type client.EntityType
	// Name picks one entity; for topics it may be a pattern, as in Selection. Empty picks all.
	Name string
	// Default picks the defaults of all of the type, in place of Name.
	Default bool
	// Clients, with the type Users, picks the quotas of those users' client ids, by its own Name or Default.
	Clients *ConfigSelection
	// Inherited adds the settings that are not overridden.
	Inherited bool
}

// Configs is the result of DescribeConfigs.
type Configs struct {
	Entities []EntityConfigs `json:"entities"`
	// Warnings say what could not be read.
	Warnings []string `json:"warnings,omitempty"`
}

// EntityConfigs is the settings of one entity, by name.
type EntityConfigs struct {
	client.Entity
	Configs []Config `json:"configs"`
}

// Config is a setting. That of a user is a quota, or a SCRAM mechanism with a value like "iterations=4096".
type Config struct {
	Name      string  `json:"name"`
	Value     *string `json:"value"` // nil if it is unset or sensitive
	Source    string  `json:"source,omitempty"`
	Sensitive bool    `json:"sensitive"`
	Inherited bool    `json:"inherited,omitempty"` // the entity does not override it
	// Synonyms are the places that give the setting a value, the one in force first.
	Synonyms []Config `json:"synonyms,omitempty"`
}

// DescribeConfigs reads settings. If some entities cannot be read, it returns the others along with the error.
func DescribeConfigs(ctx context.Context, cluster *client.Cluster, selection ConfigSelection) (Configs, error) {
	var described Configs
	var err error
	switch {
	case selection.Type == client.Brokers || selection.Type == client.BrokerLoggers && !selection.Default:
		described.Entities, err = selection.describeBrokers(ctx, cluster)
	case selection.Type == client.Users && selection.Clients == nil && !selection.Default:
		described, err = selection.describeWholeUsers(ctx, cluster)
	case selection.Type == client.Users || selection.Type == client.Clients || selection.Type == client.IPs:
		described.Entities, err = selection.describeQuotas(ctx, cluster)
	case selection.Default:
		err = fmt.Errorf("%s have no defaults", selection.Type)
	case selection.Type == client.Topics:
		described.Entities, err = selection.describeTopics(ctx, cluster)
	default:
		err = fmt.Errorf("entities of type %q have no settings", selection.Type)
	}
	if err == nil && described.Entities == nil {
		described.Entities = []EntityConfigs{}
	}
	return described, err
}

func (s ConfigSelection) describeTopics(ctx context.Context, cluster *client.Cluster) ([]EntityConfigs, error) {
	layout, err := Selection{Topic: s.Name}.resolve(ctx, cluster)
	if err != nil || len(layout.Topics) == 0 {
		return nil, err
	}
	request := configsRequest(kmsg.ConfigResourceTypeTopic, nil, topicNames(layout)...)
	request.IncludeSynonyms = true
	response, err := askAboutTopics(ctx, cluster, layout, request, s.Inherited)
	if err != nil {
		return nil, err
	}
	return s.entitiesOf(response, kmsg.ConfigSourceDynamicTopicConfig)
}

func (s ConfigSelection) describeBrokers(ctx context.Context, cluster *client.Cluster) ([]EntityConfigs, error) {
	names := []string{s.Name}
	if s.Default {
		names = []string{""}
	} else if s.Name == "" {
		layout, err := cluster.Layout(ctx, []string{})
		if err != nil {
			return nil, err
		}
		names = nil
		for _, broker := range layout.Brokers {
			names = append(names, strconv.Itoa(int(broker.ID)))
		}
		if s.Type == client.Brokers {
			names = append(names, "")
		}
	}
	var entities []EntityConfigs
	var faults *multierror.Error
	for _, name := range names {
		described, err := s.describeBroker(ctx, cluster, name)
		entities, faults = append(entities, described...), multierror.Append(faults, err)
	}
	return entities, faults.ErrorOrNil()
}

func (s ConfigSelection) describeBroker(ctx context.Context, cluster *client.Cluster, name string) ([]EntityConfigs, error) {
	request := configsRequest(kmsg.ConfigResourceTypeBroker, nil, name)
	if request.IncludeSynonyms = true; s.Type == client.BrokerLoggers {
		request.Resources[0].ResourceType = kmsg.ConfigResourceTypeBrokerLogger
	}
	var response kmsg.Response
	id, err := strconv.ParseInt(name, 10, 32)
	if err == nil && (s.Inherited || s.Type == client.BrokerLoggers) {
		response, err = cluster.RequestBroker(ctx, int32(id), request)
	} else {
		response, err = cluster.Request(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	return s.entitiesOf(response, ownSource(client.Entity{Type: s.Type, Name: name}))
}

// configsRequest asks for the given settings of the resources, or with nil for all.
func configsRequest(kind kmsg.ConfigResourceType, settings []string, names ...string) *kmsg.DescribeConfigsRequest {
	request := &kmsg.DescribeConfigsRequest{}
	for _, name := range names {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name, ConfigNames: settings})
	}
	return request
}

// askAboutTopics has a broker answer if the effective values are wanted, since ZooKeeper does not know what is in the brokers' files.
func askAboutTopics(ctx context.Context, cluster *client.Cluster, layout *client.Layout, request kmsg.Request, effective bool) (kmsg.Response, error) {
	if effective && cluster.ViaZooKeeper() {
		return askAnyBroker(ctx, cluster, layout, func(int32) kmsg.Request { return request })
	}
	return cluster.Request(ctx, request)
}

func (s ConfigSelection) entitiesOf(response kmsg.Response, own kmsg.ConfigSource) ([]EntityConfigs, error) {
	var entities []EntityConfigs
	var faults *multierror.Error
	for _, resource := range response.(*kmsg.DescribeConfigsResponse).Resources {
		if err := client.Refusal(resource.ErrorCode, resource.ErrorMessage); err != nil {
			faults = multierror.Append(faults, fmt.Errorf("%s/%s: %w", s.Type, cmp.Or(resource.ResourceName, "<default>"), err))
			continue
		}
		entity := EntityConfigs{Entity: client.Entity{Type: s.Type, Name: resource.ResourceName}, Configs: []Config{}}
		for _, described := range resource.Configs {
			config := Config{Name: described.Name, Value: described.Value, Source: described.Source.String(), Sensitive: described.IsSensitive}
			config.Inherited = described.Source != own
			for _, synonym := range described.ConfigSynonyms {
				config.Synonyms = append(config.Synonyms, Config{Name: synonym.Name, Value: synonym.Value, Source: synonym.Source.String(), Sensitive: config.Sensitive})
			}
			if s.Inherited || described.Source == own {
				entity.Configs = append(entity.Configs, config)
			}
		}
		slices.SortFunc(entity.Configs, func(a, b Config) int { return cmp.Compare(a.Name, b.Name) })
		entities = append(entities, entity)
	}
	slices.SortFunc(entities, byEntityName)
	return entities, faults.ErrorOrNil()
}

func byEntityName(a, b EntityConfigs) int { return cmp.Compare(a.Name, b.Name) }

// describeUsers leaves out a user without credentials, as Kafka does.
func (s ConfigSelection) describeUsers(ctx context.Context, cluster *client.Cluster) ([]EntityConfigs, error) {
	request := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()
	if s.Name != "" {
		request.Users = []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: s.Name}}
	}
	response, err := cluster.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	described := response.(*kmsg.DescribeUserSCRAMCredentialsResponse)
	faults := multierror.Append(nil, client.Refusal(described.ErrorCode, described.ErrorMessage))
	var entities []EntityConfigs
	for _, result := range described.Results {
		if err := client.Refusal(result.ErrorCode, result.ErrorMessage); err != nil {
			if !errors.Is(err, kerr.ResourceNotFound) {
				faults = multierror.Append(faults, fmt.Errorf("user %s: %w", result.User, err))
			}
			continue
		}
		entity := EntityConfigs{Entity: client.Entity{Type: client.Users, Name: result.User}}
		for _, info := range result.CredentialInfos {
			entity.Configs = append(entity.Configs, Config{Name: kadm.ScramMechanism(info.Mechanism).String(), Value: new(fmt.Sprint("iterations=", info.Iterations))})
		}
		entities = append(entities, entity)
	}
	slices.SortFunc(entities, byEntityName)
	return entities, faults.ErrorOrNil()
}

// Reconfiguration is the result of AlterConfigs. It holds no secret.
type Reconfiguration struct {
	client.Entity
	Set     []string `json:"set"`
	Deleted []string `json:"deleted"`
	NotSet  []string `json:"not_set"` // were to be deleted, but were not set
	DryRun  bool     `json:"dry_run"`

	Changes []SettingChange `json:"changes"`
	// Warnings name the topics that the change makes unwritable, and what could not be read or checked.
	Warnings []string `json:"warnings,omitempty"`
}

// AlterConfigs changes the overrides of one entity, as client.Cluster's Configure describes.
func AlterConfigs(ctx context.Context, cluster *client.Cluster, entity client.Entity, change client.ConfigChange, options client.ConfigureOptions) (Reconfiguration, error) {
	report := previewSettings(ctx, cluster, entity, []string{entity.Name}, change)
	notSet, err := cluster.Configure(ctx, entity, change, options)
	if err != nil && !errors.Is(err, client.ErrPending) {
		return Reconfiguration{}, err
	}
	if !options.DryRun {
		report.readBack(ctx)
	}
	return Reconfiguration{
		Entity:  entity,
		Set:     append([]string{}, slices.Sorted(maps.Keys(change.Set))...),
		Deleted: slices.DeleteFunc(append([]string{}, change.Delete...), func(name string) bool { return slices.Contains(notSet, name) }),
		NotSet:  append([]string{}, notSet...),
		DryRun:  options.DryRun,

		Changes:  report.changesOf(entity.Name),
		Warnings: report.warnings,
	}, err
}
