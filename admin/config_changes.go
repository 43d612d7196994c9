package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// SettingChange is one setting before and after a change. After a real change New is read back
// from the cluster. A Config with no Value that is not Sensitive is not set.
type SettingChange struct {
	Name string  `json:"name"`
	Old  *Config `json:"old"` // nil if it could not be read
	New  *Config `json:"new"` // nil if it could not be read
	// Unchanged is true if the two are known to be the same, which is never so for a secret that is set.
	Unchanged bool `json:"unchanged"`
}

// settingStates is some settings of one entity, by name. Each lists in Synonyms what it would inherit.
type settingStates map[string]Config

// briefly bounds a question whose answer only explains a change, so that it cannot use up the time for the change.
func briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	wait := brokerWaitMax
	if deadline, bounded := ctx.Deadline(); bounded {
		wait = min(wait, time.Until(deadline)/4)
	}
	return context.WithTimeout(ctx, wait)
}

func namesOf(change client.ConfigChange) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(change.Delete), maps.Keys(change.Set)))))
}

// readSettings reads the same settings of several entities that differ from like only in name, and returns them by entity.
func readSettings(ctx context.Context, cluster *client.Cluster, like client.Entity, entities, names []string) (map[string]settingStates, error) {
	states := map[string]settingStates{}
	for _, entity := range entities {
		states[entity] = settingStates{}
		for _, name := range names {
			states[entity][name] = Config{Name: name}
		}
	}
	if len(entities) == 0 || len(names) == 0 {
		return states, nil
	}
	overrides, inForce, err := describeSettings(ctx, cluster, like, entities, names)
	if err != nil {
		return nil, err
	}
	for _, entity := range inForce {
		own := ownSource(entity.Entity)
		for _, config := range entity.Configs {
			states[entity.Name][config.Name] = inheritedPart(config, own)
		}
	}
	for _, entity := range overrides {
		for _, config := range entity.Configs {
			if state, asked := states[entity.Name][config.Name]; asked {
				config.Synonyms = state.Synonyms
				states[entity.Name][config.Name] = config
			}
		}
	}
	return states, nil
}

// describeSettings returns the entities' overrides, and the settings as a broker has them. Only a broker
// knows its file, so if none answers, inForce is empty and what the entities inherit is left unsaid.
func describeSettings(ctx context.Context, cluster *client.Cluster, like client.Entity, entities, names []string) (overrides, inForce []EntityConfigs, err error) {
	kind := like.Type
	if kind != client.Topics && kind != client.Brokers {
		overrides, err = describeWithoutInheritance(ctx, cluster, like, names)
		return overrides, nil, err
	}
	resource, own := kmsg.ConfigResourceTypeBroker, ownSource(client.Entity{Type: kind, Name: entities[0]})
	if kind == client.Topics {
		resource = kmsg.ConfigResourceTypeTopic
	}
	request := func(entities ...string) kmsg.Request {
		request := configsRequest(resource, names, entities...)
		request.IncludeSynonyms = true
		return request
	}
	response, err := cluster.Request(ctx, request(entities...))
	if err != nil {
		return nil, nil, err
	}
	if overrides, err = (ConfigSelection{Type: kind}).entitiesOf(response, own); err != nil {
		return nil, nil, err
	}
	if defaults := own == kmsg.ConfigSourceDynamicDefaultBrokerConfig; defaults || cluster.ViaZooKeeper() {
		layout, err := cluster.Layout(ctx, []string{})
		if err != nil {
			return nil, nil, err
		}
		if own == kmsg.ConfigSourceDynamicBrokerConfig {
			layout.Brokers = slices.DeleteFunc(layout.Brokers, func(b client.Broker) bool { return strconv.Itoa(int(b.ID)) != entities[0] })
		}
		brief, cancel := briefly(ctx)
		defer cancel()
		response, err = askAnyBroker(brief, cluster, layout, func(broker int32) kmsg.Request {
			if defaults {
				return request(strconv.Itoa(int(broker)))
			}
			return request(entities...)
		})
		if err != nil {
			return overrides, nil, nil
		}
	}
	// A broker that refuses to describe an entity is as good as none.
	inForce, _ = ConfigSelection{Type: kind, Inherited: true}.entitiesOf(response, own)
	if own == kmsg.ConfigSourceDynamicDefaultBrokerConfig && len(inForce) > 0 {
		inForce[0].Name = ""
	}
	return overrides, inForce, nil
}

