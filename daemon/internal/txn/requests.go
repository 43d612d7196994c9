package txn

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// errNeedsProducerID asks for a request to be made again with an unused producer id, which takes I/O to get.
var errNeedsProducerID = errors.New("a new producer id is needed")

// stillEndingError refuses a request until the last transaction's markers are written.
type stillEndingError struct{ over <-chan struct{} }

func (stillEndingError) Error() string { return "the last transaction is still ending" }
func (stillEndingError) Unwrap() error { return kerr.ConcurrentTransactions }

func (m *machine) stillEnding(id string) error { return stillEndingError{m.endings[id].over} }

// initProducer gives the id to a new holder, and fences the old. A producer that says what it holds
// is recovering from an error, and gets a new epoch only if it has not been fenced itself.
func (m *machine) initProducer(id string, timeout time.Duration, holds Producer, unused meta.ProducerID) (Producer, error) {
	if timeout <= 0 || timeout > m.settings.TimeoutMax {
		return NoProducer, kerr.InvalidTransactionTimeout
	}
	next := Producer{ID: unused}
	if known := m.ids[id]; known != nil {
		retry := holds != NoProducer && holds == known.bumpedFrom
		switch {
		case holds != NoProducer && holds != known.Producer && !retry:
			return NoProducer, kerr.ProducerFenced
		case known.State.prepared():
			return NoProducer, m.stillEnding(id)
		case known.State == Ongoing && retry:
			return known.Producer, nil // a stray copy of a request that has been answered
		case known.State == Ongoing:
			if err := m.fence(known.Transaction); err != nil {
				return NoProducer, err
			}
			m.ids[id].bumpedFrom = holds
			return NoProducer, m.stillEnding(id)
		case retry && known.Producer.Epoch < lastEpoch:
			next = known.Producer
		case known.Producer.Epoch < lastEpoch-1:
			next = Producer{known.Producer.ID, known.Producer.Epoch + 1}
		}
	}
	if next.ID == meta.NoProducer {
		return NoProducer, errNeedsProducerID
	}
	if err := m.save(Transaction{ID: id, Producer: next, State: Empty, Timeout: timeout, StartedAt: meta.NoTimestamp}); err != nil {
		return NoProducer, err
	}
	m.ids[id].bumpedFrom = holds
	return next, nil
}

// heldBy finds the transaction of an id's current holder.
func (m *machine) heldBy(id string, producer Producer) (Transaction, error) {
	known := m.ids[id]
	switch {
	case known == nil || known.Producer.ID != producer.ID:
		return Transaction{}, kerr.InvalidProducerIDMapping
	case known.Producer.Epoch != producer.Epoch || producer.Epoch == lastEpoch:
		return Transaction{}, kerr.ProducerFenced
	}
	return known.Transaction, nil
}

// addPartitions begins a transaction, unless one is ongoing.
func (m *machine) addPartitions(id string, producer Producer, added []meta.PartitionID) error {
	t, err := m.heldBy(id, producer)
	switch {
	case err != nil:
		return err
	case t.State.prepared():
		return m.stillEnding(id)
	case t.State != Ongoing:
		t.State, t.StartedAt, t.Partitions = Ongoing, m.now(), nil
	case !slices.ContainsFunc(added, func(id meta.PartitionID) bool { return !t.includes(id) }):
		return nil
	}
	t.Partitions = sortedSet(slices.Concat(t.Partitions, added))
	return m.save(t)
}

// verify has an error for each partition that is not part of an ongoing transaction.
func (m *machine) verify(id string, producer Producer, partitions []meta.PartitionID) ([]error, error) {
	t, err := m.heldBy(id, producer)
	if err != nil {
		return nil, err
	}
	if t.State.prepared() {
		return nil, kerr.ConcurrentTransactions
	}
	outcomes := make([]error, len(partitions))
	for i, partition := range partitions {
		if t.State != Ongoing || !t.includes(partition) {
			outcomes[i] = kerr.TransactionAbortable
		}
	}
	return outcomes, nil
}

// end decides a transaction. Asking again for the same outcome succeeds.
func (m *machine) end(id string, producer Producer, commit bool) error {
	t, err := m.heldBy(id, producer)
	if err != nil {
		return err
	}
	prepared, complete := PrepareAbort, CompleteAbort
	if commit {
		prepared, complete = PrepareCommit, CompleteCommit
	}
	switch t.State {
	case Ongoing:
		return m.decide(t, prepared)
	case prepared:
		return m.stillEnding(id)
	case complete:
		return nil
	default:
		return kerr.InvalidTxnState
	}
}

func (m *machine) describe(id string) (Transaction, error) {
	if known := m.ids[id]; known != nil {
		return known.Transaction, nil
	}
	return Transaction{}, kerr.TransactionalIDNotFound
}
