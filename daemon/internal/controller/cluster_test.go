package controller

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/sandboxzk"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// cluster is real controllers on a real store, with brokers that only listen.
type cluster struct {
	*testing.T
	store      *sandboxzk.Server
	operator   *zkstore.Session
	properties map[string]string
	log        logBuffer
}

type logBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	c := &cluster{T: t, properties: map[string]string{}}
	var err error
	c.store, err = sandboxzk.Start(sandboxzk.Options{FS: vfs.NewMemory(), Dir: "/zk", Address: "127.0.0.1:0"})
	c.must(err)
	t.Cleanup(func() {
		c.must(c.store.Close())
		if t.Failed() {
			t.Log(c.log.String())
		}
	})
	c.operator = c.connect()
	c.must(c.operator.EnsureLayout(t.Context()))
	return c
}

func (c *cluster) must(err error) {
	if err != nil {
		c.Helper()
		c.Fatal(err)
	}
}

func (c *cluster) connect() *zkstore.Session {
	session, err := zkstore.Connect(c.Context(), zkclient.Options{Connect: c.store.Address()})
	c.must(err)
	c.Cleanup(session.Close)
	return session
}

func (c *cluster) until(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (c *cluster) read(path string) zkclient.Node {
	node, err := present(c.operator.Get(c.Context(), path))
	c.must(err)
	return node
}

func (c *cluster) write(path, data string) {
	c.Helper()
	c.must(c.operator.Commit(c.Context(), zkclient.Replace(path, c.read(path), []byte(data))))
}

func (c *cluster) remove(path string) {
	c.must(c.operator.Commit(c.Context(), zkclient.Delete(path, zkclient.AnyVersion)))
}

func (c *cluster) untilGone(path string) {
	c.Helper()
	c.until(path+" is gone", func() bool { return !c.read(path).Exists })
}

func (c *cluster) untilLogged(text string) {
	c.Helper()
	c.until("the log says "+text, func() bool { return strings.Contains(c.log.String(), text) })
}

func (c *cluster) epoch() string { return string(c.read(zkstore.ControllerEpochPath).Data) }

// create writes a topic as an old tool would, with no id, and waits for its last partition's state.
func (c *cluster) create(name string, replicas ...[]meta.BrokerID) {
	c.Helper()
	var topic zkstore.Topic
	for _, list := range replicas {
		topic.Partitions = append(topic.Partitions, meta.Assignment{Replicas: list})
	}
	c.write(zkstore.TopicPath(name), string(zkstore.EncodeTopic(topic)))
	c.until(name+" has a state and an id", func() bool {
		return c.read(zkstore.StatePath(meta.PartitionID{Topic: name, Index: int32(len(replicas) - 1)})).Exists && !c.topic(name).ID.IsZero()
	})
}

func (c *cluster) topic(name string) zkstore.Topic {
	topic, err := c.operator.Topic(c.Context(), name)
	c.must(err)
	return topic
}

// state is that of the topic's first partition.
func (c *cluster) state(topic string) meta.Leadership {
	state, err := zkstore.DecodeState(c.read(zkstore.StatePath(meta.PartitionID{Topic: topic})))
	c.must(err)
	return state
}

func (c *cluster) untilLeader(topic string, leader meta.BrokerID) {
	c.Helper()
	c.until("the leader of "+topic+" changes", func() bool { return c.state(topic).Leader == leader })
}

// serving waits until the candidates agree on a controller that answers.
func (c *cluster) serving(candidates ...*node) (controller *node) {
	c.Helper()
	c.until("there is a controller", func() bool {
		controller = nil
		holder, err := c.operator.Controller(c.Context())
		for _, n := range candidates {
			if active, _ := n.Active(); err != nil || active.ID != holder {
				return false
			}
			if n.ID == holder {
				controller = n
			}
		}
		return controller != nil && controller.ListPartitionReassignments(c.Context(), kmsg.NewPtrListPartitionReassignmentsRequest()).ErrorCode == 0
	})
	return controller
}

// node is one run of a broker.
type node struct {
	meta.Broker
	*Controller
	*listener
	session  *zkstore.Session
	settings *config.Live
	result   chan error // of Run
}

// join registers a broker that does not stand for election.
func (c *cluster) join(id meta.BrokerID) *node {
	static, err := config.Parse(c.properties)
	c.must(err)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	log := slog.New(slog.NewTextHandler(&c.log, nil)).With("self", id)
	n := &node{listener: newListener(), session: c.connect(), settings: config.NewLive(static), result: make(chan error, 1)}
	n.Controller = New(Options{Self: id, Settings: n.settings, Peers: wire.NewPeers(static, id), Log: log})
	n.Broker = meta.Broker{ID: id, Endpoints: []meta.Endpoint{{Listener: "PLAINTEXT", Host: "127.0.0.1", Port: int32(socket.Addr().(*net.TCPAddr).Port)}}}
	c.spawn(func() {
		wire.NewServer(n.listener, n.settings, log).Serve(c.Context(), "PLAINTEXT", socket, new(auth.Gate))
	})
	c.must(n.session.PublishPresence(c.Context(), zkstore.Presence{}))
	n.Epoch, err = n.session.Register(c.Context(), n.Broker)
	c.must(err)
	return n
}

// start registers a broker that stands for election.
func (c *cluster) start(id meta.BrokerID) *node {
	n := c.join(id)
	c.spawn(func() { n.result <- n.Run(c.Context(), n.session) })
	return n
}

func (c *cluster) spawn(run func()) {
	var running sync.WaitGroup
	running.Go(run)
	c.Cleanup(running.Wait)
}

// listener plays a broker's part towards the controller.
type listener struct {
	mutex    sync.Mutex
	deaf     bool
	diskless bool
	heard    heard
}

type heard struct {
	leaders         map[meta.PartitionID]meta.BrokerID // by its metadata
	roles           map[meta.PartitionID]meta.BrokerID
	deleted         map[meta.PartitionID]bool
	controllerEpoch int32
	fullRoles       int
	fullMetadata    int
}

func newListener() *listener {
	return &listener{heard: heard{leaders: map[meta.PartitionID]meta.BrokerID{}, roles: map[meta.PartitionID]meta.BrokerID{}, deleted: map[meta.PartitionID]bool{}}}
}

func (l *listener) set(flag *bool, value bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	*flag = value
}

func (l *listener) knowledge() heard {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	h := l.heard
	h.leaders, h.roles, h.deleted = maps.Clone(h.leaders), maps.Clone(h.roles), maps.Clone(h.deleted)
	return h
}

func (*listener) Admit(kmsg.Key, int16) (wire.Admission, error) {
	return wire.Admission{FrameBytesMax: 16 << 20}, nil
}

func (l *listener) Handle(_ context.Context, _ *wire.Caller, request kmsg.Request) (wire.Reply, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.deaf {
		return wire.Reply{}, errors.New("not listening")
	}
	response := request.ResponseKind()
	switch request := request.(type) {
	case *kmsg.ApiVersionsRequest:
		for key, version := range map[kmsg.Key]int16{kmsg.LeaderAndISR: 7, kmsg.UpdateMetadata: 8, kmsg.StopReplica: 4} {
			offer := response.(*kmsg.ApiVersionsResponse)
			offer.ApiKeys = append(offer.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MaxVersion: version})
		}
	case *kmsg.LeaderAndISRRequest:
		l.takeRoles(request, response.(*kmsg.LeaderAndISRResponse))
	case *kmsg.UpdateMetadataRequest:
		l.takeMetadata(request)
	case *kmsg.StopReplicaRequest:
		l.stop(request, response.(*kmsg.StopReplicaResponse))
	}
	return wire.Reply{Response: response}, nil
}

