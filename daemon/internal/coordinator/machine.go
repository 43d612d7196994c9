// Package coordinator runs state machines whose state is the log of an internal topic. The group and transaction
// coordinators are built on it.
//
// Each partition that this broker leads has one machine, which takes one turn at a time: on the goroutine of the request
// if the machine is idle, and otherwise on one of its own. The machine's durable state changes only in
// Apply, and Apply sees exactly what is in the leader's log, in order, whoever wrote it. So memory and log cannot
// disagree: a write that fails is not applied, and one that is slow to replicate stays in both. Memory may be ahead of
// what is committed; replies wait until it no longer is. When the leader epoch ends, the machine is thrown away.
//
// Runtime.mu and shard.mu guard only which machines exist, and are never held while one runs. instance.turn
// is held for a whole turn, and comes before the partition's locks.
package coordinator

import (
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/replica"
)

// Machine is the state of one partition in one leader epoch. It is never entered by two goroutines at once.
type Machine interface {
	// Apply takes in the log's next entry, whose bytes it must not keep. It must not write.
	// An error makes the partition unavailable until it can be loaded again.
	Apply(Entry) error
	// Start is called once the whole log is applied and committed, before any request.
	Start()
	// Stop is the last call to a machine that was started. It must not use the Host.
	Stop()
}

// Entry is a record of the log, or the end of a transaction.
type Entry struct {
	record.Record
	Producer meta.ProducerID // whose transaction it is part of, or meta.NoProducer
	Marker   *record.Marker  // if set, the entry ends that transaction
}

// Transaction names the producer whose marker decides whether records count.
type Transaction struct {
	Producer meta.ProducerID
	Epoch    meta.ProducerEpoch
	Guard    *replica.VerificationGuard // unless nil, refuses records that come after the marker
}

// Host is all that a machine knows of the world. It may be used only during a turn, from Start on.
type Host interface {
	Now() time.Time
	Partition() int32
	Epoch() meta.LeaderEpoch

	// Write appends one batch to the leader's log and applies it. It does not wait for replication.
	// It fails with NOT_COORDINATOR, COORDINATOR_NOT_AVAILABLE (too few replicas in sync) or MESSAGE_TOO_LARGE.
	Write(records ...record.Record) error
	// WriteInTransaction is Write on behalf of a producer, whom the log may also refuse.
	WriteInTransaction(transaction Transaction, records ...record.Record) error

	// AfterCommit calls then, in a later turn, once all that is applied by now is committed,
	// however long that takes. It never does if the machine stops first.
	AfterCommit(then func())
	// After calls then, in a later turn, unless it is cancelled or the machine stops first.
	After(delay time.Duration, then func()) (cancel func())
}
