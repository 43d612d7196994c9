package manifest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// The steps for the settings of topics, and for the cluster's defaults.

// settingChanges is some of each, in the order in which they are made.
type settingChanges struct {
	topics   map[string]client.ConfigChange
	cluster  client.ConfigChange
	removals map[string]client.ConfigChange // of topics' overrides, if the cluster's defaults change too
}

func newSettingChanges() settingChanges {
	return settingChanges{map[string]client.ConfigChange{}, client.ConfigChange{Set: map[string]string{}}, map[string]client.ConfigChange{}}
}

func isEmpty(change client.ConfigChange) bool { return len(change.Set)+len(change.Delete) == 0 }

func (s settingChanges) isEmpty() bool {
	return len(s.topics)+len(s.removals) == 0 && isEmpty(s.cluster)
}

func (s settingChanges) addTopic(name string, change client.ConfigChange) {
	if !isEmpty(s.cluster) && len(change.Delete) > 0 {
		s.removals[name], change.Delete = client.ConfigChange{Delete: change.Delete}, nil
	}
	if !isEmpty(change) {
		s.topics[name] = change
	}
}

// fewestReplicas is of any partition that the topic has now.
func fewestReplicas(topic *object) int {
	fewest := math.MaxInt
	for _, p := range topic.topic.Partitions {
		fewest = min(fewest, len(p.Replicas))
	}
	return fewest
}

// outrunsReplicas reports whether the topic's next min.insync.replicas may be more than it has replicas until its factor has risen.
func (a *applier) outrunsReplicas(c *change) bool {
	needed, unknown := strconv.Atoi(a.after(c.want.values, minISR))
	return c.want.number(factorKey) > fewestReplicas(c.have) && (unknown != nil || needed > fewestReplicas(c.have))
}

// settingChanges puts off each min.insync.replicas that has to wait for more replicas.
func (a *applier) settingChanges() (early, late settingChanges) {
	early, late = newSettingChanges(), newSettingChanges()
	updates := a.of(kindTopic, update)
	for _, change := range a.of(kindSetting, create, update, remove) {
		when := &early
		// A lower default cannot wait: the same job may take replicas from another topic.
		if change.Name == minISR && slices.ContainsFunc(updates, a.outrunsReplicas) && limitOf(a.after(nil, minISR)) > limitOf(cmp.Or(a.defaults.now[minISR], "0")) {
			when = &late
		}
		if change.Action == remove {
			when.cluster.Delete = append(when.cluster.Delete, change.Name)
		} else {
			when.cluster.Set[change.Name] = change.After[valueKey]
		}
	}
	for _, change := range updates {
		config := change.config()
		if value, set := config.Set[minISR]; set && a.outrunsReplicas(change) {
			delete(config.Set, minISR)
			late.addTopic(change.Name, client.ConfigChange{Set: map[string]string{minISR: value}})
		} else if at := slices.Index(config.Delete, minISR); at >= 0 && a.outrunsReplicas(change) {
			config.Delete = slices.Delete(config.Delete, at, at+1)
			late.addTopic(change.Name, client.ConfigChange{Delete: []string{minISR}})
		}
		early.addTopic(change.Name, config)
	}
	return early, late
}

func (a *applier) configure(changes settingChanges) {
	a.configureTopics("change the settings of ", changes.topics)
	if !isEmpty(changes.cluster) {
		a.add("change the cluster's defaults", func(ctx context.Context, dryRun bool) error {
			_, err := a.cluster.Configure(ctx, client.Entity{Type: client.Brokers}, changes.cluster, client.ConfigureOptions{DryRun: dryRun})
			return err
		})
	}
	a.configureTopics("remove overrides of ", changes.removals)
}

func (a *applier) configureTopics(what string, changes map[string]client.ConfigChange) {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(changes)), topicsPerRequest) {
		batch := map[string]client.ConfigChange{}
		for _, name := range names {
			batch[name] = changes[name]
		}
		a.add(what+some(names), func(ctx context.Context, dryRun bool) error {
			return a.locate(a.cluster.ConfigureTopics(ctx, batch, client.ConfigureOptions{DryRun: dryRun}))
		})
	}
}

// locate adds file and line to each fault that begins with the name of a declared topic.
func (a *applier) locate(err error) error {
	faults := multierror.Append(nil, err)
	for i, fault := range faults.Errors {
		subject, _, _ := strings.Cut(fault.Error(), ":")
		if want := a.manifest.objects[objectID{kindTopic, strings.TrimPrefix(subject, "topic ")}]; want != nil {
			faults.Errors[i] = fmt.Errorf("%s: %w", want.source, fault)
		}
	}
	return faults.ErrorOrNil()
}

// checkWritable refuses to leave a topic with fewer replicas than writes with acks=all need, unless it is so already.
func (a *applier) checkWritable() (faults []error) {
	check := func(cause *change, have, want *object) {
		needed, _ := strconv.Atoi(a.after(want.values, minISR)) // 0 if unknown
		replicas := want.number(factorKey)
		if have == nil {
			replicas, _ = strconv.Atoi(a.after(want.values, factorKey))
		} else if before, _ := strconv.Atoi(a.before(have, minISR)); before > fewestReplicas(have) {
			return
		} else if replicas == 0 {
			replicas = fewestReplicas(have)
		}
		if replicas > 0 && needed > replicas {
			faults = append(faults, cause.fault(fmt.Errorf("with %s=%d and a replication factor of %d, %v would refuse writes with acks=all; lower the one, or raise the other",
				minISR, needed, replicas, want.objectID)))
		}
	}
	changed := map[string]bool{}
	for _, change := range a.of(kindTopic, create, update, remove) {
		if changed[change.Name] = true; change.want != nil {
			check(change, change.have, change.want)
		}
	}
	if cause := a.defaultChange(minISR); cause != nil {
		for _, have := range a.objects.sorted() {
			if have.kind == kindTopic && !changed[have.name] {
				check(cause, have, have)
			}
		}
	}
	return faults
}
