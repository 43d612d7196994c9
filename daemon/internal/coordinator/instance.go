package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/routine"
)

const (
	// uncommittedStepsMax is how many AfterCommit calls may be waiting before writes are refused.
	uncommittedStepsMax = 1 << 16
	complaintInterval   = time.Minute
)

// instance is one machine from its loading to its end, and is that machine's Host.
type instance[M Machine] struct {
	*shard[M]
	ended     chan struct{}
	committed chan struct{} // wakes run
	alarm     *time.Timer   // likewise

	turn         sync.Mutex // its holder may use the rest
	machine      M
	applied      meta.Offset // the machine has seen everything before it
	broken       error       // the machine has missed an entry, or has stopped
	timers       Timers
	uncommitted  []step
	complainedAt time.Time
}

// step waits for everything before end to be committed.
type step struct {
	end  meta.Offset
	then func()
}

func newInstance[M Machine](s *shard[M]) *instance[M] {
	l := &instance[M]{shard: s, ended: make(chan struct{}), committed: make(chan struct{}, 1), alarm: time.NewTimer(0)}
	l.machine = s.runtime.newMachine(l)
	return l
}

func (l *instance[M]) run(ctx context.Context) error {
	defer close(l.ended)
	if err := l.load(ctx); err != nil {
		return err
	}
	l.machine.Start()
	defer l.stopMachine()
	l.publish(l, nil)
	for {
		turn, fromInbox := func(*instance[M]) { l.timers.Fire(time.Now()) }, false
		select {
		case turn = <-l.inbox:
			fromInbox = true
		case <-l.alarm.C:
		case <-l.committed:
		case <-ctx.Done():
			return ctx.Err()
		}
		if l.turn.Lock(); fromInbox {
			l.queued.Add(-1)
		}
		if err := l.finishTurn(turn); err != nil {
			return err
		}
	}
}

// tryTurn takes a turn on the caller's goroutine, which spares waking two, unless another is being taken or is queued.
func (l *instance[M]) tryTurn(turn func(*instance[M])) bool {
	if l.queued.Load() > 0 || !l.turn.TryLock() {
		return false
	}
	if l.finishTurn(turn) != nil {
		routine.Signal(l.committed)
	}
	return true
}

// finishTurn follows the locking of l.turn, and unlocks it. After an error the machine takes no more turns.
func (l *instance[M]) finishTurn(turn func(*instance[M])) error {
	defer l.turn.Unlock()
	if l.broken != nil {
		return l.broken
	}
	err := routine.Contain(func() error {
		if err := l.catchUp(); err != nil {
			return err
		}
		turn(l)
		return l.broken
	})
	if l.broken = err; err != nil {
		return err
	}
	if len(l.uncommitted) > 0 {
		l.leaderLog.Watch(l.uncommitted[0].end, l.committed)
	}
	if due, pending := l.timers.Next(); pending {
		l.alarm.Reset(time.Until(due))
	}
	return nil
}

func (l *instance[M]) stopMachine() {
	l.turn.Lock()
	defer l.turn.Unlock()
	l.broken = kerr.NotCoordinator
	l.alarm.Stop()
	l.leaderLog.Unwatch(l.committed)
	l.machine.Stop()
}

func (l *instance[M]) load(ctx context.Context) error {
	began := time.Now()
	start, end := l.leaderLog.Bounds()
	l.applied = start
	if err := l.applyUpTo(ctx, end); err != nil {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, complaintInterval)
	defer cancel()
	err := awaitCommit(patience, l.leaderLog, end)
	if errors.Is(err, kerr.CoordinatorNotAvailable) && ctx.Err() == nil {
		l.log.Warn("cannot coordinate until the partition's latest records are replicated; bring its replicas back in sync")
		err = awaitCommit(ctx, l.leaderLog, end)
	}
	if err == nil && end > start {
		l.log.Info("coordinating", "leader_epoch", l.leaderLog.Epoch, "loaded_offsets", end-start, "took", time.Since(began))
	}
	return err
}

// catchUp takes in what has happened between turns: markers that others wrote, and replication.
func (l *instance[M]) catchUp() error {
	committed, err := l.leaderLog.HighWatermark()
	if err != nil {
		return err
	}
	_, end := l.leaderLog.Bounds()
	if err := l.applyUpTo(context.Background(), end); err != nil {
		return err
	}
	for len(l.uncommitted) > 0 && l.uncommitted[0].end <= committed && l.broken == nil {
		then := l.uncommitted[0].then
		l.uncommitted[0], l.uncommitted = step{}, l.uncommitted[1:]
		then()
	}
	return l.broken
}

