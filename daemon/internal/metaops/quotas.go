package metaops

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/quota"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// DescribeClientQuotas lists the entities that match a filter and have a quota (KIP-546). A broker puts what it reads
// in force first, since commands take one that shows a change for one that acts on it.
func (o Ops) DescribeClientQuotas(ctx context.Context, request *kmsg.DescribeClientQuotasRequest) *kmsg.DescribeClientQuotasResponse {
	response := &kmsg.DescribeClientQuotasResponse{Version: request.Version}
	var stored map[quota.Entity]quota.Rates
	filter, err := quotaFilterOf(request)
	if err == nil {
		err = o.Session.Sync(ctx)
	}
	if err == nil {
		stored, err = o.Session.LoadQuotas(ctx, o.Quotas)
	}
	if response.ErrorCode, response.ErrorMessage = outcome(err); err != nil {
		return response
	}
	response.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // null stands for an error
	byPath := func(a, b quota.Entity) int { return cmp.Compare(zkstore.QuotaEntity(a), zkstore.QuotaEntity(b)) }
	for _, entity := range slices.SortedFunc(maps.Keys(stored), byPath) {
		if len(stored[entity]) > 0 && filter.matches(entity) {
			response.Entries = append(response.Entries, describeQuotas(entity, stored[entity]))
		}
	}
	return response
}

func describeQuotas(entity quota.Entity, rates quota.Rates) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, kind := range quota.Types {
		if name := entity.Part(kind); !name.IsZero() {
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind, Name: name.Nullable()})
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(rates)) {
		entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: kind.String(), Value: rates[kind]})
	}
	return entry
}

// quotaFilter has, by entity type, the name that an entity must have, or nil if any will do.
type quotaFilter struct {
	names  map[string]*quota.Name
	strict bool // an entity must have no other parts
}

func quotaFilterOf(request *kmsg.DescribeClientQuotasRequest) (quotaFilter, error) {
	f := quotaFilter{map[string]*quota.Name{}, request.Strict}
	for _, component := range request.Components {
		_, repeated := f.names[component.EntityType]
		switch {
		case !slices.Contains(quota.Types, component.EntityType):
			code := kerr.UnsupportedVersion // Kafka keeps other types for later releases.
			if component.EntityType == "" {
				code = kerr.InvalidRequest
			}
			return f, unknownEntityType(code, component.EntityType)
		case repeated:
			return f, repeatedInRequest(component.EntityType)
		case component.MatchType == kmsg.QuotasMatchTypeAny:
			f.names[component.EntityType] = nil
		case component.MatchType == kmsg.QuotasMatchTypeDefault:
			f.names[component.EntityType] = new(quota.Default)
		case component.MatchType == kmsg.QuotasMatchTypeExact:
			f.names[component.EntityType] = new(quota.NameOf(component.Match))
		default:
			return f, meta.Refuse(kerr.InvalidRequest, "Match type %d is not exact, default or any.", int8(component.MatchType))
		}
	}
	if _, byAddress := f.names[quota.IPType]; byAddress && len(f.names) > 1 {
		return f, errAddressAndClient
	}
	return f, nil
}

func (f quotaFilter) matches(entity quota.Entity) bool {
	return !slices.ContainsFunc(quota.Types, func(kind string) bool {
		wanted, filtered := f.names[kind]
		if name := entity.Part(kind); name.IsZero() {
			return filtered
		} else if filtered {
			return wanted != nil && *wanted != *name
		}
		return f.strict
	})
}

var errAddressAndClient = meta.Refuse(kerr.InvalidRequest, "An address cannot be combined with a user or a client id; name it alone.")

func unknownEntityType(code *kerr.Error, name string) error {
	return meta.Refuse(code, "%.40q is no entity type; use user, client-id or ip.", name)
}

