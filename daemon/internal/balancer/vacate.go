package balancer

import (
	"maps"
	"slices"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/planner"
)

// A disk is relieved once it is past fullPercent, down to relievedPercent. Copies that nobody needs urgently fill none
// beyond filledPercent, so that they never call for the next.
const (
	fullPercent     = 80
	filledPercent   = 75
	relievedPercent = 70
)

// space adds up the broker's volumes that take replicas, each filled up to the percentage. The capacity is zero if it is unknown.
func (l *look) space(b *Broker, percent int64) (capacityBytes, roomBytes int64) {
	counted := map[string]bool{}
	for _, dir := range b.Dirs {
		if !dir.Failed && !dir.Cordoned && dir.TotalBytes > 0 && !counted[dir.Volume] {
			counted[dir.Volume] = true
			capacityBytes, roomBytes = capacityBytes+dir.TotalBytes, roomBytes+roomIn(dir, percent)
		}
	}
	return capacityBytes, max(roomBytes-l.arrivingBytes[b.ID], 0)
}

func roomIn(dir meta.LogDir, percent int64) int64 {
	roomBytes := vfs.RoomBytes(dir.TotalBytes, dir.UsableBytes)
	return max(min(roomBytes, dir.UsableBytes-dir.TotalBytes/100*(100-percent)), 0)
}

func (l *look) plannerBrokers(percent int64) []planner.Broker {
	var brokers []planner.Broker
	for _, id := range slices.Sorted(maps.Keys(l.brokers)) {
		b := l.brokers[id]
		listed := planner.Broker{ID: int32(id), Rack: b.Rack, Down: !b.Live, Cordoned: !b.takesReplicas(), Maintenance: b.State == meta.Maintenance}
		listed.CapacityBytes, listed.RoomBytes = l.space(b, percent)
		brokers = append(brokers, listed)
	}
	return brokers
}

// vacated is what came of asking brokers to give up replicas.
type vacated struct {
	moves []job.Move
	// These have the partitions that must stay, by their place.
	noBroker, noRoom []int
}

// vacate finds other brokers for some replicas of some partitions, which are given by their place. A partition's move is
// left out unless all of it can be made.
func (l *look) vacate(leaving map[int][]meta.BrokerID, percent int64) (result vacated) {
	if len(leaving) == 0 {
		return result
	}
	problem := planner.Problem{Goal: planner.LeastChange, Brokers: l.plannerBrokers(percent), Partitions: make([]planner.Partition, len(l.places))}
	var wanted []int
	for i, at := range l.places {
		p := planner.Partition{Topic: l.Partitions[i].ID.Topic, Replicas: meta.Int32s(at.eventual), Factor: len(at.eventual), SizeBytes: at.sizeBytes, Pinned: true}
		switch {
		case len(leaving[i]) == 0:
		case l.spareBrokers(at.eventual) < len(leaving[i]):
			result.noBroker = append(result.noBroker, i)
		default:
			p.Pinned, p.Vacate, wanted = false, meta.Int32s(leaving[i]), append(wanted, i)
		}
		problem.Partitions[i] = p
	}
	if len(wanted) == 0 {
		return result
	}
	solution, room := planner.Solve(problem), l.newRoom(percent)
	for _, i := range wanted {
		if to := meta.BrokerIDs(solution.Replicas[i]); room.take(i, to) {
			result.moves = append(result.moves, l.move(i, to))
		} else {
			result.noRoom = append(result.noRoom, i)
		}
	}
	return result
}

func (l *look) spareBrokers(replicas []meta.BrokerID) (spare int) {
	for i := range l.Brokers {
		if b := &l.Brokers[i]; !slices.Contains(replicas, b.ID) && b.takesReplicas() {
			spare++
		}
	}
	return spare
}

// room is what the brokers that tell their capacity can still take.
type room struct {
	*look
	leftBytes map[meta.BrokerID]int64
}

func (l *look) newRoom(percent int64) room {
	r := room{l, map[meta.BrokerID]int64{}}
	for id, b := range l.brokers {
		if capacityBytes, roomBytes := l.space(b, percent); capacityBytes > 0 {
			r.leftBytes[id] = roomBytes
		}
	}
	return r
}

// take reports whether a partition's new replicas fit, and if so counts them.
func (r room) take(i int, to []meta.BrokerID) bool {
	at := r.places[i]
	limited := meta.Keep(meta.Without(to, at.eventual...), func(id meta.BrokerID) bool { _, known := r.leftBytes[id]; return known })
	if slices.ContainsFunc(limited, func(id meta.BrokerID) bool { return r.leftBytes[id] < at.sizeBytes }) {
		return false
	}
	for _, id := range limited {
		r.leftBytes[id] -= at.sizeBytes
	}
	return true
}
