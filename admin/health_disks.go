package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"klamm/daemon/client"
)

const diskFullPercent = 90

func isNearlyFull(disk client.Disk) bool {
	return disk.TotalBytes > 0 && float64(disk.TotalBytes-disk.UsableBytes)*100 >= float64(disk.TotalBytes)*diskFullPercent
}

func sizeText(sizeBytes int64) string { return humanize.IBytes(uint64(max(sizeBytes, 0))) }

func (d *diagnosis) checkDisks() {
	for _, disk := range d.disks {
		switch {
		case disk.Failed:
			// Kafka fails a directory that is only full, and does not tell the two apart.
			d.find("failed-disk", fmt.Sprintf("log directory %s of broker %d has failed", disk.Path, disk.Broker),
				fmt.Sprintf("the broker's log says why. Make room if the disk is only full, or else replace it, and restart the broker; or empty the broker%s: %s",
					d.roomToDrain([]int32{disk.Broker}), d.retire(disk.Broker)))
		case isNearlyFull(disk) || d.refusesWrites(disk):
			d.find("full-disk", fmt.Sprintf("log directory %s of broker %d has %s left of %s", disk.Path, disk.Broker, sizeText(disk.UsableBytes), sizeText(disk.TotalBytes)), d.wayToRoom(disk))
		}
	}
}

// refusesWrites is for a directory that a quota has filled while its volume shows room.
func (d *diagnosis) refusesWrites(disk client.Disk) bool {
	for p := range disk.SizeBytes {
		if slices.ContainsFunc(d.faults[p], func(f client.ReplicaFault) bool { return f.Broker == disk.Broker && f.Kind == "disk-full" }) {
			return true
		}
	}
	return false
}

// wayToRoom is about the disk's largest topic. It advises a move only to brokers that have room.
func (d *diagnosis) wayToRoom(disk client.Disk) string {
	sizes, largest := map[string]int64{}, map[string]int64{}
	var leaving []partitionCondition
	for name, sizeBytes := range disk.SizeBytes {
		switch p := d.partition(name); {
		case p == nil || p.internal:
		case p.planned != nil && !slices.Contains(p.planned, disk.Broker):
			leaving = append(leaving, *p)
		default:
			sizes[p.Topic], largest[p.Topic] = sizes[p.Topic]+sizeBytes, max(largest[p.Topic], sizeBytes)
		}
	}
	if wait := d.awaitJob(leaving, func(partitionCondition) bool { return true }); wait != "" {
		return wait
	}
	remedy, topic := "add space, or remove other files from the volume", ""
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if sizes[name] > sizes[topic] {
			topic = name
		}
	}
	if topic == "" {
		return remedy + "; then: " + d.command("health --wait")
	}
	remedy += fmt.Sprintf(". Its largest topic is %s, with %s; ", topic, sizeText(sizes[topic]))
	if cramped, fits := d.brokersWithoutRoom(disk.Broker, topic, sizes[topic]); fits {
		return remedy + "to move that away: " + d.replan("--topic %s --drain %s", topic, commaList(cramped))
	}
	remedy += "no other broker has room for it"
	// retention.bytes deletes only whole segments, and never takes a log below that size.
	if !strings.Contains(valueAmong(d.configs[topic], "cleanup.policy"), "delete") || largest[topic]/2 < int64(numberAmong(d.configs[topic], "segment.bytes")) {
		return remedy + "; then: " + d.command("health --wait")
	}
	return remedy + ". To delete the older half of its records: " +
		d.command("configs --alter --topic %s --add-config retention.bytes=%d", topic, largest[topic]/2)
}

// brokersWithoutRoom lists the given broker, and those that so many more bytes would make nearly full.
// It reports whether enough are left for the topic's replicas.
func (d *diagnosis) brokersWithoutRoom(full int32, topic string, sizeBytes int64) (cramped []int32, fits bool) {
	for _, broker := range d.BrokerIDs() {
		roomy := slices.ContainsFunc(d.disks, func(disk client.Disk) bool {
			disk.UsableBytes -= sizeBytes
			return disk.Broker == broker && !disk.Failed && !disk.Cordoned && disk.TotalBytes > 0 && !isNearlyFull(disk) && !d.refusesWrites(disk)
		})
		if broker == full || !roomy && d.State(broker) == client.Active {
			cramped = append(cramped, broker)
		}
	}
	return cramped, !slices.ContainsFunc(d.partitions, func(p partitionCondition) bool {
		return p.Topic == topic && p.replicationFactor() > len(slices.DeleteFunc(d.open(), func(id int32) bool { return slices.Contains(cramped, id) }))
	})
}

// checkUnownedReplicas finds logs that no topic assigns to their broker. Nothing ever deletes those.
func (d *diagnosis) checkUnownedReplicas() {
	if len(d.unchecked) > 0 { // their topics may only be hidden
		return
	}
	for _, disk := range d.disks {
		var unowned []client.Partition
		for _, name := range slices.SortedFunc(maps.Keys(disk.SizeBytes), client.Partition.Compare) {
			if p := d.partition(name); p == nil || p.job == nil && !slices.Contains(p.Replicas, disk.Broker) {
				unowned = append(unowned, name)
			}
		}
		var sizeBytes int64
		for _, name := range d.confirmed("unowned-replica", unowned) {
			sizeBytes += disk.SizeBytes[name]
		}
		d.findAmong(unowned, "unowned-replica", fmt.Sprintf("%s on broker %d holds %s of replicas that no topic assigns to it", disk.Path, disk.Broker, sizeText(sizeBytes)),
			fmt.Sprintf("if they are not needed, stop broker %d, remove their folders, and start it; then: %s", disk.Broker, d.command("health --wait")))
	}
}
