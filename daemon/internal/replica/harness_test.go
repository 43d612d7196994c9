package replica

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/wire"
)

var (
	orders   = meta.PartitionID{Topic: "orders"}
	ordersID = meta.TopicID{1}
)

const lagMax = 30 * time.Second // the default of replica.lag.time.max.ms

// trio is three brokers with one partition. The test plays the controller and the network.
type trio struct {
	testing.TB
	brokers [3]*node
	state   meta.Leadership
}

type node struct {
	*Manager
	t      testing.TB
	disk   *vfs.Memory
	answer func(kmsg.AlterPartitionRequestTopicPartition) kmsg.AlterPartitionResponseTopicPartition
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newTrio(t testing.TB, settings map[string]string) *trio {
	c := &trio{TB: t, state: meta.Leadership{LeaderEpoch: -1}}
	view := meta.NewMetadataCache()
	view.Publish(view.Cluster().With(0, []meta.Broker{{ID: 0}, {ID: 1}, {ID: 2}}, []meta.Topic{
		{Name: orders.Topic, ID: ordersID, Partitions: []meta.Partition{{}}},
	}))
	for id := range c.brokers {
		properties := map[string]string{"log.dirs": "/data"}
		maps.Copy(properties, settings)
		n := &node{t: t, disk: vfs.NewMemory()}
		live, log := config.NewLive(must(config.Parse(properties))), slog.New(slog.DiscardHandler)
		store := must(storage.Open(storage.Options{FS: n.disk, Settings: live, Log: log}))
		if err := errors.Join(store.Load(t.Context()), store.AllLogsAccountedFor()); err != nil {
			t.Fatal(err)
		}
		n.Manager = NewManager(Options{Self: meta.BrokerID(id), Store: store, Settings: live, View: view, Controller: n, Log: log})
		n.SetBrokerEpoch(100)
		c.brokers[id] = n
	}
	return c
}

// elect begins an epoch and tells the given brokers, or all of them.
func (c *trio) elect(leader meta.BrokerID, isr []meta.BrokerID, told ...int) {
	c.Helper()
	c.state = meta.Leadership{Leader: leader, LeaderEpoch: c.state.LeaderEpoch + 1, ISR: isr, PartitionEpoch: c.state.PartitionEpoch + 10}
	for id, n := range c.brokers {
		if len(told) == 0 || slices.Contains(told, id) {
			if err := n.direct(ordersID, c.state); err != nil {
				c.Fatal(err)
			}
		}
	}
}

func (n *node) direct(topicID meta.TopicID, state meta.Leadership) error {
	return n.apply(Role{TopicID: topicID, Leadership: state})
}

func (n *node) apply(role Role) error {
	role.ID, role.Assignment = orders, meta.Assignment{Replicas: ids(0, 1, 2)}
	return n.ApplyLeaderAndISR([]Role{role})[0].Err
}

func ids(ids ...meta.BrokerID) []meta.BrokerID { return ids }

func (n *node) partition() *Partition { return n.hosted(orders) }

func batchOf(values ...string) []byte {
	var builder record.Builder
	for _, value := range values {
		builder.Add(record.Record{Timestamp: meta.Timestamp(time.Now().UnixMilli()), Value: []byte(value)})
	}
	return must(builder.Build())
}

func (n *node) write(acks Acks, values ...string) PendingWrite {
	n.t.Helper()
	receipt, err := n.partition().Append(batchOf(values...), acks)
	if err != nil {
		n.t.Fatal(err)
	}
	return receipt
}

func (n *node) fetchOnce(follower meta.BrokerID, tail FetchPosition, brokerEpoch meta.BrokerEpoch) wire.FetchedPartition {
	reader := n.NewReader(follower)
	defer reader.Close()
	reader.Seek(Target{Partition: orders}, Position{FetchPosition: tail, BytesMax: 1 << 20})
	return reader.Fetch(n.t.Context(), FetchParams{BytesMax: 1 << 20, BrokerEpoch: brokerEpoch, Full: true})[0]
}

func bytesOf(records vfs.Range) []byte {
	data := make([]byte, records.Length)
	return must(data, records.ReadInto(data))
}

// pull is one fetch by a follower. It reports whether the follower's log changed.
func (c *trio) pull(id int) bool {
	c.Helper()
	follower := c.brokers[id].partition()
	source, _ := follower.Source()
	asked := follower.FetchPosition(source.Epoch)
	answer := c.brokers[source.Leader].fetchOnce(meta.BrokerID(id), asked, c.brokers[id].BrokerEpoch())
	err := kerr.ErrorForCode(answer.ErrorCode)
	switch {
	case err != nil:
	case answer.StartAfresh:
		err = follower.StartAfresh(asked)
	case answer.Diverged != nil:
		err = follower.TruncateToDivergingEpoch(asked, *answer.Diverged)
	default:
		leader := LeaderOffsets{Start: answer.StartOffset, HighWatermark: answer.HighWatermark, RemovedBelow: meta.NoOffset}
		if answer.RemovedBelow != nil {
			leader.RemovedBelow = *answer.RemovedBelow
		}
		err = follower.Replicate(asked, bytesOf(answer.Records), leader)
	}
	if err != nil {
		c.Fatalf("broker %d fetching from %d: %v", id, source.Leader, err)
	}
	return follower.FetchPosition(source.Epoch) != asked
}

func (c *trio) catchUp(followers ...int) {
	c.Helper()
	for _, id := range followers {
		for fetches := 0; c.pull(id); fetches++ {
			if fetches > 100 {
				c.Fatalf("broker %d never settles", id)
			}
		}
	}
}

// contents lists a replica's records as value@epoch.
func (n *node) contents() (records []string) {
	log := n.partition().log
	for data := bytesOf(must(log.Read(log.LogStartOffset(), log.LogEndOffset(), 1<<20, true)).Range); len(data) > 0; {
		batch, rest, err := record.Next(data)
		data = must(rest, err)
		for r, err := range batch.Records() {
			records = append(records, string(must(r, err).Value)+"@"+strconv.Itoa(int(batch.LeaderEpoch())))
		}
	}
	return records
}

func (n *node) wantHighWatermark(want meta.Offset) {
	n.t.Helper()
	if got := n.partition().log.HighWatermark(); got != want {
		n.t.Fatalf("broker %d has high watermark %d, want %d", n.Self, got, want)
	}
}

func (n *node) wantProposal(want ...meta.BrokerID) {
	n.t.Helper()
	var got []meta.BrokerID
	if pending := n.partition().pendingProposal(); pending != nil {
		got = pending.isr
	}
	if !slices.Equal(got, want) {
		n.t.Fatalf("broker %d proposes ISR %v, want %v", n.Self, got, want)
	}
}

// answerProposals has the controller accept what is proposed, or refuse it with code.
func (n *node) answerProposals(code *kerr.Error) {
	n.t.Helper()
	n.answer = func(asked kmsg.AlterPartitionRequestTopicPartition) kmsg.AlterPartitionResponseTopicPartition {
		if code != nil {
			return kmsg.AlterPartitionResponseTopicPartition{ErrorCode: code.Code}
		}
		return kmsg.AlterPartitionResponseTopicPartition{LeaderEpoch: asked.LeaderEpoch, ISR: asked.NewISR, PartitionEpoch: asked.PartitionEpoch + 1}
	}
	if err := n.alterPartitions.send(n.t.Context(), n.alterPartitions.take()); err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) RequestUpTo(_ context.Context, request kmsg.Request, version int16) (kmsg.Response, error) {
	response := &kmsg.AlterPartitionResponse{Version: version}
	for _, topic := range request.(*kmsg.AlterPartitionRequest).Topics {
		response.Topics = append(response.Topics, kmsg.AlterPartitionResponseTopic{
			TopidID: topic.TopicID, Partitions: []kmsg.AlterPartitionResponseTopicPartition{n.answer(topic.Partitions[0])},
		})
	}
	return response, nil
}

func (n *node) reviewAfter(elapsed time.Duration) {
	n.partition().maybeShrinkISR(time.Now().Add(elapsed))
}
