package balancer

import (
	"cmp"
	"fmt"
	"slices"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/planner"
)

// relieveDisks takes replicas off the fullest volume that it can do something for: to the broker's other disks where
// they fit, since that needs no network, and otherwise to other brokers.
func (l *look) relieveDisks() (*Plan, []string) {
	type volume struct {
		broker *Broker
		meta.LogDir
	}
	var full []volume
	for i := range l.Brokers {
		for _, dirs := range meta.GroupBy(l.Brokers[i].Dirs, func(dir meta.LogDir) string { return dir.Volume }) {
			if b := &l.Brokers[i]; usedPercent(dirs[0]) > fullPercent && !dirs[0].Failed && (b.State == meta.Active || b.State == meta.Cordoned) {
				full = append(full, volume{b, dirs[0]})
			}
		}
	}
	slices.SortStableFunc(full, func(a, b volume) int { return cmp.Compare(usedPercent(b.LogDir), usedPercent(a.LogDir)) })

	for _, v := range full {
		reason := fmt.Sprintf("%s of broker %d is %.0f%% full", v.Path, v.broker.ID, usedPercent(v.LogDir))
		shed, worthwhile := l.toShed(v.broker, v.LogDir)
		if !worthwhile {
			continue
		}
		moves, left := l.toOtherDisks(v.broker, v.Volume, shed)
		leaving := map[int][]meta.BrokerID{}
		for _, i := range left {
			leaving[i] = []meta.BrokerID{v.broker.ID}
		}
		if moves = append(moves, l.vacate(leaving, filledPercent).moves...); len(moves) > 0 {
			return l.plan(job.Relieve, reason, moves), l.unsettled()
		}
		l.notes = append(l.notes, reason+", and none of its replicas can go elsewhere now; add a broker or disks")
	}
	return nil, nil
}

func usedPercent(dir meta.LogDir) float64 {
	return 100 * float64(dir.TotalBytes-dir.UsableBytes) / float64(max(dir.TotalBytes, 1))
}

// toShed picks the replicas that bring a volume down to relievedPercent, by their place. It is not worthwhile where
// other files fill the volume, and the replicas are under a hundredth of it.
func (l *look) toShed(b *Broker, full meta.LogDir) (shed []int, worthwhile bool) {
	excessBytes := full.TotalBytes/100*(100-relievedPercent) - full.UsableBytes
	var heldBytes, largestRoomBytes int64
	var movable []int
	for i, p := range l.Partitions {
		if dir := b.dirOf(p.ID); dir == nil || dir.Volume != full.Volume || !slices.Contains(p.Replicas, b.ID) {
			continue
		}
		if heldBytes += l.places[i].sizeBytes; !slices.Contains(l.places[i].eventual, b.ID) {
			excessBytes -= l.places[i].sizeBytes
		} else if l.mayChoose(i) && l.places[i].sizeBytes > 0 {
			movable = append(movable, i)
		}
	}
	for _, other := range l.Brokers {
		for _, dir := range other.Dirs {
			if other.takesReplicas() && !dir.Failed && !dir.Cordoned {
				largestRoomBytes = max(largestRoomBytes, roomIn(dir, filledPercent))
			}
		}
	}
	worthwhile = heldBytes >= full.TotalBytes/100 && excessBytes > 0
	slices.SortStableFunc(movable, func(i, j int) int { return cmp.Compare(l.places[j].sizeBytes, l.places[i].sizeBytes) })
	for at, i := range movable {
		// The largest go first, unless a smaller one would do.
		smallerDoes := at+1 < len(movable) && l.places[movable[at+1]].sizeBytes >= excessBytes
		if sizeBytes := l.places[i].sizeBytes; excessBytes > 0 && len(shed) < changesMax && sizeBytes <= largestRoomBytes && !smallerDoes {
			shed, excessBytes = append(shed, i), excessBytes-sizeBytes
		}
	}
	return shed, worthwhile
}

func (b *Broker) dirOf(id meta.PartitionID) *meta.LogDir {
	for i, dir := range b.Dirs {
		if _, holds := dir.SizeBytes[id]; holds {
			return &b.Dirs[i]
		}
	}
	return nil
}

// toOtherDisks returns the moves to the broker's other volumes, and the replicas that do not fit there.
func (l *look) toOtherDisks(b *Broker, full string, shed []int) (moves []job.Move, left []int) {
	disks, roomBytes := []planner.Disk{{Volume: full, Drained: true}}, map[string]int64{}
	open := slices.DeleteFunc(slices.Clone(b.Dirs), func(dir meta.LogDir) bool { return dir.Failed || dir.Cordoned || dir.Volume == full })
	for _, dir := range open {
		disks, roomBytes[dir.Volume] = append(disks, planner.Disk{Volume: dir.Volume, TotalBytes: dir.TotalBytes, UsableBytes: dir.UsableBytes}), roomIn(dir, filledPercent)
	}
	if len(open) == 0 {
		return nil, shed
	}
	chosen := planner.SolveDisks(disks, meta.Map(shed, func(i int) planner.DiskReplica { return planner.DiskReplica{SizeBytes: l.places[i].sizeBytes} }))
	for at, i := range shed {
		to, sizeBytes := open[chosen[at]-1], l.places[i].sizeBytes
		if sizeBytes > roomBytes[to.Volume] {
			left = append(left, i)
			continue
		}
		roomBytes[to.Volume] -= sizeBytes
		move := l.move(i, l.places[i].eventual)
		move.LogDirs = []job.LogDir{{Broker: b.ID, From: b.dirOf(move.Partition).Path, To: to.Path}}
		moves = append(moves, move)
	}
	return moves, left
}
