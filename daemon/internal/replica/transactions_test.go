package replica

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/wire"
)

const teller meta.ProducerID = 7

func (n *node) writeInTransaction(sequence int32, guard *VerificationGuard) error {
	builder := record.Builder{Transactional: true, Producer: &record.Producer{ID: teller, BaseSequence: sequence}}
	builder.Add(record.Record{Timestamp: meta.Timestamp(time.Now().UnixMilli())})
	_, err := n.partition().AppendGuarded(must(builder.Build()), AcksAll, guard)
	return err
}

func (n *node) wantStable(want meta.Offset) {
	n.t.Helper()
	if got := must(n.partition().OffsetFor(Latest, meta.NoLeaderEpoch, Stable)).Offset; got != want {
		n.t.Fatalf("broker %d has last stable offset %d, want %d", n.Self, got, want)
	}
}

func wantRefusal(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestAReadCommittedPollEndsWhenTheMarkerIsReplicated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTrio(t, nil)
		c.elect(0, ids(0, 1, 2))
		leader := c.brokers[0]
		wantRefusal(t, leader.writeInTransaction(0, nil), nil)
		leader.write(AcksAll, "behind the transaction")
		c.catchUp(1, 2)

		reader, answer := leader.NewReader(meta.NoBroker), make(chan []wire.FetchedPartition, 1)
		reader.Seek(Target{Partition: orders}, Position{FetchPosition: FetchPosition{Epoch: meta.NoLeaderEpoch, LastEpoch: meta.NoLeaderEpoch}, BytesMax: 1 << 20})
		params := FetchParams{BytesMin: 1, BytesMax: 1 << 20, StableOnly: true}
		if got := reader.Fetch(t.Context(), params)[0]; got.Records.Length > 0 || got.LastStableOffset != 0 || got.HighWatermark != 2 {
			t.Fatalf("with the transaction open: %+v", got)
		}
		params.WaitMax = time.Hour
		go func() { answer <- reader.Fetch(t.Context(), params) }()

		receipt := must(leader.partition().AppendMarker(teller, 0, record.Marker{}))
		c.catchUp(1)
		synctest.Wait()
		if known, _ := receipt.Committed(); known || len(answer) > 0 {
			t.Fatal("the marker took effect before it was replicated")
		}
		leader.wantStable(0)

		c.catchUp(2)
		synctest.Wait()
		if len(answer) == 0 {
			t.Fatal("the poll goes on")
		}
		if got := (<-answer)[0]; got.LastStableOffset != 3 || !slices.Equal(got.Aborted, []meta.AbortedTransaction{{Producer: teller, First: 0, Marker: 2}}) {
			t.Fatalf("after the abort: %+v", got)
		}
	})
}

func TestATransactionIsOpenAgainWhereItsMarkerWasTruncated(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1, 2))
	wantRefusal(t, c.brokers[0].writeInTransaction(0, nil), nil)
	c.catchUp(1, 2, 1)
	must(c.brokers[0].partition().AppendMarker(teller, 0, record.Marker{Commit: true}))
	c.elect(1, ids(0, 1, 2))
	c.brokers[1].write(AcksAll, "in the marker's place")
	c.catchUp(0, 2, 0)
	c.brokers[1].wantStable(0)

	c.elect(0, ids(0))
	c.brokers[0].wantStable(0)
	must(c.brokers[0].partition().AppendMarker(teller, 0, record.Marker{Commit: true}))
	c.brokers[0].wantStable(3)
}

func TestMarkersFenceProducersCoordinatorsAndLateWrites(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0))
	leader, p := c.brokers[0], c.brokers[0].partition()
	mark := func(epoch meta.ProducerEpoch, coordinatorEpoch int32) error {
		_, err := p.AppendMarker(teller, epoch, record.Marker{CoordinatorEpoch: coordinatorEpoch})
		return err
	}
	guard := must(p.Guard(teller, 0))
	wantRefusal(t, mark(0, 5), nil)
	wantRefusal(t, leader.writeInTransaction(0, &guard), kerr.InvalidTxnState)
	wantRefusal(t, mark(0, 4), kerr.TransactionCoordinatorFenced)

	guard = must(p.Guard(teller, 0))
	wantRefusal(t, leader.writeInTransaction(0, &guard), nil)
	if guard = must(p.Guard(teller, 0)); !guard.Open {
		t.Fatal("the guard does not see the open transaction")
	}
	wantRefusal(t, mark(1, 5), nil)
	wantRefusal(t, leader.writeInTransaction(1, &guard), kerr.InvalidProducerEpoch)
	wantRefusal(t, mark(0, 5), kerr.InvalidProducerEpoch)
	leader.wantStable(3)
}
