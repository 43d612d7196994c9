package zkstore

import (
	"testing"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/zkclient"
)

func (*recordedOverrides) TopicUnreadable(_ string, cause error) error { return cause }
func (*recordedOverrides) BrokerUnreadable(cause error) error          { return cause }
func (*recordedOverrides) ClusterDefaultUnreadable(cause error) error  { return cause }

func TestMalformedSettingsSuspendRetention(t *testing.T) {
	for _, entity := range []Entity{TopicEntity("a"), BrokerEntity(5), DefaultBrokerEntity} {
		live := config.NewLive(config.Defaults())
		err := applyConfig(live, entity, zkclient.Node{Exists: true, Data: []byte(`{"version":1,"config":{`)})
		if err == nil || !live.Topic("a").RetentionFaulty {
			t.Errorf("%s: retention goes on, with the error %v", entity, err)
		}
		err = applyConfig(live, entity, zkclient.Node{Exists: true, Data: []byte(`{"version":1,"config":{}}`)})
		if err != nil || live.Topic("a").RetentionFaulty {
			t.Errorf("%s: retention does not resume, with the error %v", entity, err)
		}
	}
}
