package metaops

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkstore"
)

// resource is something with settings, as a request names it. A broker with no name stands for all brokers.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (r resource) isTopic() bool { return r.kind == kmsg.ConfigResourceTypeTopic }

func (r resource) entity() (zkstore.Entity, error) {
	switch {
	case r.isTopic():
		return zkstore.TopicEntity(r.name), meta.CheckTopicName(r.name)
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return "", meta.Refuse(kerr.InvalidRequest, "Resources of type %v have no settings here; only topics and brokers do.", r.kind)
	case r.name == "":
		return zkstore.DefaultBrokerEntity, nil
	}
	id, err := strconv.ParseUint(r.name, 10, 31)
	if err != nil {
		return "", meta.Refuse(kerr.InvalidRequest, "%q is not a broker id; give a number, or no name for the default of all brokers.", r.name)
	}
	return zkstore.BrokerEntity(meta.BrokerID(id)), nil
}

// collect turns a request's list of settings into a map.
func collect[Entry any](entries []Entry, split func(Entry) (name string, value *string)) (map[string]string, error) {
	overrides := make(map[string]string, len(entries))
	for _, entry := range entries {
		name, value := split(entry)
		if _, seen := overrides[name]; seen {
			return nil, repeatedInRequest(name)
		}
		if value == nil {
			return nil, missingValue(name)
		}
		overrides[name] = *value
	}
	return overrides, nil
}

func missingValue(name string) error {
	return meta.Refuse(kerr.InvalidConfig, "%s has a null value; give it one, or leave it out.", name)
}
