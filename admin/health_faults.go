package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"klamm/daemon/client"
)

// faultGroup is the partitions that one finding is about.
type faultGroup struct {
	offline bool
	kind    string
	broker  int32
}

// checkReplicaFaults says why replicas are not served. It returns the partitions that it has reported as offline.
func (d *diagnosis) checkReplicaFaults() (offline map[client.Partition]bool) {
	offline = map[client.Partition]bool{}
	groups := map[faultGroup][]client.ReplicaFault{}
	for _, p := range d.partitions {
		for _, fault := range d.faults[p.Partition] {
			if fault.Kind == "disk-full" || leavesServing(fault) { // checkDisks and checkLogs have those
				continue
			}
			// A replica that was out of sync is not why the partition has no leader.
			stops := fault.Broker == p.Leader || !d.answers(p.Leader) && slices.Contains(p.ISR, fault.Broker)
			group := faultGroup{stops, fault.Kind, fault.Broker}
			groups[group], offline[p.Partition] = append(groups[group], fault), offline[p.Partition] || stops
		}
	}
	for _, group := range slices.SortedFunc(maps.Keys(groups), func(a, b faultGroup) int {
		return cmp.Or(cmp.Compare(a.broker, b.broker), cmp.Compare(a.kind, b.kind), groups[a][0].Compare(groups[b][0].Partition))
	}) {
		partitions := faultyPartitions(groups[group])
		cause, remedy := d.explain(groups[group][0], group.offline, partitions)
		if group.offline {
			d.findAmong(partitions, "offline", "no reads or writes, because "+cause, remedy)
		} else {
			d.findAmong(partitions, "replica-fault", cause, remedy)
		}
	}
	return offline
}

// explain gives the cause and the remedy of faults like this one.
func (d *diagnosis) explain(fault client.ReplicaFault, offline bool, partitions []client.Partition) (cause, remedy string) {
	broker, wait := fault.Broker, d.command("health --wait")
	switch fault.Kind {
	case "log-missing":
		remedy = "it copies them once they have a leader: " + wait
		if offline {
			remedy = fmt.Sprintf("mount the disk and restart broker %d; only if the disk is lost for good, go on without its records: %s",
				broker, d.uncleanElection(partitions))
		}
		return fmt.Sprintf("broker %d started without their logs, perhaps on a disk that is not mounted", broker), remedy
	case "log-failed":
		return fmt.Sprintf("their logs on broker %d have failed (%s)", broker, fault.Detail),
			fmt.Sprintf("restart broker %d; if they fail again, stop it, run klamm inspect repair on its log directory, and start it; then: %s", broker, wait)
	case "other-topic-id":
		return fmt.Sprintf("their logs on broker %d do not have the topic's id (%s)", broker, fault.Detail),
			fmt.Sprintf(`start any of their brokers that are down. If the topic still has no id, put the right one in its znode as "topic_id". `+
				"If these logs are the topic's all the same, stop broker %d, delete partition.metadata in their folders, and start it; then: %s", broker, wait)
	}
	return fmt.Sprintf("broker %d refuses its role (%s)", broker, fault.Detail), "do as it says; then: " + wait
}
