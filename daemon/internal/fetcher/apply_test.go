package fetcher

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/wire"
)

var topicA, topicB = meta.PartitionID{Topic: "a"}, meta.PartitionID{Topic: "b"}

// receive applies an answer for the partition, and returns what was logged about it.
func (f *follower) receive(id meta.PartitionID, fill func(*kmsg.FetchResponseTopicPartition)) string {
	f.t.Helper()
	answer := kmsg.NewFetchResponseTopicPartition()
	fill(&answer)
	var logged bytes.Buffer
	l := &loop{replicas: f.replicas, session: f.session, log: slog.New(slog.NewTextHandler(&logged, nil))}
	response := &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Topic: id.Topic, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}}
	if err := l.apply(f.t.Context(), response); err != nil {
		f.t.Fatal(err)
	}
	return logged.String()
}

func (f *follower) oneRecord(answer *kmsg.FetchResponseTopicPartition) {
	var builder record.Builder
	builder.Add(record.Record{Value: []byte("value")})
	batch, err := builder.Build()
	if err != nil {
		f.t.Fatal(err)
	}
	answer.RecordBatches = batch
}

func TestAPartitionWhoseLogTakesNoRecordsIsPausedQuietly(t *testing.T) {
	for name, cause := range map[string]error{"full disk": syscall.ENOSPC, "failed log": syscall.EPERM} {
		f := newFollower(t)
		f.follow("a", meta.TopicID{1}, 0)
		f.wantRequest("open", "a@0")
		f.disk.SetFault(func(operation vfs.Operation) error {
			if operation.Name == "write" {
				return cause
			}
			return nil
		})
		f.partitions.Get(topicA).failures = 9 // The next is the one that is reported.
		if logged := f.receive(topicA, f.oneRecord); logged != "" {
			t.Errorf("%s: the fetcher logged %s", name, logged)
		}
		if request, pause := f.request(time.Now().Add(time.Hour)); request != nil || pause != refusingLogPause {
			t.Errorf("%s: the next request is %v after %v", name, request, pause)
		}
	}
}

// trimmedLeader has records up to offset 1, and has deleted those before its start.
type trimmedLeader struct {
	start   int64
	fetches []int32 // the bytes asked for
}

func (m *trimmedLeader) Connect(context.Context) error { return nil }
func (m *trimmedLeader) Close()                        {}

func (m *trimmedLeader) Request(context.Context, kmsg.Request) (kmsg.Response, error) {
	return &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{
		{Topic: topicA.Topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: m.start}}},
	}}, nil
}

func (m *trimmedLeader) RequestUpTo(_ context.Context, request kmsg.Request, _ int16) (kmsg.Response, error) {
	m.fetches = append(m.fetches, request.(*kmsg.FetchRequest).Topics[0].Partitions[0].PartitionMaxBytes)
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.HighWatermark, answer.LogStartOffset = 1, m.start
	return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Topic: topicA.Topic, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}}, nil
}

func TestAFollowerOnAFullDiskDeletesWhatItsLeaderHas(t *testing.T) {
	f := newFollower(t)
	f.follow("a", meta.TopicID{1}, 0)
	f.wantRequest("open", "a@0")
	f.receive(topicA, f.oneRecord)
	f.disk.SetFault(func(operation vfs.Operation) error {
		if operation.Name == "write" {
			return syscall.ENOSPC
		}
		return nil
	})
	if _, err := f.replicas.Store.Create(topicB, meta.TopicID{2}); !errors.Is(err, storage.ErrDiskFull) {
		t.Fatalf("a write ended with %v", err)
	}
	f.disk.SetFault(nil)

	leader, now := &trimmedLeader{}, time.Now()
	l := &loop{replicas: f.replicas, session: f.session, client: leader, log: slog.New(slog.DiscardHandler)}
	for _, step := range []struct {
		start   int64
		fetches []int32
	}{{0, nil}, {1, []int32{1}}, {1, []int32{1}}} {
		leader.start, now = step.start, now.Add(leaderStartsInterval)
		if err := l.fetchOnce(t.Context(), now); err != nil {
			t.Fatal(err)
		}
		if start := f.replicas.Store.Log(topicA).LogStartOffset(); int64(start) != step.start || !slices.Equal(leader.fetches, step.fetches) {
			t.Fatalf("the log starts at %d after fetches of %v bytes, want %d and %v", start, leader.fetches, step.start, step.fetches)
		}
	}
}

// fetchOnce is fetch, less the search for the leader and the pause.
func (l *loop) fetchOnce(ctx context.Context, now time.Time) error {
	if err := l.listLeaderStarts(ctx, now); err != nil {
		return err
	}
	request, _ := l.session.request(now)
	if request == nil {
		return nil
	}
	response, err := l.client.RequestUpTo(ctx, request, fetchByNameVersion)
	if err != nil {
		return err
	}
	return l.apply(ctx, response.(*kmsg.FetchResponse))
}

func TestAPanicWhileCopyingFailsOnlyThatLog(t *testing.T) {
	f := newFollower(t)
	f.follow("a", meta.TopicID{1}, 0)
	f.follow("b", meta.TopicID{2}, 0)
	f.wantRequest("open", "a@0", "b@0")
	f.receive(topicA, f.oneRecord)
	f.wantRequest("continue", "a@0")
	f.disk.SetFault(func(operation vfs.Operation) error {
		if operation.Name == "remove" {
			panic("a bug")
		}
		return nil
	})
	f.receive(topicA, func(answer *kmsg.FetchResponseTopicPartition) { wire.TagStartAfresh.Set(&answer.UnknownTags) })
	f.disk.SetFault(nil)
	if err := f.replicas.Store.Log(topicA).Failure(); !errors.Is(err, routine.ErrInternal) {
		t.Fatalf("the log's failure is %v", err)
	}
	f.receive(topicB, f.oneRecord)
	f.wantRequest("continue", "b@0", "forget a")
	if end := f.replicas.Store.Log(topicB).LogEndOffset(); end != 1 {
		t.Errorf("the other log ends at %d", end)
	}
}
