package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/client"
)

func (s ConfigSelection) describeQuotas(ctx context.Context, cluster *client.Cluster) (entities []EntityConfigs, _ error) {
	all, err := cluster.Quotas(ctx, s.Type, s.Clients != nil)
	for _, held := range all {
		if !s.picks(held.Name) || s.Clients != nil && (held.Client == nil || !s.Clients.picks(*held.Client)) {
			continue
		}
		entity := EntityConfigs{Entity: held.Entity}
		for _, name := range slices.Sorted(maps.Keys(held.Rates)) {
			entity.Configs = append(entity.Configs, Config{Name: name, Value: new(strconv.FormatFloat(held.Rates[name], 'f', -1, 64))})
		}
		entities = append(entities, entity)
	}
	slices.SortFunc(entities, func(a, b EntityConfigs) int {
		return cmp.Or(byEntityName(a, b), cmp.Compare(*cmp.Or(a.Client, new("")), *cmp.Or(b.Client, new(""))))
	})
	return entities, err
}

func (s ConfigSelection) picks(name string) bool { return name == s.Name || s.Name == "" && !s.Default }

// describeWholeUsers joins credentials and quotas. They need different permissions, so without the quotas there is
// only a warning.
func (s ConfigSelection) describeWholeUsers(ctx context.Context, cluster *client.Cluster) (described Configs, err error) {
	if described.Entities, err = s.describeUsers(ctx, cluster); errors.Is(err, client.ErrUnreachable) {
		return described, err
	}
	quotas, unread := s.describeQuotas(ctx, cluster)
	if unread != nil {
		described.Warnings = []string{fmt.Sprintf("the quotas could not be read: %v", unread)}
	}
	for _, user := range quotas {
		if i, found := slices.BinarySearchFunc(described.Entities, user, byEntityName); found {
			described.Entities[i].Configs = append(described.Entities[i].Configs, user.Configs...)
		} else {
			described.Entities = slices.Insert(described.Entities, i, user)
		}
	}
	return described, err
}

// describeWithoutInheritance reads some settings of one entity that inherits none: a user, a client id, an address or
// a broker's loggers.
func describeWithoutInheritance(ctx context.Context, cluster *client.Cluster, entity client.Entity, names []string) ([]EntityConfigs, error) {
	selection := ConfigSelection{Type: entity.Type, Name: entity.Name, Default: entity.Name == ""}
	if entity.Client != nil {
		selection.Clients = &ConfigSelection{Name: *entity.Client, Default: *entity.Client == ""}
	}
	switch {
	case entity.Type == client.BrokerLoggers:
		return selection.describeBroker(ctx, cluster, entity.Name)
	case slices.ContainsFunc(names, isCredential):
		return selection.describeUsers(ctx, cluster)
	}
	return selection.describeQuotas(ctx, cluster)
}

func isCredential(name string) bool { return strings.HasPrefix(name, "SCRAM-") }
