package balancer

import (
	"slices"
	"time"

	"klamm/daemon/internal/evenout"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
)

// flowSustains is the time constant of a partition's average traffic, in klamm.balancer.sustain.ms. By default that is a day.
// With much less, topics that peak at different hours would have their leaders changed twice a day for good.
const flowSustains = 96

// averageFlow is a partition's traffic since it was last idle, with the recent part counting most.
type averageFlow struct {
	evenout.Flow
	covers time.Duration
}

// look is one look at the cluster, and its verdict in the making.
type look struct {
	*Balancer
	Settings
	Cluster
	Verdict
	now time.Time

	brokers map[meta.BrokerID]*Broker
	places  []place // for each partition
	// arrivingBytes is what running moves have yet to bring to each broker.
	arrivingBytes map[meta.BrokerID]int64

	held       bool     // nothing may start
	unhindered bool     // only the mode could keep Next from starting
	notes      []string // holds that concern no plan
}

// place is where a partition will be once running moves have ended.
type place struct {
	eventual  []meta.BrokerID
	sizeBytes int64
	flow      evenout.Flow // just now
	moving    bool         // or waiting to
	operators bool         // and that was not the controller's idea
}

func newLook(b *Balancer, now time.Time, settings Settings, cluster Cluster) *look {
	l := &look{
		Balancer: b, Settings: settings, Cluster: cluster, now: now,
		brokers: map[meta.BrokerID]*Broker{}, places: make([]place, len(cluster.Partitions)), arrivingBytes: map[meta.BrokerID]int64{},
	}
	for i := range cluster.Brokers {
		l.brokers[cluster.Brokers[i].ID] = &cluster.Brokers[i]
	}
	for i, p := range cluster.Partitions {
		at := &l.places[i]
		if at.eventual = p.Replicas; p.Moving() {
			at.eventual, at.moving, at.operators = p.Target(), true, true
		}
		for _, j := range cluster.Jobs {
			if index, found := j.Plan.Find(p.ID); found && j.Status.Moves[index].Open() {
				at.eventual, at.moving, at.operators = j.Plan[index].To, true, j.Spec.Automatic == nil
			}
		}
		for _, id := range p.Replicas {
			// The largest copy is the size, since others may lag. Consumers may read from followers too.
			rates := l.brokers[id].Rates[p.ID]
			at.sizeBytes, at.flow.In, at.flow.Out = max(at.sizeBytes, l.brokers[id].sizeOf(p.ID)), at.flow.In+rates[load.BytesIn], at.flow.Out+rates[load.BytesOut]
		}
		if !at.moving {
			continue
		}
		for _, id := range meta.Without(at.eventual, p.ISR...) {
			if l.brokers[id] == nil { // a job may name any
				l.brokers[id] = &Broker{ID: id}
			}
			l.arrivingBytes[id] += at.sizeBytes - l.brokers[id].sizeOf(p.ID)
		}
	}
	return l
}

func (b *Broker) sizeOf(id meta.PartitionID) (sizeBytes int64) {
	for _, dir := range b.Dirs {
		sizeBytes += dir.SizeBytes[id]
	}
	return sizeBytes
}

// watchBrokers counts a death from when this controller first saw it.
func (l *look) watchBrokers() {
	dead := map[meta.BrokerID]time.Time{}
	for _, b := range l.Brokers {
		if since, known := l.deadSince[b.ID]; known && !b.Live {
			dead[b.ID] = since
		} else if !b.Live {
			dead[b.ID] = l.now
		}
	}
	l.deadSince = dead
}

// averageFlows keeps a partition's average while its leader does not report.
func (l *look) averageFlows() {
	passed := max(l.now.Sub(l.lastLook), time.Millisecond)
	flows := make(map[meta.PartitionID]averageFlow, len(l.flows))
	for i, p := range l.Partitions {
		flow, latest := l.flows[p.ID], l.places[i].flow
		if leader := l.brokers[p.Leader]; leader != nil && leader.Rates != nil {
			flow.covers = min(flow.covers+passed, max(flowSustains*l.Sustain, passed))
			weight := passed.Seconds() / flow.covers.Seconds()
			flow.In, flow.Out = flow.In+weight*(latest.In-flow.In), flow.Out+weight*(latest.Out-flow.Out)
		}
		if flow.In+flow.Out >= 1 {
			flows[p.ID] = flow
		}
	}
	l.flows = flows
}

// move takes a partition from where it is to a target, in place of any move that the controller had in mind for it.
func (l *look) move(i int, to []meta.BrokerID) job.Move {
	p := l.Partitions[i]
	move := job.Move{Partition: p.ID, TopicID: p.TopicID, From: p.Origin(), To: to}
	if p.Moving() {
		move.Replaces = p.Target()
	}
	return move
}

// plan makes a job of the moves, or nil if there are none.
func (l *look) plan(purpose job.Purpose, reason string, moves []job.Move) *Plan {
	if len(moves) == 0 {
		return nil
	}
	slices.SortFunc(moves, func(a, b job.Move) int { return a.Partition.Compare(b.Partition) })
	plan := &Plan{Automatic: job.Automatic{Purpose: purpose, Reason: reason, MovesPerBrokerMax: movesPerBrokerMax}, Moves: moves}
	for _, move := range moves {
		plan.CopyBytes += l.placeOf(move.Partition).sizeBytes * int64(len(meta.Without(move.To, move.From...))+len(move.LogDirs))
	}
	plan.BytesPerSecond = max(l.BytesPerSecond, l.rateAboveWrites(moves))
	return plan
}

// placeOf is the zero place for a partition that is gone.
func (l *look) placeOf(id meta.PartitionID) place {
	if i, found := slices.BinarySearchFunc(l.Partitions, id, func(p Partition, id meta.PartitionID) int { return p.ID.Compare(id) }); found {
		return l.places[i]
	}
	return place{}
}
