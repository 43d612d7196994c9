// Package rules is the one home of the rules that the controller, the admin requests and the commands' previews must
// agree on: who may be elected leader, which reassignments and cancellations are valid, the effective min ISR, which
// replicas are throttled, and where new partitions go.
//
// Every rule is a function of its arguments, but for the random ties of placement.
// Nothing here does I/O, reads a clock, keeps state or takes a lock. A
// caller describes a partition as well as it knows it: the controller exactly, and a command from the cluster's
// metadata.
package rules

import (
	"slices"

	"klamm/daemon/internal/meta"
)

// Replica is how a broker stands towards one partition.
type Replica struct {
	Alive        bool // the broker is registered
	ShuttingDown bool // it has asked for a controlled shutdown
	Fault        meta.ReplicaFault
	State        meta.BrokerState
}

// Online reports whether the replica can be served.
func (r Replica) Online() bool { return r.Alive && !r.Fault.Offline() }

// Eligible reports whether the replica may be made leader, or join the ISR. One that is
// shutting down or has a full disk is about to fall behind, so that would only cost another election.
func (r Replica) Eligible() bool { return r.Online() && !r.ShuttingDown && r.Fault != meta.DiskFull }

// Partition is what the rules need to know of one partition.
type Partition struct {
	ID meta.PartitionID
	meta.Assignment
	Leader  meta.BrokerID // meta.NoBroker unless it is alive
	ISR     []meta.BrokerID
	Replica func(meta.BrokerID) Replica

	// The rest is known only to Klamm's controller. With the zero values, the rules are Kafka's.

	New          bool            // it has no state yet, and so no records
	MinISR       int             // min.insync.replicas
	LastKnownELR []meta.BrokerID // see meta.ELRState
	Doubted      []meta.BrokerID // the members of the ISR that may have lost records
	// Recovering says that the partition is in unclean recovery (KIP-966): it has no leader until its replicas have compared logs.
	Recovering bool
	// AwaitsLogEnds says that the recovery will elect a leader by itself, once the replicas that are alive have answered.
	AwaitsLogEnds bool
	LogEnds       map[meta.BrokerID]LogEnd // their answers so far
}

// InSync lists the members of the ISR that are replicas and online.
func (p Partition) InSync() []meta.BrokerID {
	return meta.Keep(p.ISR, func(id meta.BrokerID) bool { return p.Replica(id).Online() && slices.Contains(p.Replicas, id) })
}

// EligibleReplicas lists the replicas that may be made leader, in sync or not.
func (p Partition) EligibleReplicas() []meta.BrokerID {
	return meta.Keep(p.Replicas, func(id meta.BrokerID) bool { return p.Replica(id).Eligible() })
}

// LastKnown lists, in assignment order, the replicas that held every committed record when they were last heard of.
func LastKnown(replicas, isr, lastKnownELR []meta.BrokerID) []meta.BrokerID {
	return meta.Keep(replicas, func(id meta.BrokerID) bool { return slices.Contains(isr, id) || slices.Contains(lastKnownELR, id) })
}

// WithoutMaintenance says how the partition would do if every broker in maintenance were down, and these too. It returns
// the replicas that would stay in sync, whether those are enough, and whether they ever can be.
func (p Partition) WithoutMaintenance(asking []meta.BrokerID) (remaining []meta.BrokerID, enough, never bool) {
	stays := func(id meta.BrokerID) bool {
		return !slices.Contains(asking, id) && p.Replica(id).State != meta.Maintenance
	}
	remaining = meta.Keep(meta.Without(p.InSync(), p.Doubted...), func(id meta.BrokerID) bool { return stays(id) && p.Replica(id).Eligible() })
	// A move may finish during the maintenance, and drop replicas that count now.
	needed, target := max(p.MinISR, 1), p.Target()
	afterMove := len(meta.Keep(target, stays))
	return remaining, min(len(remaining), afterMove) >= needed, len(meta.Without(target, asking...)) < needed && slices.ContainsFunc(asking, func(id meta.BrokerID) bool { return slices.Contains(target, id) })
}
