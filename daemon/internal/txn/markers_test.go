package txn

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// leaders plays the brokers that a markerSender writes to.
type leaders struct {
	view    *meta.MetadataCache
	sender  *markerSender
	deleted atomic.Bool
	sending sync.WaitGroup

	requests chan markerRequest
}

type markerRequest struct {
	*kmsg.WriteTxnMarkersRequest
	to     meta.BrokerID
	answer chan error
}

type fakeLink struct {
	*leaders
	to meta.BrokerID
}

func (fakeLink) Close() {}

func (l fakeLink) RequestUpTo(ctx context.Context, request kmsg.Request, _ int16) (kmsg.Response, error) {
	r := markerRequest{request.(*kmsg.WriteTxnMarkersRequest), l.to, make(chan error, 1)}
	l.requests <- r
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-r.answer:
		response := &kmsg.WriteTxnMarkersResponse{}
		for _, marker := range r.Markers {
			response.Markers = append(response.Markers, kmsg.WriteTxnMarkersResponseMarker{ProducerID: marker.ProducerID, Topics: []kmsg.WriteTxnMarkersResponseMarkerTopic{
				{Topic: marker.Topics[0].Topic, Partitions: []kmsg.WriteTxnMarkersResponseMarkerTopicPartition{{ErrorCode: meta.ErrorCode(err)}}},
			}})
		}
		return response, nil
	}
}

func withLeaders(t *testing.T, test func(*testing.T, *leaders)) {
	synctest.Test(t, func(t *testing.T) {
		l := &leaders{view: meta.NewMetadataCache(), requests: make(chan markerRequest, 10)}
		l.sender = newMarkerSender(l.view, quiet, func(b meta.Broker) link { return fakeLink{l, b.ID} },
			func(context.Context, meta.PartitionID) (bool, error) { return l.deleted.Load(), nil })
		defer l.sender.close()
		test(t, l)
		l.sending.Wait() // the test deadlocks if a verdict is never delivered
		equal(t, len(l.requests), 0)
	})
}

// elect makes a broker the leader, and the only one alive.
func (l *leaders) elect(leader meta.BrokerID) {
	l.view.Publish(l.view.Cluster().With(leader, []meta.Broker{{ID: leader}}, []meta.Topic{{Name: "ledger", Partitions: []meta.Partition{{Leader: leader}}}}))
}

func (l *leaders) send(t *testing.T, producer meta.ProducerID) *atomic.Bool {
	var done atomic.Bool
	l.sending.Go(func() {
		done.Store(l.sender.send(t.Context(), &decision{producer: Producer{ID: producer}, partitions: ledger[:1]}))
	})
	synctest.Wait()
	return &done
}

func TestMarkersThatGatherShareARequest(t *testing.T) {
	withLeaders(t, func(t *testing.T, l *leaders) {
		l.elect(1)
		for _, producer := range []meta.ProducerID{1, 2, 3, 3} {
			l.send(t, producer)
		}
		for _, wanted := range [][]int64{{1}, {2, 3}, {3}} {
			request := <-l.requests
			var producers []int64
			for _, marker := range request.Markers {
				producers = append(producers, marker.ProducerID)
			}
			slices.Sort(producers)
			equal(t, producers, wanted)
			request.answer <- nil
		}
	})
}

func TestMarkersFollowTheLeader(t *testing.T) {
	withLeaders(t, func(t *testing.T, l *leaders) {
		l.elect(1)
		l.send(t, 1)
		for _, refusal := range []error{kerr.NotEnoughReplicas, kerr.RequestTimedOut, kerr.TransactionCoordinatorFenced} {
			(<-l.requests).answer <- refusal
		}
		equal(t, (<-l.requests).to, 1) // and hangs
		l.elect(2)
		request := <-l.requests
		equal(t, request.to, 2)
		request.answer <- nil
	})
}

func TestAPartitionIsPassedOverOnlyIfZooKeeperSaysItIsGone(t *testing.T) {
	withLeaders(t, func(t *testing.T, l *leaders) {
		done := l.send(t, 1)
		time.Sleep(time.Minute)
		equal(t, done.Load(), false)
		l.deleted.Store(true)
		l.sending.Wait()
		equal(t, done.Load(), true)
	})
}
