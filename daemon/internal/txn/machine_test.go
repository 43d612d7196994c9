package txn

import (
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

const teller = "teller"

var ledger = []meta.PartitionID{{Topic: "ledger"}, {Topic: "ledger", Index: 1}, {Topic: "receipts"}}

func want(t tester, got, wanted error) {
	t.Helper()
	if !errors.Is(got, wanted) {
		t.Fatalf("got error %v, want %v", got, wanted)
	}
}

func equal[T any](t tester, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Fatalf("got %+v, want %+v", got, wanted)
	}
}

func (w *world) mustInit(holds Producer) Producer {
	w.t.Helper()
	producer, err := w.init(teller, holds)
	want(w.t, err, nil)
	return producer
}

func (w *world) initFails(holds Producer, code error) {
	w.t.Helper()
	_, err := w.init(teller, holds)
	want(w.t, err, code)
}

func (w *world) begin() Producer {
	w.t.Helper()
	producer := w.mustInit(NoProducer)
	want(w.t, w.m.addPartitions(teller, producer, ledger), nil)
	return producer
}

func (w *world) wantState(state State) {
	w.t.Helper()
	equal(w.t, w.m.ids[teller].State, state)
}

func TestMarkersWaitUntilTheDecisionIsReplicated(t *testing.T) {
	w := newWorld(t)
	producer := w.begin()
	want(t, w.m.end(teller, producer, true), nil)
	w.replicate(len(w.log) - 1)
	equal(t, len(w.sent), 0)
	want(t, w.m.addPartitions(teller, producer, ledger), kerr.ConcurrentTransactions)
	want(t, w.m.end(teller, producer, true), kerr.ConcurrentTransactions)
	want(t, w.m.end(teller, producer, false), kerr.InvalidTxnState)

	equal(t, w.settle(), []*decision{{teller, producer, record.Marker{Commit: true, CoordinatorEpoch: 1}, ledger}})
	w.wantState(CompleteCommit)
	want(t, w.m.end(teller, producer, true), nil)
	want(t, w.m.end(teller, producer, false), kerr.InvalidTxnState)
}

func TestTheNextCoordinatorFinishesADecidedTransaction(t *testing.T) {
	w := newWorld(t)
	producer := w.begin()
	want(t, w.m.end(teller, producer, true), nil)
	w.replicate(len(w.log))
	stale := w.sent[0]
	w.sent = nil
	w.failOver(len(w.log))
	w.m.delivered(stale)
	w.wantState(PrepareCommit)
	equal(t, w.settle(), []*decision{{teller, producer, record.Marker{Commit: true, CoordinatorEpoch: 2}, ledger}})
	w.wantState(CompleteCommit)
}

func TestANewProducerAbortsAndFencesTheOld(t *testing.T) {
	w := newWorld(t)
	old := w.begin()
	w.initFails(NoProducer, kerr.ConcurrentTransactions)
	want(t, w.m.end(teller, old, true), kerr.ProducerFenced)
	equal(t, w.settle(), []*decision{{teller, Producer{old.ID, 1}, record.Marker{CoordinatorEpoch: 1}, ledger}})
	equal(t, w.begin(), Producer{old.ID, 2})

	w.initFails(old, kerr.ProducerFenced)
	w.wantState(Ongoing) // the zombie has not disturbed its successor
	want(t, w.m.addPartitions(teller, old, ledger), kerr.ProducerFenced)
	want(t, w.m.addPartitions(teller, Producer{old.ID + 1, 2}, ledger), kerr.InvalidProducerIDMapping)
	want(t, w.m.end("stranger", old, true), kerr.InvalidProducerIDMapping)
}

func TestAProducerMayRetryItsOwnBump(t *testing.T) {
	w := newWorld(t)
	first := w.begin()
	w.initFails(first, kerr.ConcurrentTransactions)
	w.settle()
	second := w.mustInit(first)
	equal(t, second, Producer{first.ID, 1})
	equal(t, w.mustInit(first), second)
	want(t, w.m.addPartitions(teller, second, ledger), nil)
	equal(t, w.mustInit(first), second)
	w.wantState(Ongoing)

	w.initFails(NoProducer, kerr.ConcurrentTransactions)
	w.initFails(first, kerr.ProducerFenced)
}

