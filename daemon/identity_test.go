package daemon

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// connected returns a membership that has a session with an empty cluster.
func connected(t *testing.T, properties map[string]string) *membership {
	properties["zookeeper.connect"] = startCluster(t, 0, nil).zooKeeper.Address()
	m := &membership{settings: config.NewLive(must(config.Parse(properties))), log: slog.New(slog.DiscardHandler)}
	m.security = must(auth.Load(m.settings, m.log))
	if err := m.connect(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.close)
	return m
}

func TestOfTwoBrokersThatRegisterOneAddressTheFirstKeepsIt(t *testing.T) {
	m := connected(t, map[string]string{"listeners": "PLAINTEXT://localhost:1"})
	var epochs [2]meta.BrokerEpoch
	for id, host := range []string{"LocalHost", "localhost"} {
		endpoints := []meta.Endpoint{{Listener: "PLAINTEXT", Host: host, Port: 1}}
		epochs[id] = must(m.session.Load().Register(t.Context(), meta.Broker{ID: meta.BrokerID(id), Endpoints: endpoints}))
	}
	for id, epoch := range epochs {
		m.identity.Broker = meta.BrokerID(id)
		err := m.checkAddresses(t.Context(), epoch)
		if _, refused := errors.AsType[*addressTakenError](err); refused != (id == 1) {
			t.Errorf("broker %d: %v", id, err)
		}
	}
}

func TestOnlyABrokerWithEmptyDisksIsNew(t *testing.T) {
	m := connected(t, map[string]string{})
	for name, replicas := range map[string][]meta.BrokerID{"a": {1, 2, 3}, "b": {3}} {
		topic := zkstore.EncodeTopic(zkstore.Topic{Partitions: []meta.Assignment{{Replicas: replicas}}})
		if err := m.session.Load().Commit(t.Context(), zkclient.Create(zkstore.TopicPath(name), topic)); err != nil {
			t.Fatal(err)
		}
	}
	if err := m.checkNewBroker(t.Context()); err != nil {
		t.Fatal(err)
	}
	data := []string{"/data"}
	for want, contents := range map[string]storage.Contents{
		"/data cannot be read":          {Unreadable: data},
		"to the id that it had":         {WithLogs: data, Partitions: []meta.PartitionID{{Topic: "gone"}}},
		"probably one of brokers [1 2]": {WithLogs: data, Partitions: []meta.PartitionID{{Topic: "a"}}},
		"set broker.id=3; no data":      {WithLogs: data, Partitions: []meta.PartitionID{{Topic: "a"}, {Topic: "b"}}},
	} {
		m.contents = contents
		if err := m.checkNewBroker(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
