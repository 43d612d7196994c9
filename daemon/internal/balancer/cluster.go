package balancer

import (
	"slices"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
)

// Cluster is what the balancer is shown at one look.
type Cluster struct {
	Brokers    []Broker    // by id: those that are registered, hold a replica or have a state
	Partitions []Partition // in order
	Jobs       []job.Job   // those that have not ended, oldest first
	LastJob    job.ID
	Wanted     intent.Balancer
	Rolling    bool // a rolling restart has begun and not ended
	Doings
}

// Broker is one broker, with what it has just said of itself.
type Broker struct {
	ID   meta.BrokerID
	Rack string // as it last registered
	Live bool
	// ShuttingDown, like Dirs and Rates, is only for one that is Live.
	ShuttingDown bool
	intent.Broker

	Dirs  []meta.LogDir       // nil if it did not answer
	Rates load.PartitionRates // nil if it did not answer, or measures nothing
}

// takesReplicas needs a fresh report, since nothing else says that there is room.
func (b *Broker) takesReplicas() bool {
	return b.Live && !b.ShuttingDown && b.State == meta.Active && slices.ContainsFunc(b.Dirs, func(dir meta.LogDir) bool { return !dir.Failed && !dir.Cordoned })
}

// Partition is one partition, unless the controller cannot change it.
type Partition struct {
	ID      meta.PartitionID
	TopicID meta.TopicID
	meta.Assignment
	Leader meta.BrokerID
	ISR    []meta.BrokerID
	Failed []meta.BrokerID // the brokers whose log of it has failed
}

// Doings is what has happened since the last look.
type Doings struct {
	Moved     map[meta.PartitionID]Mover
	Cancelled job.ID // the latest of the balancer's jobs that an operator has cancelled
	ISRShrank bool
}

// Mover is who chose a partition's replicas.
type Mover int8

// The movers.
const (
	Controller Mover = iota
	Operator
)

// NoteMove keeps an operator's move in preference to a later one.
func (d *Doings) NoteMove(id meta.PartitionID, by Mover) {
	if d.Moved == nil {
		d.Moved = map[meta.PartitionID]Mover{}
	}
	d.Moved[id] = max(d.Moved[id], by)
}
