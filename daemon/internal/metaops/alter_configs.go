package metaops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// concurrentAlterationsMax lets ZooKeeper sync many resources' changes to disk together.
const concurrentAlterationsMax = 32

// errNothingToWrite ends an update that has passed its checks.
var errNothingToWrite = errors.New("nothing to write")

// alteration is a change to one resource.
type alteration struct {
	resource
	// apply returns the wanted overrides. It may be called again with newer ones, and must not modify them.
	apply func(stored map[string]string, settings *config.Broker) (map[string]string, error)
	err   error
}

// AlterConfigs replaces all the overrides of each resource.
func (o Ops) AlterConfigs(ctx context.Context, request *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	alterations := make([]alteration, len(request.Resources))
	for i, wanted := range request.Resources {
		alterations[i].resource = resource{wanted.ResourceType, wanted.ResourceName}
		alterations[i].apply = func(map[string]string, *config.Broker) (map[string]string, error) {
			return collect(wanted.Configs, func(entry kmsg.AlterConfigsRequestResourceConfig) (string, *string) { return entry.Name, entry.Value })
		}
	}
	response := &kmsg.AlterConfigsResponse{Version: request.Version}
	for _, done := range o.alterAll(ctx, alterations, request.ValidateOnly) {
		answer := kmsg.AlterConfigsResponseResource{ResourceType: done.kind, ResourceName: done.name}
		answer.ErrorCode, answer.ErrorMessage = outcome(done.err)
		response.Resources = append(response.Resources, answer)
	}
	return response
}

// IncrementalAlterConfigs changes the named overrides and keeps the rest, even against concurrent writers.
func (o Ops) IncrementalAlterConfigs(ctx context.Context, request *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	alterations := make([]alteration, len(request.Resources))
	for i, wanted := range request.Resources {
		target := resource{wanted.ResourceType, wanted.ResourceName}
		alterations[i].resource = target
		alterations[i].apply = func(stored map[string]string, settings *config.Broker) (map[string]string, error) {
			return target.edit(stored, wanted.Configs, settings)
		}
	}
	response := &kmsg.IncrementalAlterConfigsResponse{Version: request.Version}
	for _, done := range o.alterAll(ctx, alterations, request.ValidateOnly) {
		answer := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: done.kind, ResourceName: done.name}
		answer.ErrorCode, answer.ErrorMessage = outcome(done.err)
		response.Resources = append(response.Resources, answer)
	}
	return response
}

// alterAll returns one alteration for each resource, with its err filled in.
func (o Ops) alterAll(ctx context.Context, all []alteration, validateOnly bool) []alteration {
	alterations, repeated := distinct(all, func(a alteration) resource { return a.resource })
	resources := meta.Map(alterations, func(a alteration) resource { return a.resource })
	view, readErr := o.readForConfigs(ctx, resources)
	var running sync.WaitGroup
	slots := make(chan struct{}, concurrentAlterationsMax)
	for i := range alterations {
		switch a := &alterations[i]; {
		case repeated[a.resource]:
			a.err = repeatedInRequest(a.name)
		case readErr != nil:
			a.err = readErr
		default:
			slots <- struct{}{}
			running.Go(func() {
				a.err = routine.Contain(func() error { return o.alter(ctx, *a, view, validateOnly) })
				<-slots
			})
		}
	}
	running.Wait()
	return alterations
}

func (o Ops) alter(ctx context.Context, a alteration, view configView, validateOnly bool) error {
	entity, err := view.locate(a.resource)
	if err != nil {
		return err
	}
	check, normalise, guards := view.settings.CheckBrokerChange, view.settings.NormaliseBroker, []zkclient.Op(nil)
	if entity == zkstore.DefaultBrokerEntity {
		// Under the overrides that are being replaced, an entry that is deleted would seem to stay.
		check = view.settings.WithOverrides(nil, nil).CheckBrokerChange
	} else if a.isTopic() {
		check, normalise = view.settings.CheckTopicChange, view.settings.NormaliseTopic
		// A topic deleted meanwhile must not get its config znode back.
		guards = []zkclient.Op{zkclient.Check(zkstore.TopicPath(a.name), zkclient.AnyVersion)}
	}
	err = o.Session.UpdateEntityConfig(ctx, entity, func(stored map[string]string) (map[string]string, error) {
		wanted, err := a.apply(stored, view.settings)
		if err == nil && !a.isTopic() {
			wanted, err = o.prepareSecurity(entity, stored, wanted)
		}
		if err == nil {
			err = invalidConfig(check(stored, wanted), a.isTopic())
			wanted = normalise(wanted)
		}
		if err == nil && entity == zkstore.BrokerEntity(o.Self) {
			err = o.checkListeners(ctx, stored, wanted)
		}
		if err == nil && (validateOnly || maps.Equal(stored, wanted)) {
			err = errNothingToWrite
		}
		return wanted, err
	}, guards...)
	switch {
	case errors.Is(err, errNothingToWrite):
		return nil
	case a.isTopic() && errors.Is(err, zkclient.ErrNoNode):
		return unknownTopic(a.name)
	}
	return err
}

