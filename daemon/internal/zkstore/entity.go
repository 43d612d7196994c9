package zkstore

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

const configNoticePrefix = "config_change_"

// Entity is something with overridden settings, named by its path below /config.
type Entity string

// DefaultBrokerEntity holds the overrides that apply to every broker.
const DefaultBrokerEntity Entity = "brokers/<default>"

// TopicEntity holds a topic's overrides.
func TopicEntity(topic string) Entity { return Entity("topics/" + topic) }

// BrokerEntity holds one broker's overrides.
func BrokerEntity(id meta.BrokerID) Entity { return Entity("brokers/" + strconv.Itoa(int(id))) }

// Path is the entity's znode.
func (e Entity) Path() string { return configPath + "/" + string(e) }

func (e Entity) topic() (string, bool) { return strings.CutPrefix(string(e), string(TopicEntity(""))) }

type configJSON struct {
	Version   int               `json:"version"`
	Overrides map[string]string `json:"config"`
}

// EncodeConfig writes the data of an Entity's znode.
func EncodeConfig(overrides map[string]string) []byte {
	if overrides == nil {
		overrides = map[string]string{}
	}
	return encode(configJSON{Version: 1, Overrides: overrides})
}

// DecodeConfig reads an Entity's znode, which may be empty. The map is never nil.
func DecodeConfig(data []byte) (map[string]string, error) {
	var document configJSON
	if len(data) > 0 {
		if err := decode("config", data, &document); err != nil {
			return nil, err
		}
	}
	if document.Overrides == nil {
		return map[string]string{}, nil
	}
	return document.Overrides, nil
}

type configNoticeJSON struct {
	Version int    `json:"version"`
	Entity  Entity `json:"entity_path,omitempty"`
	Type    string `json:"entity_type,omitempty"` // version 1
	Name    string `json:"entity_name,omitempty"` // version 1
}

// ConfigNotice tells every broker to read the entity's overrides again.
func ConfigNotice(entity Entity) zkclient.Op {
	return zkclient.CreateSequential(ConfigChangesPath+"/"+configNoticePrefix, encode(configNoticeJSON{Version: 2, Entity: entity}))
}

func decodeConfigNotice(data []byte) (Entity, error) {
	const what = "config change notice"
	var document configNoticeJSON
	if err := decode(what, data, &document); err != nil {
		return "", err
	}
	switch {
	case document.Entity != "":
		return document.Entity, nil
	case document.Type != "" && document.Name != "":
		return Entity(document.Type + "/" + document.Name), nil
	}
	return "", malformed(what, "it names no entity")
}

// EntityConfig reads an entity's overrides. The map is empty if there are none.
func (s *Session) EntityConfig(ctx context.Context, entity Entity) (map[string]string, error) {
	node, err := s.LookUp(ctx, entity.Path())
	if err != nil {
		return nil, err
	}
	overrides, err := DecodeConfig(node.Data)
	return overrides, heldAt(entity.Path(), err)
}

// UpdateEntityConfig replaces an entity's overrides with what change makes of
// them, posts the notice and applies also, all in one step. If another writer
// comes between, change is called again.
func (s *Session) UpdateEntityConfig(ctx context.Context, entity Entity,
	change func(current map[string]string) (map[string]string, error), also ...zkclient.Op,
) error {
	return s.Update(ctx, entity.Path(), func(node zkclient.Node) ([]zkclient.Op, error) {
		current, err := DecodeConfig(node.Data)
		if err != nil {
			return nil, heldAt(entity.Path(), err)
		}
		changed, err := change(current)
		if err != nil {
			return nil, err
		}
		ops := []zkclient.Op{zkclient.Replace(entity.Path(), node, EncodeConfig(changed)), ConfigNotice(entity)}
		return slices.Concat(ops, also, s.Audit(ctx, overridesChanged(entity, current, changed))), nil
	})
}
