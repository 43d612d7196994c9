package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"klamm/daemon/client"
)

// checkReplication reports each partition once, under the worst that is true of it.
func (d *diagnosis) checkReplication() {
	var offline, unserved, underMin, lagging []partitionCondition
	tooFew := map[string][]partitionCondition{}
	explained := d.checkReplicaFaults()
	for _, p := range d.partitions {
		switch inSync := len(d.inSync(p)); {
		case explained[p.Partition]:
		case !d.answers(p.Leader):
			offline = append(offline, p)
		case d.unserved[p.Partition] != nil:
			unserved = append(unserved, p)
		case p.replicationFactor() < p.minISR:
			tooFew[p.Topic] = append(tooFew[p.Topic], p)
		case inSync < p.minISR:
			underMin = append(underMin, p)
		case inSync < p.replicationFactor():
			lagging = append(lagging, p)
		}
	}
	for _, alike := range groupBy(offline, d.wayToALeader) {
		d.findOffline(alike)
	}
	for _, alike := range groupBy(unserved, func(p partitionCondition) int32 { return p.Leader }) {
		leader := alike[0].Leader
		d.findAmong(partitionNames(alike), "offline", fmt.Sprintf("no reads or writes, because broker %d is their leader and answers %v", leader, d.unserved[alike[0].Partition]),
			fmt.Sprintf("see the log of broker %d, and restart it; then: %s", leader, d.command("health --wait")))
	}
	d.findLagging(underMin, "under-min-isr", "fewer replicas in sync than min.insync.replicas, so writes with acks=all fail")
	d.findLagging(lagging, "under-replicated", "some replicas are out of sync")
	for _, topic := range slices.Sorted(maps.Keys(tooFew)) {
		d.findTooFewReplicas(tooFew[topic])
	}
}

// wayToALeader is what it takes for a partition to get one.
type wayToALeader int

const (
	awaitElection    wayToALeader = iota // a live replica is in the ISR
	electUnclean                         // no replica is down, and none is in the ISR
	startOrElect                         // some replicas are down, and some live
	startOnlyHolders                     // every replica is down
)

func (d *diagnosis) wayToALeader(p partitionCondition) wayToALeader {
	switch {
	case !slices.ContainsFunc(p.Replicas, d.answers):
		return startOnlyHolders
	case d.Live(p.Leader) && len(d.inSync(p)) > 0: // the controller has yet to notice that the leader is gone
		return awaitElection
	case len(d.downAmong([]partitionCondition{p})) > 0:
		return startOrElect
	case len(p.ISR) == 0 || len(d.inSync(p)) > 0:
		return awaitElection
	}
	return electUnclean
}

func (d *diagnosis) findOffline(alike []partitionCondition) {
	names, down, wait := partitionNames(alike), commaList(d.downAmong(alike)), d.command("health --wait")
	var remedy string
	switch d.wayToALeader(alike[0]) {
	case awaitElection:
		if remedy = "wait for the controller to elect leaders: " + wait; d.noController != nil {
			remedy = "leaders are elected once there is a controller, so mend that first; then: " + wait
		}
	case electUnclean:
		remedy = "no replica that was in sync is left, so give up the records that the others lack: " + d.uncleanElection(names)
	case startOrElect:
		remedy = fmt.Sprintf("start the brokers that are down (%s); only if they are lost for good, give up the records that others lack: %s", down, d.uncleanElection(names))
	case startOnlyHolders:
		remedy = fmt.Sprintf("start the brokers that are down (%s), since no other has a replica; if they are lost for good, so are the records: "+
			"start an empty broker with the same broker.id, and follow what this says then: %s", down, d.command("health"))
	}
	d.findAmong(names, "offline", "no leader, so no reads or writes", remedy)
}

