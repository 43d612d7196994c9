package planner

import (
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// Disk is one of a broker's log directories.
type Disk struct {
	// Volume is the same for those that share their space.
	Volume string
	// TotalBytes and UsableBytes are the volume's. If some disk has no total, all count as equally large.
	TotalBytes, UsableBytes int64
	Cordoned                bool // it keeps what it has, and receives nothing
	Drained                 bool // it must give up all that is not Pinned
}

// DiskReplica is a replica on one of a broker's disks.
type DiskReplica struct {
	Disk      int // its place in the list of disks
	SizeBytes int64
	Pinned    bool
}

// SolveDisks returns the disk for each of one broker's replicas, so that every disk has the same share of its space free.
// Some disk must be neither Cordoned nor Drained.
//
// It is Solve with disks for brokers. Directories on one volume each count as having an equal part of it.
func SolveDisks(disks []Disk, replicas []DiskReplica) []int {
	sharing, foreignBytes := map[string]int64{}, map[string]int64{}
	for _, disk := range disks {
		sharing[disk.Volume]++
		foreignBytes[disk.Volume] = disk.TotalBytes - disk.UsableBytes
	}
	problem := Problem{Goal: EvenBytes}
	for _, replica := range replicas {
		foreignBytes[disks[replica.Disk].Volume] -= replica.SizeBytes
		problem.Partitions = append(problem.Partitions, Partition{Replicas: []int32{int32(replica.Disk)}, Factor: 1, SizeBytes: replica.SizeBytes, Pinned: replica.Pinned})
	}

	// Other files count only as far as they differ between the disks. The rest would widen the tolerance.
	foreignShare := func(disk Disk) float64 {
		return float64(max(foreignBytes[disk.Volume], 0)) / float64(max(disk.TotalBytes, 1))
	}
	leastShare := 1.0
	for _, disk := range disks {
		if !disk.Cordoned && !disk.Drained {
			leastShare = min(leastShare, foreignShare(disk))
		}
	}
	for i, disk := range disks {
		if disk.Drained {
			continue
		}
		capacityBytes := max(disk.TotalBytes, 0) / sharing[disk.Volume]
		problem.Brokers = append(problem.Brokers, Broker{
			ID: int32(i), Cordoned: disk.Cordoned, CapacityBytes: capacityBytes, RoomBytes: vfs.RoomBytes(disk.TotalBytes, disk.UsableBytes),
		})
		otherBytes := int64(max(foreignShare(disk)-leastShare, 0) * float64(capacityBytes))
		problem.Partitions = append(problem.Partitions, Partition{Replicas: []int32{int32(i)}, Factor: 1, SizeBytes: otherBytes, Pinned: true})
	}
	return meta.Map(Solve(problem).Replicas[:len(replicas)], func(on []int32) int { return int(on[0]) })
}