func (l *listener) takeRoles(request *kmsg.LeaderAndISRRequest, response *kmsg.LeaderAndISRResponse) {
	const storageError = 56
	if request.Type == wire.TypeFull {
		l.heard.fullRoles++
	}
	for _, topic := range request.TopicStates {
		answer := kmsg.LeaderAndISRResponseTopic{TopicID: topic.TopicID}
		for _, p := range topic.PartitionStates {
			l.heard.roles[meta.PartitionID{Topic: topic.Topic, Index: p.Partition}] = meta.BrokerID(p.Leader)
			if l.diskless {
				answer.Partitions = append(answer.Partitions, kmsg.LeaderAndISRResponseTopicPartition{Partition: p.Partition, ErrorCode: storageError})
			}
		}
		response.Topics = append(response.Topics, answer)
	}
}

func (l *listener) takeMetadata(request *kmsg.UpdateMetadataRequest) {
	l.heard.controllerEpoch = request.ControllerEpoch
	if request.UnknownTags.Len() > 0 {
		l.heard.fullMetadata++
	}
	for _, topic := range request.TopicStates {
		for _, p := range topic.PartitionStates {
			l.heard.leaders[meta.PartitionID{Topic: topic.Topic, Index: p.Partition}] = meta.BrokerID(p.Leader)
		}
	}
}

func (l *listener) stop(request *kmsg.StopReplicaRequest, response *kmsg.StopReplicaResponse) {
	for _, topic := range request.Topics {
		for _, p := range topic.PartitionStates {
			l.heard.deleted[meta.PartitionID{Topic: topic.Topic, Index: p.Partition}] = p.Delete
			response.Partitions = append(response.Partitions, kmsg.StopReplicaResponsePartition{Topic: topic.Topic, Partition: p.Partition})
		}
	}
}

func on(ids ...meta.BrokerID) []meta.BrokerID { return ids }

// propose has the leader of the topic's first partition ask for an ISR, and returns the error code.
func (c *cluster) propose(controller, leader *node, topic string, isr ...int32) int16 {
	state := c.state(topic)
	response := controller.AlterPartition(c.Context(), &kmsg.AlterPartitionRequest{
		Version: 2, BrokerID: int32(leader.ID), BrokerEpoch: int64(leader.Epoch),
		Topics: []kmsg.AlterPartitionRequestTopic{{TopicID: c.topic(topic).ID, Partitions: []kmsg.AlterPartitionRequestTopicPartition{
			{LeaderEpoch: int32(state.LeaderEpoch), PartitionEpoch: int32(state.PartitionEpoch), NewISR: isr},
		}}},
	})
	if response.ErrorCode != 0 {
		return response.ErrorCode
	}
	return response.Topics[0].Partitions[0].ErrorCode
}

func equal[T comparable](c *cluster, what string, got, want T) {
	if got != want {
		c.Helper()
		c.Fatalf("%s is %v, not %v", what, got, want)
	}
}