// ownSource is how brokers mark an entity's own overrides.
func ownSource(entity client.Entity) kmsg.ConfigSource {
	switch {
	case entity.Type == client.Topics:
		return kmsg.ConfigSourceDynamicTopicConfig
	case entity.Type == client.BrokerLoggers:
		return kmsg.ConfigSourceDynamicBrokerLoggerConfig
	case entity.Name == "":
		return kmsg.ConfigSourceDynamicDefaultBrokerConfig
	default:
		return kmsg.ConfigSourceDynamicBrokerConfig
	}
}

// inheritedPart is a setting without the overrides from own and from what takes precedence over own.
func inheritedPart(config Config, own kmsg.ConfigSource) Config {
	overrides := func(c Config) bool {
		source, err := kmsg.ParseConfigSource(c.Source)
		return err != nil || source <= own // Kafka numbers the sources by precedence
	}
	config.Synonyms = slices.DeleteFunc(config.Synonyms, overrides)
	if config.Inherited = true; overrides(config) || config.Value == nil {
		return config.withoutOverride()
	}
	return config
}

// withoutOverride keeps the name of the setting that is inherited, since that may count in another unit.
func (c Config) withoutOverride() Config {
	if len(c.Synonyms) == 0 {
		return Config{Name: c.Name}
	}
	inherited := c.Synonyms[0]
	inherited.Inherited, inherited.Synonyms = true, c.Synonyms
	return inherited
}

func (c Config) isOverride() bool { return !c.Inherited && (c.Value != nil || c.Sensitive) }

// preview is what a change would make of the settings, which are nil if they could not be read.
func (s settingStates) preview(entity client.Entity, change client.ConfigChange) settingStates {
	after := settingStates{}
	for name, value := range change.Set {
		next := Config{Name: name, Value: entity.PreviewSetting(name, value, s[name].Value)}
		if next.Sensitive = next.Value == nil || s[name].Sensitive; next.Sensitive {
			next.Value = nil
		}
		if entity.Type == client.Topics || entity.Type == client.Brokers || entity.Type == client.BrokerLoggers {
			next.Source = ownSource(entity).String()
		}
		after[name] = next
	}
	for _, name := range change.Delete {
		if old, known := s[name]; old.isOverride() {
			after[name] = old.withoutOverride()
		} else if known {
			after[name] = old
		}
	}
	return after
}

func compareSettings(change client.ConfigChange, before, after settingStates) []SettingChange {
	changes := []SettingChange{}
	for _, name := range namesOf(change) {
		old, next := before.find(name), after.find(name)
		compared := SettingChange{Name: name, Old: old, New: next}
		switch {
		case old == nil || next == nil:
		case !old.isOverride() && !next.isOverride():
			compared.Unchanged = true
		case old.isOverride() && next.isOverride() && !isCredential(name): // a credential's value leaves out the password
			compared.Unchanged = old.Value != nil && next.Value != nil && *old.Value == *next.Value
		}
		changes = append(changes, compared)
	}
	return changes
}

func (s settingStates) find(name string) *Config {
	config, known := s[name]
	if !known {
		return nil
	}
	config.Synonyms = nil
	return &config
}

// settingsReport follows one change of the settings of some entities. What it cannot read
// becomes a warning, because one may be allowed to change settings but not to read them.
type settingsReport struct {
	cluster       *client.Cluster
	like          client.Entity // but for the name
	entities      []string
	change        client.ConfigChange
	before, after map[string]settingStates
	warnings      []string
}

// previewSettings is called before the change is made.
func previewSettings(ctx context.Context, cluster *client.Cluster, like client.Entity, entities []string, change client.ConfigChange) *settingsReport {
	r := &settingsReport{cluster: cluster, like: like, entities: entities, change: change, after: map[string]settingStates{}}
	r.before = r.read(ctx, "old")
	for _, name := range entities {
		r.after[name] = r.before[name].preview(client.Entity{Type: like.Type, Name: name}, change)
	}
	r.warnings = append(r.warnings, minISRWarnings(ctx, cluster, like.Type, r.after)...)
	return r
}

func (r *settingsReport) readBack(ctx context.Context) { r.after = r.read(ctx, "new") }

func (r *settingsReport) read(ctx context.Context, which string) map[string]settingStates {
	states, err := readSettings(ctx, r.cluster, r.like, r.entities, namesOf(r.change))
	if err != nil {
		r.warnings = append(r.warnings, fmt.Sprintf("the %s values could not be read: %v", which, firstFault(err)))
	}
	return states
}

func (r *settingsReport) changesOf(entity string) []SettingChange {
	return compareSettings(r.change, r.before[entity], r.after[entity])
}
