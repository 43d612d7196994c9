package reassign

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// checkRoom refuses a plan that would overfill a disk. A broker that does not say how much
// room it has cannot be checked, and is no reason to refuse.
func checkRoom(ctx context.Context, cluster *client.Cluster, layout *client.Layout, plan Plan) error {
	moves, err := cluster.Moves(ctx)
	if err != nil {
		return err
	}
	disks, _ := cluster.Disks(ctx, layout.BrokerIDs())
	return roomFaults(disks, plan, moves, "free some space, plan a smaller step with --max-bytes, or add --force")
}

// demand is what a broker's directory, or any of them, has yet to receive.
type demand struct {
	bytes, largestBytes int64
	planned             bool // the plan adds to it
}

// roomFaults gives no credit for replicas that leave: they go only once their copies are
// whole, and moves end in any order.
func roomFaults(disks []client.Disk, plan Plan, moves map[client.Partition]client.Move, remedy string) error {
	disksOf, sizes := byBroker(disks), largestCopies(disks)
	demands := map[int32]map[string]demand{}
	expect := func(partition client.Partition, broker int32, dir string, planned bool) {
		missing, present := sizes[partition], false
		for _, disk := range disksIn(disksOf[broker], dir) {
			if size, held := disk.SizeBytes[partition]; held {
				missing, present = missing-size, true
			}
		}
		if _, moving := moves[partition]; missing <= 0 || present && !moving {
			return
		}
		if demands[broker] == nil {
			demands[broker] = map[string]demand{}
		}
		d := demands[broker][dir]
		demands[broker][dir] = demand{d.bytes + missing, max(d.largestBytes, missing), d.planned || planned}
	}
	others := maps.Clone(moves)
	for _, assignment := range plan.Partitions {
		delete(others, assignment.Partition)
		for i, broker := range assignment.Replicas {
			expect(assignment.Partition, broker, anyLogDir, true)
			if len(assignment.LogDirs) > 0 && assignment.LogDirs[i] != anyLogDir {
				expect(assignment.Partition, broker, path.Clean(assignment.LogDirs[i]), true)
			}
		}
	}
	for partition, move := range others {
		for _, broker := range move.Adding {
			expect(partition, broker, anyLogDir, false)
		}
	}

	var faults *multierror.Error
	for _, broker := range slices.Sorted(maps.Keys(demands)) {
		for _, dir := range slices.Sorted(maps.Keys(demands[broker])) {
			if shortage := demands[broker][dir].shortage(disksIn(disksOf[broker], dir)); shortage != "" {
				place := fmt.Sprintf("broker %d", broker)
				if dir != anyLogDir {
					place += ", " + dir
				}
				faults = multierror.Append(faults, fmt.Errorf("%s: the plan would overfill the disk: %s; %s", place, shortage, remedy))
			}
		}
	}
	return faults.ErrorOrNil()
}

func disksIn(disks []client.Disk, dir string) []client.Disk {
	if dir == anyLogDir {
		return disks
	}
	at := slices.IndexFunc(disks, func(disk client.Disk) bool { return path.Clean(disk.Path) == dir })
	if at < 0 {
		return nil
	}
	return disks[at : at+1]
}

// space is what one broker's disks offer to new replicas. The capacity is zero if they do not say.
type space struct{ capacityBytes, roomBytes, roomInOneBytes int64 }

func spaceOn(disks []client.Disk) (s space) {
	counted := map[string]bool{}
	for _, disk := range disks {
		if takesReplicas(disk) && disk.TotalBytes > 0 && !counted[disk.Volume] {
			counted[disk.Volume] = true
			s = space{s.capacityBytes + disk.TotalBytes, s.roomBytes + disk.RoomBytes(), max(s.roomInOneBytes, disk.RoomBytes())}
		}
	}
	return s
}

func takesReplicas(disk client.Disk) bool { return !disk.Failed && !disk.Cordoned }

func byBroker(disks []client.Disk) map[int32][]client.Disk {
	disksOf := map[int32][]client.Disk{}
	for _, disk := range disks {
		disksOf[disk.Broker] = append(disksOf[disk.Broker], disk)
	}
	return disksOf
}

// shortage is empty if the demand fits, or if that cannot be known.
func (d demand) shortage(disks []client.Disk) string {
	offered := spaceOn(disks)
	room, roomInOne := offered.roomBytes, offered.roomInOneBytes
	switch {
	case offered.capacityBytes == 0 || !d.planned:
		return ""
	case d.bytes > room:
		return fmt.Sprintf("%s would arrive, and there is room for %s", humanize.IBytes(uint64(d.bytes)), humanize.IBytes(uint64(room)))
	case d.largestBytes > roomInOne:
		return fmt.Sprintf("one replica has %s, and no directory has room for more than %s", humanize.IBytes(uint64(d.largestBytes)), humanize.IBytes(uint64(roomInOne)))
	default:
		return ""
	}
}