// AlterClientQuotas makes all of an entity's changes, or none.
func (o Ops) AlterClientQuotas(ctx context.Context, request *kmsg.AlterClientQuotasRequest) *kmsg.AlterClientQuotasResponse {
	return AnswerQuotaChanges(request, func(entry kmsg.AlterClientQuotasRequestEntry) error {
		return o.alterQuotas(ctx, entry, request.ValidateOnly)
	})
}

// AnswerQuotaChanges answers each entry with what apply makes of it.
func AnswerQuotaChanges(request *kmsg.AlterClientQuotasRequest, apply func(kmsg.AlterClientQuotasRequestEntry) error) *kmsg.AlterClientQuotasResponse {
	response := &kmsg.AlterClientQuotasResponse{Version: request.Version}
	for _, entry := range request.Entries {
		var answer kmsg.AlterClientQuotasResponseEntry
		for _, part := range entry.Entity {
			answer.Entity = append(answer.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		answer.ErrorCode, answer.ErrorMessage = outcome(apply(entry))
		response.Entries = append(response.Entries, answer)
	}
	return response
}

func (o Ops) alterQuotas(ctx context.Context, entry kmsg.AlterClientQuotasRequestEntry, validateOnly bool) error {
	entity, err := quotaEntityOf(entry.Entity)
	if err != nil {
		return err
	}
	set := map[string]string{}
	for _, op := range entry.Ops {
		// Removals are checked too, or this request could remove a user's credential.
		kind, err := entity.Kind(op.Key)
		if err == nil && !op.Remove {
			set[op.Key], err = kind.Encode(op.Value)
		}
		if err != nil {
			return meta.Refuse(kerr.InvalidRequest, "%v.", err)
		}
	}
	if host := entity.IP.Text; host != "" && len(set) > 0 {
		if _, err := quota.LookUp(ctx, host); err != nil {
			return meta.Refuse(kerr.InvalidRequest, "%v.", err)
		}
	}
	if validateOnly {
		return nil
	}
	if len(set) > 0 {
		if err := o.Session.PrepareQuotaEntity(ctx, entity); err != nil {
			return err
		}
	}
	return zkclient.Ignore(o.Session.UpdateEntityConfig(ctx, zkstore.QuotaEntity(entity), func(stored map[string]string) (map[string]string, error) {
		wanted := maps.Clone(stored)
		for _, op := range entry.Ops {
			if wanted[op.Key] = set[op.Key]; op.Remove {
				delete(wanted, op.Key)
			}
		}
		if maps.Equal(stored, wanted) {
			return nil, errNothingToWrite
		}
		return wanted, nil
	}), errNothingToWrite)
}

func quotaEntityOf(parts []kmsg.AlterClientQuotasRequestEntryEntity) (entity quota.Entity, _ error) {
	for _, part := range parts {
		switch name := entity.Part(part.Type); {
		case name == nil:
			return entity, unknownEntityType(kerr.InvalidRequest, part.Type)
		case !name.IsZero():
			return entity, repeatedInRequest(part.Type)
		case part.Name != nil && !fitsZnode(*part.Name):
			return entity, meta.Refuse(kerr.InvalidRequest, "%q cannot be the name of a %s; choose another.", *part.Name, part.Type)
		default:
			*name = quota.NameOf(part.Name)
		}
	}
	switch {
	case len(parts) == 0:
		return entity, meta.Refuse(kerr.InvalidRequest, "The entity is empty; name a user, a client id or an address.")
	case len(parts) > 1 && !entity.IP.IsZero():
		return entity, errAddressAndClient
	}
	return entity, nil
}

// mutate charges the caller for creating or deleting partitions (KIP-599).
func (o Ops) mutate(partitions int) error {
	if o.Mutate == nil {
		return nil
	}
	return o.Mutate(partitions)
}

// mutateAll charges for every partition of a topic. One that cannot be read is free, so that it can still be deleted.
func (o Ops) mutateAll(ctx context.Context, name string) error {
	if o.Mutate == nil {
		return nil
	}
	topics, _, err := o.Session.Topics(ctx, []string{name})
	if err != nil {
		return err
	}
	return o.Mutate(len(topics[name].Partitions))
}
