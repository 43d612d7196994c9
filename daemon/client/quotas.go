package client

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/quota"
)

// EntityQuotas is the quotas of one entity, by name.
type EntityQuotas struct {
	Entity
	Rates map[string]float64
}

// Quotas lists the entities of a type that have any. With perClient and Users, it lists those that name a client id too.
func (c *Cluster) Quotas(ctx context.Context, kind EntityType, perClient bool) ([]EntityQuotas, error) {
	shape := Entity{Type: kind}
	if perClient {
		shape.Client = new("")
	}
	request := shape.quotasRequest()
	for i := range request.Components {
		request.Components[i].MatchType = kmsg.QuotasMatchTypeAny
	}
	return quotasOf(c.Request(ctx, request))
}

var quotaTypes = map[EntityType]string{Users: quota.UserType, Clients: quota.ClientIDType, IPs: quota.IPType}

func (e Entity) quotaParts() []kmsg.AlterClientQuotasRequestEntryEntity {
	part := func(kind EntityType, name string) kmsg.AlterClientQuotasRequestEntryEntity {
		return kmsg.AlterClientQuotasRequestEntryEntity{Type: quotaTypes[kind], Name: quota.Name{Text: name, Default: name == ""}.Nullable()}
	}
	parts := []kmsg.AlterClientQuotasRequestEntryEntity{part(e.Type, e.Name)}
	if e.Client != nil {
		parts = append(parts, part(Clients, *e.Client))
	}
	return parts
}

func (e Entity) quotasRequest() *kmsg.DescribeClientQuotasRequest {
	request := &kmsg.DescribeClientQuotasRequest{Strict: true}
	for _, part := range e.quotaParts() {
		component := kmsg.DescribeClientQuotasRequestComponent{EntityType: part.Type, Match: part.Name}
		if part.Name == nil {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		}
		request.Components = append(request.Components, component)
	}
	return request
}

func quotasOf(response kmsg.Response, err error) (all []EntityQuotas, _ error) {
	if err != nil {
		return nil, err
	}
	described := response.(*kmsg.DescribeClientQuotasResponse)
	for _, entry := range described.Entries {
		found := EntityQuotas{Rates: map[string]float64{}}
		for _, part := range entry.Entity {
			name := quota.NameOf(part.Name).Text
			for kind, entityType := range quotaTypes {
				if part.Type == entityType && kind == Clients && len(entry.Entity) > 1 {
					found.Client = &name
				} else if part.Type == entityType {
					found.Type, found.Name = kind, name
				}
			}
		}
		for _, value := range entry.Values {
			found.Rates[value.Key] = value.Value
		}
		all = append(all, found)
	}
	return all, Refusal(described.ErrorCode, described.ErrorMessage)
}

// ratesOf reads the description of one entity.
func ratesOf(response kmsg.Response, err error) (map[string]float64, error) {
	all, err := quotasOf(response, err)
	if len(all) == 0 {
		return nil, err
	}
	return all[0].Rates, err
}

func (c *Cluster) configureQuotas(ctx context.Context, entity Entity, change ConfigChange, options ConfigureOptions) (notSet []string, err error) {
	entry := kmsg.AlterClientQuotasRequestEntry{Entity: entity.quotaParts()}
	if entry.Ops, err = change.quotaOps(entity.Type); err != nil {
		return nil, err
	}
	if len(change.Delete) > 0 {
		held, err := ratesOf(c.Request(ctx, entity.quotasRequest()))
		if err != nil {
			return nil, err
		}
		notSet = slices.DeleteFunc(slices.Clone(change.Delete), func(name string) bool { _, set := held[name]; return set })
	}
	response, err := c.Request(ctx, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}, ValidateOnly: options.DryRun})
	if err != nil {
		return nil, err
	}
	for _, answer := range response.(*kmsg.AlterClientQuotasResponse).Entries {
		if err := Refusal(answer.ErrorCode, answer.ErrorMessage); err != nil {
			return nil, err
		}
	}
	if options.DryRun {
		return notSet, nil
	}
	layout, err := c.Layout(ctx, []string{})
	if err != nil {
		return notSet, err
	}
	return notSet, c.awaitBrokers(ctx, layout.BrokerIDs(), func() kmsg.Request { return entity.quotasRequest() }, func(response kmsg.Response) (bool, error) {
		shown, err := ratesOf(response, nil)
		if errors.Is(err, kerr.ClusterAuthorizationFailed) {
			return true, nil // we may write, but not look
		}
		return !slices.ContainsFunc(entry.Ops, func(op kmsg.AlterClientQuotasRequestEntryOp) bool {
			rate, set := shown[op.Key]
			return set == op.Remove || rate != op.Value
		}), err
	})
}

// quotaOps gives each rate as it will be stored. Its errors quote no value, which may be a password under a wrong name.
func (change ConfigChange) quotaOps(of EntityType) (ops []kmsg.AlterClientQuotasRequestEntryOp, _ error) {
	var holder quota.Entity
	*holder.Part(quotaTypes[of]) = quota.Default
	var faults *multierror.Error
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(change.Set)), change.Delete) {
		text, set := change.Set[name]
		op := kmsg.AlterClientQuotasRequestEntryOp{Key: name, Remove: !set}
		kind, err := holder.Kind(name)
		if err == nil && set {
			op.Value, err = kind.Parse(text)
		}
		if ops = append(ops, op); err != nil {
			faults = multierror.Append(faults, meta.Refuse(kerr.InvalidConfig, "%v", err))
		}
	}
	return ops, faults.ErrorOrNil()
}
