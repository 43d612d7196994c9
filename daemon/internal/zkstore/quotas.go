package zkstore

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/quota"
	"klamm/daemon/internal/zkclient"
)

const (
	clientsEntity = "clients"
	ipsEntity     = "ips"
)

// QuotaEntity holds the quotas of a user, a client id, both or an address. A user's also holds its SCRAM credentials.
func QuotaEntity(e quota.Entity) Entity {
	var parts []string
	add := func(folder string, name quota.Name) {
		if name.Default {
			parts = append(parts, folder, defaultEntityName)
		} else if !name.IsZero() {
			parts = append(parts, folder, escapeName(name.Text))
		}
	}
	add(usersEntity, e.User)
	add(clientsEntity, e.ClientID)
	add(ipsEntity, e.IP)
	return Entity(strings.Join(parts, "/"))
}

// quotaHolder is the reverse of QuotaEntity.
func (e Entity) quotaHolder() (holder quota.Entity, isOne bool) {
	parts := strings.Split(string(e), "/")
	read := func(folder string, into *quota.Name) {
		if len(parts) < 2 || parts[0] != folder {
			return
		}
		if text, err := url.QueryUnescape(parts[1]); parts[1] == defaultEntityName {
			*into, parts = quota.Default, parts[2:]
		} else if err == nil && text != "" && text != "." && text != ".." { // No znode can have those names.
			*into, parts = quota.Name{Text: text}, parts[2:]
		}
	}
	if read(ipsEntity, &holder.IP); holder.IP.IsZero() {
		read(usersEntity, &holder.User)
		read(clientsEntity, &holder.ClientID)
	}
	return holder, len(parts) == 0
}

// PrepareQuotaEntity creates the znodes above an entity's.
func (s *Session) PrepareQuotaEntity(ctx context.Context, e quota.Entity) error {
	parts := strings.Split(string(QuotaEntity(e)), "/")
	var parents []string
	for depth := 1; depth < len(parts); depth++ {
		parents = append(parents, Entity(strings.Join(parts[:depth], "/")).Path())
	}
	return s.Ensure(ctx, parents...)
}

// FollowQuotas loads the quotas into manager, calls loaded, and then keeps them current. It returns ErrExpired when the
// session ends, and nil when ctx does.
func (s *Session) FollowQuotas(ctx context.Context, manager *quota.Manager, loaded func()) error {
	changes := s.configChanges()
	changes.loadAll = func(ctx context.Context) error {
		_, err := s.LoadQuotas(ctx, manager)
		return err
	}
	changes.apply = func(ctx context.Context, _ []string, notices []zkclient.Node) error {
		var entities []Entity
		for _, notice := range notices {
			entity, _ := decodeConfigNotice(notice.Data) // FollowConfigs reports the malformed ones
			entities = append(entities, entity)
		}
		s.quotas.Lock()
		defer s.quotas.Unlock()
		return s.loadQuotas(ctx, manager, entities, map[quota.Entity]quota.Rates{})
	}
	return changes.follow(ctx, loaded)
}

// LoadQuotas reads every quota and, unless manager is nil, puts them in force. Some entities in the result have none.
func (s *Session) LoadQuotas(ctx context.Context, manager *quota.Manager) (map[quota.Entity]quota.Rates, error) {
	s.quotas.Lock()
	defer s.quotas.Unlock()
	entities, err := s.entitiesIn(ctx, usersEntity)
	if err != nil {
		return nil, err
	}
	others, err := s.entitiesIn(ctx, append(meta.Map(entities, func(user Entity) Entity { return user + "/" + clientsEntity }), clientsEntity, ipsEntity)...)
	if err != nil {
		return nil, err
	}
	found := map[quota.Entity]quota.Rates{}
	if manager != nil {
		for _, held := range manager.Entities() {
			found[held] = nil // unless its znode is still there
		}
	}
	return found, s.loadQuotas(ctx, manager, append(entities, others...), found)
}

// entitiesIn lists the children of those folders that exist.
func (s *Session) entitiesIn(ctx context.Context, folders ...Entity) (entities []Entity, _ error) {
	nodes, err := s.GetMany(ctx, meta.Map(folders, Entity.Path))
	for i := 0; err == nil && i < len(folders); i++ {
		if !nodes[i].Exists {
			continue
		}
		var names []string
		names, err = s.Children(ctx, folders[i].Path())
		err = zkclient.Ignore(err, zkclient.ErrNoNode)
		for _, name := range names {
			entities = append(entities, folders[i]+"/"+Entity(name))
		}
	}
	return entities, err
}

// loadQuotas adds to found. It logs bad quotas and carries on: one bad znode must not stop a broker. The caller holds s.quotas.
func (s *Session) loadQuotas(ctx context.Context, manager *quota.Manager, entities []Entity, found map[quota.Entity]quota.Rates) error {
	entities = slices.DeleteFunc(entities, func(entity Entity) bool {
		_, isOne := entity.quotaHolder()
		return !isOne
	})
	nodes, err := s.GetMany(ctx, meta.Map(entities, Entity.Path))
	if err != nil {
		return err
	}
	for i, entity := range entities {
		holder, _ := entity.quotaHolder()
		overrides, unreadable := DecodeConfig(nodes[i].Data)
		found[holder], err = holder.Decode(overrides)
		if err = errors.Join(unreadable, err); err != nil {
			s.Log().Warn("ignoring a bad quota in ZooKeeper", "znode", entity.Path(), "error", err)
		}
	}
	if manager != nil {
		if err := manager.Set(ctx, found); err != nil {
			s.Log().Warn("ignoring a quota for a host", "error", err)
		}
	}
	return nil
}