func TestAProducerIDIsReplacedWhenItsEpochsRunOut(t *testing.T) {
	worn := Producer{7, lastEpoch - 1}
	for _, state := range []State{Empty, Ongoing} {
		w := newWorld(t, Transaction{ID: teller, Producer: worn, State: state, Partitions: ledger})
		if state == Ongoing {
			w.initFails(worn, kerr.ConcurrentTransactions)
			equal(t, w.settle()[0].producer, Producer{7, lastEpoch})
			want(t, w.m.addPartitions(teller, Producer{7, lastEpoch}, ledger), kerr.ProducerFenced)
		}
		_, err := w.m.initProducer(teller, time.Minute, worn, meta.NoProducer)
		want(t, err, errNeedsProducerID)
		fresh := w.mustInit(worn)
		equal(t, fresh, Producer{w.nextID, 0})
		equal(t, w.mustInit(worn), fresh)
	}
}

func TestTimeoutsAndExpiry(t *testing.T) {
	w := newWorld(t)
	for _, timeout := range []time.Duration{0, settings.TimeoutMax + time.Millisecond} {
		_, err := w.m.initProducer(teller, timeout, NoProducer, 1)
		want(t, err, kerr.InvalidTransactionTimeout)
	}
	producer := w.begin()
	w.pass(4 * time.Minute)
	want(t, w.m.addPartitions(teller, producer, []meta.PartitionID{{Topic: "late"}}), nil)
	w.pass(time.Minute)
	w.wantState(Ongoing)
	w.pass(time.Minute)
	want(t, w.m.end(teller, producer, true), kerr.ProducerFenced)

	w.pass(2 * settings.IDExpiration)
	w.wantState(PrepareAbort) // never forgotten while a partition waits
	w.settle()
	w.pass(settings.IDExpiration - time.Hour)
	w.wantState(CompleteAbort)
	w.pass(time.Hour)
	w.failOver(len(w.log))
	_, err := w.m.describe(teller)
	want(t, err, kerr.TransactionalIDNotFound)
	equal(t, w.mustInit(producer), Producer{w.nextID, 0})
}

func TestAFailedWriteChangesNothingAndCompletionIsRetried(t *testing.T) {
	w := newWorld(t)
	producer := w.begin()
	w.frail = true
	w.initFails(NoProducer, kerr.CoordinatorNotAvailable)
	want(t, w.m.end(teller, producer, false), kerr.CoordinatorNotAvailable)
	w.frail = false
	want(t, w.m.end(teller, producer, true), nil)
	w.frail = true
	w.settle()
	w.wantState(PrepareCommit)
	w.frail = false
	w.pass(completionBackoff)
	w.wantState(CompleteCommit)
}

// The bytes follow Kafka's TransactionLogKey and TransactionLogValue schemas.
func TestRecordsAreInKafkasFormat(t *testing.T) {
	bytesOf := func(text string) []byte {
		data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
		want(t, err, nil)
		return data
	}
	const head, times = "0000000000000007 0002 0000ea60", "0000000000000009 0000000000000008"
	ongoing := Transaction{"t", Producer{7, 2}, Ongoing, []meta.PartitionID{{Topic: "a", Index: 3}}, time.Minute, 8, 9}
	key := bytesOf("0000 0001 74")
	equal(t, ongoing.encode(), record.Record{Key: key, Value: bytesOf("0000" + head + "01 00000001 0001 61 00000001 00000003" + times)})

	empty := ongoing
	empty.State, empty.Partitions = Empty, nil
	complete := empty
	complete.State = CompleteCommit
	equal(t, empty.encode().Value, bytesOf("0000"+head+"00 ffffffff"+times))
	equal(t, complete.encode().Value, bytesOf("0000"+head+"04 00000000"+times))
	for value, wanted := range map[string]Transaction{
		"0000" + head + "00 ffffffff" + times:                                empty,
		"0001" + head + "00 00" + times + "00":                               empty,
		"0001" + head + "01 02 02 61 02 00000003 00" + times + "01 63 01 ff": ongoing,
	} {
		got, err := decodeValue("t", bytesOf(value))
		want(t, err, nil)
		equal(t, got, wanted)
	}

	m := newWorld(t).m
	want(t, m.Apply(coordinator.Entry{Record: record.Record{Key: bytesOf("0009 ff"), Value: []byte("from a later Kafka")}}), nil)
	for _, value := range []string{"", "0000 00", "0002" + head + "00 00" + times + "00", "0000" + head + "09 00000000" + times} {
		if m.Apply(coordinator.Entry{Record: record.Record{Key: key, Value: bytesOf(value)}}) == nil {
			t.Errorf("the value %q was taken", value)
		}
	}
}
