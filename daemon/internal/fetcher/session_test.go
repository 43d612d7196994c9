package fetcher

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/vfs"
)

// follower is broker 1's session with broker 0, which the test plays.
type follower struct {
	*session
	t    *testing.T
	disk *vfs.Memory
}

func newFollower(t *testing.T) *follower {
	broker, err := config.Parse(map[string]string{"log.dirs": "/data"})
	if err != nil {
		t.Fatal(err)
	}
	settings, log := config.NewLive(broker), slog.New(slog.DiscardHandler)
	disk := vfs.NewMemory()
	store, err := storage.Open(storage.Options{FS: disk, Settings: settings, Log: log})
	if err == nil {
		err = store.Load(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return &follower{newSession(replica.NewManager(replica.Options{Self: 1, Store: store, Settings: settings, View: meta.NewMetadataCache(), Log: log})), t, disk}
}

func (f *follower) follow(topic string, id meta.TopicID, epoch meta.LeaderEpoch) {
	partition := f.assign(topic, id, epoch)
	source, _ := partition.Source()
	f.session.follow(partition, source)
}

// assign gives the replica its role, without telling the session.
func (f *follower) assign(topic string, id meta.TopicID, epoch meta.LeaderEpoch) *replica.Partition {
	replicas := []meta.BrokerID{0, 1}
	outcome := f.replicas.ApplyLeaderAndISR([]replica.Role{{
		ID: meta.PartitionID{Topic: topic}, TopicID: id, New: true, Assignment: meta.Assignment{Replicas: replicas},
		Leadership: meta.Leadership{LeaderEpoch: epoch, ISR: replicas},
	}})[0]
	if outcome.Err != nil {
		f.t.Fatal(outcome.Err)
	}
	return outcome.Partition
}

// wantRequest takes "open" or "continue", and then what the next request names.
func (f *follower) wantRequest(want ...string) {
	f.t.Helper()
	request, _ := f.request(time.Now())
	got := []string{"continue"}
	if request.SessionEpoch == 0 {
		got[0] = "open"
	}
	for _, topic := range request.Topics {
		got = append(got, fmt.Sprint(topic.Topic, "@", topic.Partitions[0].CurrentLeaderEpoch))
	}
	for _, topic := range request.ForgottenTopics {
		got = append(got, "forget "+topic.Topic)
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("the request is %q, want %q", got, want)
	}
	f.advance(7)
}

func TestANewPartitionJoinsTheSession(t *testing.T) {
	f := newFollower(t)
	f.follow("a", meta.TopicID{1}, 0)
	f.wantRequest("open", "a@0")
	f.follow("b", meta.TopicID{2}, 0)
	f.wantRequest("continue", "b@0")
	if name := f.names[meta.TopicID{2}]; name != "b" {
		t.Errorf("an answer for its topic id would go to %q", name)
	}
	f.drop(meta.PartitionID{Topic: "a"})
	f.wantRequest("continue", "forget a")
	f.wantRequest("continue")
}

func TestTheSessionIsOpenedAgainWhenItCannotExpressAChange(t *testing.T) {
	f := newFollower(t)
	f.follow("a", meta.TopicID{1}, 0)
	f.follow("b", meta.TopicID{2}, 0)
	f.wantRequest("open", "a@0", "b@0")
	f.follow("b", meta.TopicID{2}, 1)
	f.wantRequest("continue", "b@1")
	f.follow("without-id", meta.TopicID{}, 0)
	f.wantRequest("open", "a@0", "b@1", "without-id@0")
	f.session = f.anew()
	f.wantRequest("open", "a@0", "b@1", "without-id@0")
}

func TestTheLeaderForgetsAnEntryBeforeItIsListedAnew(t *testing.T) {
	f := newFollower(t)
	f.follow("a", meta.TopicID{1}, 0)
	f.follow("b", meta.TopicID{2}, 0)
	f.wantRequest("open", "a@0", "b@0")

	f.drop(topicB)
	f.follow("b", meta.TopicID{2}, 1)
	f.wantRequest("continue", "forget b")
	f.wantRequest("continue", "b@1")

	// The leader would not repeat a high watermark that came too late for its epoch.
	f.assign("b", meta.TopicID{2}, 2)
	f.receive(topicB, func(answer *kmsg.FetchResponseTopicPartition) { answer.HighWatermark = 1 })
	f.follow("b", meta.TopicID{2}, 2)
	f.wantRequest("continue", "forget b")
	f.wantRequest("continue", "b@2")
}

func TestALongPollIsGivenUpSoonerTheSmallerItsSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFollower(t)
		joining := []order{{id: topicA, partition: f.assign("a", meta.TopicID{1}, 0)}}
		l := newLoop(f.replicas, nil, 0, nil)
		l.partitions = 10_000
		grace := 10_000 * reopenTimePerPartition

		poll := l.takeOrders(t.Context(), nil)
		l.post(joining)
		time.Sleep(grace / 2)
		if next := l.takeOrders(t.Context(), poll); next != poll {
			t.Fatal("a poll that ended by itself cost the session")
		}
		time.Sleep(grace)
		if poll.Err() != nil {
			t.Fatal("an order that had been taken ended the next poll")
		}

		began := time.Now()
		l.post(joining)
		if <-poll.Done(); time.Since(began) != grace {
			t.Errorf("the poll ended after %v", time.Since(began))
		}
	})
}
