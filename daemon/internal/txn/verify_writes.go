package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// Write is a batch that would open a transaction in a partition.
type Write struct {
	Partition meta.PartitionID
	Sequence  int32
	Ordered   bool // the log knows the producer, and so would itself refuse the batch out of turn
}

// VerifyWrites checks that writes are part of an ongoing transaction (KIP-890), and returns for each nil or the error
// with which Produce refuses it.
func (c *Coordinator) VerifyWrites(ctx context.Context, id string, producer Producer, writes []Write) []error {
	partitions := make([]meta.PartitionID, len(writes))
	for i, write := range writes {
		partitions[i] = write.Partition
	}
	outcomes := c.Verify(ctx, id, producer, partitions)
	for i, write := range writes {
		outcomes[i] = c.deferred.judge(producer, write, outcomes[i], time.Now())
	}
	return outcomes
}

// IsUndecided reports whether an error of Verify means only that the coordinator could not say just now.
func IsUndecided(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.ConcurrentTransactions, kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable, kerr.NotCoordinator,
	}, func(code error) bool { return errors.Is(err, code) })
}

const (
	deferredPerGeneration = 50_000
	generationAgeMax      = 10 * time.Minute
)

// deferredWrites remembers batches that were sent back to be retried. A log lets a producer that it does not know start
// at any sequence, so the batch behind one of these could be stored first, and out of order.
type deferredWrites struct {
	mu             sync.Mutex
	current, older map[deferredWrite]int32 // the lowest sequence
	currentSince   time.Time
}

type deferredWrite struct {
	producer  Producer
	partition meta.PartitionID
}

// judge turns the coordinator's answer into the producer's. NOT_ENOUGH_REPLICAS is the
// code that every client retries without looking for another leader.
func (s *deferredWrites) judge(producer Producer, write Write, decided error, now time.Time) error {
	if !write.Ordered && s.overtakes(deferredWrite{producer, write.Partition}, write.Sequence, IsUndecided(decided), now) && decided == nil {
		return meta.Refuse(kerr.NotEnoughReplicas, "An earlier batch for %s was refused while its transaction could not be verified; send that first.", write.Partition)
	}
	switch {
	case IsUndecided(decided):
		return meta.Refuse(kerr.NotEnoughReplicas, "Cannot verify just now that %s is part of the transaction: %v", write.Partition, decided)
	case errors.Is(decided, kerr.ProducerFenced):
		return meta.Refuse(kerr.InvalidProducerEpoch, "Epoch %d of producer %d is over: its transaction timed out, or another producer has its transactional.id.", producer.Epoch, producer.ID)
	case errors.Is(decided, kerr.TransactionAbortable):
		return meta.Refuse(kerr.TransactionAbortable, "%s is not part of an ongoing transaction; add it before writing to it.", write.Partition)
	}
	return decided
}

func (s *deferredWrites) overtakes(key deferredWrite, sequence int32, stalled bool, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	lowest, found := s.current[key]
	if !found {
		lowest, found = s.older[key]
	}
	overtakes := found && lowest < sequence
	if !overtakes {
		lowest = sequence
	}
	delete(s.older, key)
	if !overtakes && !stalled {
		delete(s.current, key)
		return false
	}
	if len(s.current) >= deferredPerGeneration || now.Sub(s.currentSince) > generationAgeMax {
		s.current, s.older, s.currentSince = map[deferredWrite]int32{}, s.current, now
	}
	s.current[key] = lowest
	return overtakes
}
