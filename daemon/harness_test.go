package daemon

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"maps"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/sandboxzk"
	"klamm/daemon/internal/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// testCluster runs brokers in the test's process, where their parts can be looked at.
type testCluster struct {
	t         *testing.T
	zooKeeper *sandboxzk.Server
	settings  map[string]string
	disks     vfs.FS // of the brokers yet to be started
	brokers   []*testBroker
}

type testBroker struct {
	*broker
	t    *testing.T
	dir  string
	stop func()
}

func startCluster(t *testing.T, brokers int, settings map[string]string) *testCluster {
	t.Parallel()
	c := &testCluster{t: t, settings: settings, disks: vfs.OS, brokers: make([]*testBroker, brokers)}
	c.zooKeeper = must(sandboxzk.Start(sandboxzk.Options{FS: vfs.NewMemory(), Dir: "/zookeeper", Address: "127.0.0.1:0"}))
	t.Cleanup(func() {
		if err := c.zooKeeper.Close(); err != nil {
			t.Error(err)
		}
	})
	for id := range brokers {
		c.start(id, t.TempDir())
	}
	return c
}

func (c *testCluster) start(id int, dir string) {
	properties := map[string]string{
		"broker.id": strconv.Itoa(id), "listeners": "PLAINTEXT://127.0.0.1:0", "log.dirs": dir, "zookeeper.connect": c.zooKeeper.Address(),
	}
	maps.Copy(properties, c.settings)
	log := slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("broker", id)
	b := &testBroker{broker: newBroker(must(config.Parse(properties)), log), t: c.t, dir: dir}
	b.disks, c.brokers[id] = c.disks, b
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := b.run(ctx); err != nil {
			c.t.Error(err)
		}
	})
	b.stop = func() { cancel(); running.Wait() }
	c.t.Cleanup(b.stop)
	until(c.t, "the broker hears of itself", func() bool {
		_, known := b.view.Cluster().Broker(meta.BrokerID(id))
		return known
	})
}

// create makes a topic with one partition for each list of replicas.
func (c *testCluster) create(name string, settings map[string]string, assignment ...[]int32) meta.TopicID {
	c.t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for index, replicas := range assignment {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(index), Replicas: replicas})
	}
	for key, value := range settings {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	created := ask[*kmsg.CreateTopicsResponse](c.brokers[assignment[0][0]], request).Topics[0]
	wantCode(c.t, created.ErrorCode, nil)
	for index, replicas := range assignment {
		c.awaitISR(meta.PartitionID{Topic: name, Index: int32(index)}, replicas[0], len(replicas))
	}
	return created.TopicID
}

// awaitISR waits until the broker leads the partition with so many replicas in sync.
func (c *testCluster) awaitISR(id meta.PartitionID, leader int32, size int) {
	c.t.Helper()
	until(c.t, id.String()+" has its leader and ISR", func() bool {
		state, _ := c.brokers[leader].view.Cluster().Partition(id)
		return state.Leader == meta.BrokerID(leader) && len(state.ISR) == size && c.brokers[leader].listOffset(id, -2, 1).ErrorCode == 0
	})
}

// ask sends one request, at the version that it names, on a connection of its own.
func ask[Response kmsg.Response](b *testBroker, request kmsg.Request) Response {
	b.t.Helper()
	response := request.ResponseKind()
	frame := kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)
	if request.Key() == int16(kmsg.ControlledShutdown) && request.GetVersion() == 0 { // kmsg stops after this one's header
		frame = request.AppendTo(frame)
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	}
	reader := kbin.Reader{Src: b.exchange(frame)[4:]}
	if response.IsFlexible() && response.Key() != int16(kmsg.ApiVersions) {
		kmsg.SkipTags(&reader)
	}
	if err := response.ReadFrom(reader.Src); err != nil {
		b.t.Fatalf("%T v%d: %v", response, response.GetVersion(), err)
	}
	return response.(Response)
}

func (b *testBroker) exchange(frame []byte) []byte {
	b.t.Helper()
	self, _ := b.view.Cluster().Broker(b.settings.Broker().ID)
	socket := must(net.Dial("tcp", self.Endpoints[0].Address()))
	defer socket.Close()
	must(socket.Write(frame))
	var size uint32
	if err := binary.Read(socket, binary.BigEndian, &size); err != nil {
		b.t.Fatalf("no answer to request %x: %v", frame[4:8], err)
	}
	body := make([]byte, size)
	must(io.ReadFull(socket, body))
	return body
}

func wantCode(t *testing.T, got int16, want error) {
	t.Helper()
	if got != meta.ErrorCode(want) {
		t.Fatalf("got %v, want %v", kerr.ErrorForCode(got), want)
	}
}

func batchOf(builder record.Builder, timestamp meta.Timestamp, value string) []byte {
	builder.Add(record.Record{Timestamp: timestamp, Value: []byte(value)})
	return must(builder.Build())
}

func (b *testBroker) produce(id meta.PartitionID, version int16, batch []byte) kmsg.ProduceResponseTopicPartition {
	b.t.Helper()
	return ask[*kmsg.ProduceResponse](b, &kmsg.ProduceRequest{
		Version: version, Acks: -1, TimeoutMillis: int32(patience.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: id.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: id.Index, Records: batch}}}},
	}).Topics[0].Partitions[0]
}

func (b *testBroker) write(id meta.PartitionID, value string) {
	b.t.Helper()
	wantCode(b.t, b.produce(id, 11, batchOf(record.Builder{}, meta.Timestamp(time.Now().UnixMilli()), value)).ErrorCode, nil)
}

func (b *testBroker) listOffset(id meta.PartitionID, timestamp int64, version int16) kmsg.ListOffsetsResponseTopicPartition {
	b.t.Helper()
	query := kmsg.ListOffsetsRequestTopicPartition{Partition: id.Index, CurrentLeaderEpoch: -1, Timestamp: timestamp, MaxNumOffsets: 1}
	return ask[*kmsg.ListOffsetsResponse](b, &kmsg.ListOffsetsRequest{
		Version: version, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: id.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{query}}},
	}).Topics[0].Partitions[0]
}
