package metaops

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/sandboxzk"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t testing.TB) *zkstore.Session {
	t.Helper()
	server, err := sandboxzk.Start(sandboxzk.Options{FS: vfs.NewMemory(), Dir: "/store", Address: "127.0.0.1:0"})
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	session, err := zkstore.Connect(t.Context(), zkclient.Options{Connect: server.Address()})
	must(t, err)
	t.Cleanup(session.Close)
	return session
}

// cluster registers one broker in each of the racks.
func cluster(t testing.TB, racks ...string) Ops {
	t.Helper()
	session := connect(t)
	must(t, session.EnsureLayout(t.Context()))
	for id, rack := range racks {
		endpoints := []meta.Endpoint{{Listener: "PLAINTEXT", Host: "127.0.0.1", Port: 1}}
		_, err := session.Register(t.Context(), meta.Broker{ID: meta.BrokerID(id), Rack: rack, Endpoints: endpoints})
		must(t, err)
	}
	return Ops{Session: session, Defaults: config.Defaults(), Self: meta.NoBroker}
}

// asBroker answers as broker 0 with these settings.
func (o Ops) asBroker(t *testing.T, properties map[string]string) Ops {
	t.Helper()
	settings, err := config.Parse(properties)
	must(t, err)
	return Ops{Session: o.Session, Defaults: settings, Local: config.NewLive(settings)}
}

type topicRequest = kmsg.CreateTopicsRequestTopic

// counted takes overrides as "name=value", or "name" for a null.
func counted(name string, partitions int32, factor int16, overrides ...string) topicRequest {
	topic := topicRequest{Topic: name, NumPartitions: partitions, ReplicationFactor: factor}
	for _, override := range overrides {
		name, value := splitOverride(override)
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	return topic
}

func splitOverride(override string) (string, *string) {
	if name, value, found := strings.Cut(override, "="); found {
		return name, &value
	}
	return override, nil
}

func assigned(name string, replicas ...[]int32) topicRequest {
	topic := counted(name, useDefault, useDefault)
	for index, ids := range replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(index), Replicas: ids})
	}
	return topic
}

func (o Ops) create(t testing.TB, topics ...topicRequest) []kmsg.CreateTopicsResponseTopic {
	return o.CreateTopics(t.Context(), &kmsg.CreateTopicsRequest{Topics: topics}).Topics
}

func (o Ops) mustCreate(t testing.TB, topics ...topicRequest) {
	t.Helper()
	for _, answer := range o.create(t, topics...) {
		expect(t, answer.ErrorCode, answer.ErrorMessage, nil, "")
	}
}

func (o Ops) stored(t *testing.T, name string) zkstore.Topic {
	t.Helper()
	topic, err := o.Session.Topic(t.Context(), name)
	must(t, err)
	return topic
}

func (o Ops) children(t *testing.T, path string) string {
	t.Helper()
	names, err := o.Session.Children(t.Context(), path)
	must(t, err)
	return strings.Join(names, " ")
}

// expect checks an answer's code, nil for success, and a fragment of its message.
func expect(t testing.TB, code int16, message *string, want *kerr.Error, fragment string) {
	t.Helper()
	text := ""
	if message != nil {
		text = *message
	}
	if kerr.TypedErrorForCode(code) != want || !strings.Contains(text, fragment) {
		t.Errorf("got code %d, %q; want %v, %q", code, text, want, fragment)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