func (l *instance[M]) applyUpTo(ctx context.Context, end meta.Offset) error {
	for l.applied < end {
		data, err := l.leaderLog.Read(l.applied, end, l.runtime.options.LoadBufferBytes)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if len(data) == 0 { // compaction has left a gap
			l.applied = end
		}
		for len(data) > 0 {
			var batch record.Batch
			if batch, data, err = record.Next(data); err == nil {
				err = batch.VerifyChecksum()
			}
			if err == nil {
				err = l.apply(batch)
			}
			if err != nil {
				return fmt.Errorf("at offset %d: %w", l.applied, err)
			}
		}
	}
	return nil
}

func (l *instance[M]) apply(batch record.Batch) error {
	entry := Entry{Producer: meta.NoProducer}
	if batch.Transactional() {
		entry.Producer = batch.ProducerID()
	}
	if batch.Control() {
		marker, err := batch.Marker()
		if errors.Is(err, record.ErrNoMarker) {
			l.applied = batch.LastOffset() + 1
			return nil
		} else if err != nil {
			return err
		}
		entry.Marker = &marker
	}
	for r, err := range batch.Records() {
		if entry.Record = r; err == nil {
			err = l.machine.Apply(entry)
		}
		if err != nil {
			return err
		}
	}
	l.applied = batch.LastOffset() + 1
	return nil
}

func (l *instance[M]) Now() time.Time          { return time.Now() }
func (l *instance[M]) Partition() int32        { return l.index }
func (l *instance[M]) Epoch() meta.LeaderEpoch { return l.leaderLog.Epoch }

func (l *instance[M]) AfterCommit(then func()) {
	l.uncommitted = append(l.uncommitted, step{l.applied, then})
}

func (l *instance[M]) After(delay time.Duration, then func()) (cancel func()) {
	return l.timers.Add(time.Now().Add(delay), then)
}

func (l *instance[M]) Write(records ...record.Record) error {
	return l.write(record.Builder{}, nil, records)
}

func (l *instance[M]) WriteInTransaction(transaction Transaction, records ...record.Record) error {
	const noSequence = -1 // the coordinator never retries a batch
	producer := record.Producer{ID: transaction.Producer, Epoch: transaction.Epoch, BaseSequence: noSequence}
	return l.write(record.Builder{Transactional: true, Producer: &producer}, transaction.Guard, records)
}

func (l *instance[M]) write(builder record.Builder, guard *replica.VerificationGuard, records []record.Record) error {
	switch {
	case l.broken != nil:
		return kerr.NotCoordinator
	case len(records) == 0:
		return nil
	case len(l.uncommitted) >= uncommittedStepsMax:
		return kerr.CoordinatorNotAvailable
	}
	builder.Codec = l.runtime.options.Codec
	now := meta.Timestamp(time.Now().UnixMilli())
	for _, r := range records {
		r.Timestamp = now
		builder.Add(r)
	}
	batch, err := builder.Build()
	if err != nil {
		return err
	}
	if err := l.leaderLog.Append(batch, guard); err != nil {
		return l.explain(err)
	}
	// A marker may have slipped in ahead of the batch.
	if l.broken = l.applyUpTo(context.Background(), batch.BaseOffset()); l.broken == nil {
		l.broken = l.apply(batch)
	}
	if l.broken != nil {
		return kerr.NotCoordinator
	}
	return nil
}

// explain turns a log's refusal into a coordinator's. Clients are told only a code, so the operator is told the cause.
func (l *instance[M]) explain(err error) error {
	var code *kerr.Error
	switch {
	case errors.Is(err, kerr.NotLeaderForPartition):
		return kerr.NotCoordinator
	case errors.Is(err, kerr.KafkaStorageError):
		code = kerr.NotCoordinator
	case errors.Is(err, kerr.NotEnoughReplicas):
		code = kerr.CoordinatorNotAvailable
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge):
		code = kerr.MessageTooLarge
	default:
		return err
	}
	if time.Since(l.complainedAt) >= complaintInterval {
		l.complainedAt = time.Now()
		l.log.Warn("a coordinator cannot write", "error", err)
	}
	return meta.Refuse(code, "%v", err)
}
