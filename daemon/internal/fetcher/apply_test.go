package fetcher

import (
	"bytes"
	"errors"
	"log/slog"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/routine"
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
		f.partitions[topicA].failures = 9 // The next is the one that is reported.
		if logged := f.receive(topicA, f.oneRecord); logged != "" {
			t.Errorf("%s: the fetcher logged %s", name, logged)
		}
		if request, pause := f.request(time.Now().Add(time.Hour)); request != nil || pause != refusingLogPause {
			t.Errorf("%s: the next request is %v after %v", name, request, pause)
		}
	}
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
	if end := f.replicas.Store.Log(topicB).EndOffset(); end != 1 {
		t.Errorf("the other log ends at %d", end)
	}
}