type configEdit = kmsg.IncrementalAlterConfigsRequestResourceConfig

func (r resource) edit(stored map[string]string, edits []configEdit, settings *config.Broker) (map[string]string, error) {
	_, repeated := distinct(edits, func(edit configEdit) string { return edit.Name })
	wanted := maps.Clone(stored)
	for _, edit := range edits {
		switch {
		case repeated[edit.Name]:
			return nil, repeatedInRequest(edit.Name)
		case edit.Op == kmsg.IncrementalAlterConfigOpDelete:
			delete(wanted, edit.Name)
		case edit.Value == nil:
			return nil, missingValue(edit.Name)
		case edit.Op == kmsg.IncrementalAlterConfigOpSet:
			wanted[edit.Name] = *edit.Value
		case edit.Op == kmsg.IncrementalAlterConfigOpAppend, edit.Op == kmsg.IncrementalAlterConfigOpSubtract:
			items, err := r.currentList(edit.Name, stored, settings)
			if err != nil {
				return nil, err
			}
			wanted[edit.Name] = strings.Join(editList(items, edit), ",")
		default:
			return nil, meta.Refuse(kerr.InvalidRequest, "Operation %d on %s is not set, delete, append or subtract.", int8(edit.Op), edit.Name)
		}
	}
	return wanted, nil
}

// currentList is the items that a list setting has now, whether stored or inherited.
func (r resource) currentList(name string, stored map[string]string, settings *config.Broker) ([]string, error) {
	entries := settings.DescribeTopic(stored)
	if !r.isTopic() {
		entries = append(config.DescribeOverrides(stored, kmsg.ConfigSourceDynamicBrokerConfig), settings.Describe()...)
	}
	i := slices.IndexFunc(entries, func(entry config.Entry) bool { return entry.Name == name })
	if i < 0 || entries[i].ConfigType != kmsg.ConfigTypeList {
		return nil, meta.Refuse(kerr.InvalidConfig, "%s is not a list, so it cannot be appended to or subtracted from; set it instead.", name)
	}
	return config.SplitList(*entries[i].Value), nil
}

func editList(items []string, edit configEdit) []string {
	given := config.SplitList(*edit.Value)
	if edit.Op == kmsg.IncrementalAlterConfigOpAppend {
		items, _ = distinct(append(items, given...), func(item string) string { return item })
		return items
	}
	slices.Sort(given)
	return slices.DeleteFunc(items, func(item string) bool {
		_, subtracted := slices.BinarySearch(given, item)
		return subtracted
	})
}

// NormaliseConfigs rewrites the overrides that this broker has loaded and that Kafka might not parse, without changing their
// meaning. Earlier releases stored some, and lowering inter.broker.protocol.version makes more. It needs Local.
func (o Ops) NormaliseConfigs(ctx context.Context) error {
	keep := func(stored map[string]string, _ *config.Broker) (map[string]string, error) { return stored, nil }
	var alterations []alteration
	for _, name := range []string{"", strconv.Itoa(int(o.Self))} {
		alterations = append(alterations, alteration{resource: resource{kmsg.ConfigResourceTypeBroker, name}, apply: keep})
	}
	for _, name := range o.Local.TopicsToNormalise() {
		alterations = append(alterations, alteration{resource: resource{kmsg.ConfigResourceTypeTopic, name}, apply: keep})
	}
	var faults []error
	for _, done := range o.alterAll(ctx, alterations, false) {
		if done.err != nil && !errors.Is(done.err, kerr.UnknownTopicOrPartition) { // The overrides of a deleted topic harm nobody.
			faults = append(faults, fmt.Errorf("%v %q: %w", done.kind, done.name, done.err))
		}
	}
	return errors.Join(faults...)
}