// uncleanElection names the partitions, since others may be offline only until their broker has restarted.
// A long list is left out if there are no others.
func (d *diagnosis) uncleanElection(partitions []client.Partition) string {
	const election, listedMax = "kafka-leader-election --election-type unclean", 20
	leaderless := slices.DeleteFunc(slices.Clone(d.partitions), func(p partitionCondition) bool { return d.answers(p.Leader) })
	switch {
	case len(partitions) == 1:
		return d.command(election+" --topic %s --partition %d", partitions[0].Topic, partitions[0].Index)
	case len(partitions) > listedMax && slices.Equal(partitions, partitionNames(leaderless)):
		return d.command(election + " --all-topic-partitions")
	}
	var entries []string
	for _, p := range partitions {
		entries = append(entries, fmt.Sprintf(`{"topic":%q,"partition":%d}`, p.Topic, p.Index))
	}
	return fmt.Sprintf(`echo '{"partitions":[%s]}' | %s`, strings.Join(entries, ","), d.command(election+" --path-to-json-file -"))
}

func (d *diagnosis) findLagging(partitions []partitionCondition, code, fault string) {
	down := d.downAmong(partitions)
	list := commaList(down)
	awaitDrain := d.awaitJob(partitions, func(p partitionCondition) bool {
		return !slices.ContainsFunc(p.planned, func(id int32) bool { return !d.answers(id) })
	})
	var remedy string
	switch {
	case slices.ContainsFunc(partitions, d.hasFaultyReplica) && len(down) == 0:
		remedy = "mend the disks and replicas that the other findings name; then: " + d.command("health --wait")
	case len(down) == 0:
		remedy = "their brokers are up; wait for them to catch up: " + d.command("health --wait")
	case awaitDrain != "":
		remedy = awaitDrain
	case !slices.ContainsFunc(down, func(id int32) bool { return d.State(id) != client.Maintenance }):
		remedy = fmt.Sprintf("start the brokers that are down for maintenance (%s); then: %s", list, d.command("health --wait"))
	default:
		remedy = fmt.Sprintf("start the brokers that are down (%s); if they are lost for good%s: %s", list, d.roomToDrain(down), d.retire(down...))
	}
	d.findAmong(partitionNames(partitions), code, fault, remedy)
}

func (d *diagnosis) hasFaultyReplica(p partitionCondition) bool {
	return slices.ContainsFunc(p.Replicas, func(id int32) bool { return d.isFaulty(p.Partition, id) })
}

// roomToDrain is the step that must come first if the other brokers are too few to take the replicas of these.
func (d *diagnosis) roomToDrain(drained []int32) string {
	left, needed := len(slices.DeleteFunc(d.open(), func(id int32) bool { return slices.Contains(drained, id) })), 0
	for _, p := range d.partitions {
		needed = max(needed, p.replicationFactor())
	}
	if needed <= left {
		return ""
	}
	return ", add " + english.Plural(needed-left, "broker", "") + " and then"
}

func (d *diagnosis) findTooFewReplicas(partitions []partitionCondition) {
	topic, minISR := partitions[0].Topic, partitions[0].minISR
	remedy := d.awaitJob(partitions, func(p partitionCondition) bool { return len(p.planned) >= minISR })
	if minISR > len(d.open()) {
		remedy = "add brokers, or accept fewer copies: " + d.command("configs --alter --topic %s --add-config min.insync.replicas=1", topic)
	} else if remedy == "" {
		remedy = d.replan("--topic %s --replication-factor %d", topic, min(minISR+1, len(d.open())))
	}
	d.findAmong(partitionNames(partitions), "too-few-replicas",
		fmt.Sprintf("fewer replicas than min.insync.replicas=%d, so writes with acks=all fail, or on newer Kafka get fewer copies than asked", minISR), remedy)
}

func (d *diagnosis) downAmong(partitions []partitionCondition) []int32 {
	down := map[int32]bool{}
	for _, p := range partitions {
		for _, broker := range p.Replicas {
			if !d.answers(broker) {
				down[broker] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(down))
}

func partitionNames(partitions []partitionCondition) (names []client.Partition) {
	for _, p := range partitions {
		names = append(names, p.Partition)
	}
	return names
}

// groupBy keeps the order of the items, and of the groups' first items.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	at := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, known := at[k]; !known {
			at[k], groups = len(groups), append(groups, nil)
		}
		groups[at[k]] = append(groups[at[k]], item)
	}
	return groups
}
