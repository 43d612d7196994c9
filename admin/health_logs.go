package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// leavesServing tells the faults of this file from those that keep a replica from its part. A kind
// that a later release adds is taken for one of those, which errs towards no.
func leavesServing(fault client.ReplicaFault) bool {
	return slices.Contains([]string{"future-timestamp", "faulty-settings", "cleaner-off", "compaction-failed", "long-transaction", "set-aside"}, fault.Kind)
}

// checkLogs reports what holds up retention, compaction or readers, and what is set aside.
func (d *diagnosis) checkLogs() {
	byKind := map[string][]client.ReplicaFault{}
	for _, p := range slices.SortedFunc(maps.Keys(d.faults), client.Partition.Compare) {
		for _, fault := range d.faults[p] {
			byKind[fault.Kind] = append(byKind[fault.Kind], fault)
		}
	}
	broker := func(f client.ReplicaFault) int32 { return f.Broker }
	topic := func(f client.ReplicaFault) string { return f.Topic }
	wait := d.command("health --wait")
	for _, faults := range groupBy(byKind["long-transaction"], func(f client.ReplicaFault) int64 { return f.ProducerID }) {
		d.findLongTransaction(faults)
	}
	for _, faults := range groupBy(byKind["future-timestamp"], topic) {
		d.findFutureTimestamps(faults)
	}
	for _, faults := range groupBy(byKind["faulty-settings"], topic) {
		d.findAmong(faultyPartitions(faults), "stuck-cleanup", "retention and compaction are suspended, because a setting that is stored for the topic is not valid",
			"the broker's log names the setting; set it again: "+d.command("configs --alter --topic %s --add-config NAME=VALUE", faults[0].Topic))
	}
	for _, faults := range groupBy(byKind["cleaner-off"], broker) {
		d.findAmong(faultyPartitions(faults), "stuck-cleanup", fmt.Sprintf("broker %d compacts nothing, so these grow without end", faults[0].Broker),
			fmt.Sprintf("set log.cleaner.enable=true and log.cleaner.threads above 0 on broker %d, and restart it; then: %s", faults[0].Broker, wait))
	}
	for _, faults := range groupBy(byKind["compaction-failed"], broker) {
		d.findAmong(faultyPartitions(faults), "stuck-cleanup", fmt.Sprintf("compaction fails on broker %d (%s)", faults[0].Broker, faults[0].Detail),
			fmt.Sprintf("make room if that is what it lacks. If a log is damaged, stop broker %d, run klamm inspect repair on its log directory, and start it; then: %s", faults[0].Broker, wait))
	}
	for _, faults := range groupBy(byKind["set-aside"], broker) {
		d.findSetAside(faults)
	}
}

// askAboutTransactions finds the transactional ids of the producers with long transactions, since operators know them by those.
func (d *diagnosis) askAboutTransactions(ctx context.Context, cluster *client.Cluster) {
	var producers []int64
	for _, faults := range d.faults {
		for _, fault := range faults {
			if fault.Kind == "long-transaction" && !slices.Contains(producers, fault.ProducerID) {
				producers = append(producers, fault.ProducerID)
			}
		}
	}
	if len(producers) == 0 {
		return
	}
	responses, errs := askEach(ctx, d.answering(), func(ctx context.Context, broker int32) (kmsg.Response, error) {
		return cluster.RequestBroker(ctx, broker, &kmsg.ListTransactionsRequest{ProducerIDFilters: producers, DurationFilterMillis: -1})
	})
	d.transactionalIDs = map[int64]string{}
	for i, response := range responses {
		if errs[i] != nil { // The finding then says that it lacks the id.
			continue
		}
		for _, transaction := range response.(*kmsg.ListTransactionsResponse).TransactionStates {
			d.transactionalIDs[transaction.ProducerID] = transaction.TransactionalID
		}
	}
}

func (d *diagnosis) findLongTransaction(faults []client.ReplicaFault) {
	first := faults[0]
	owner := fmt.Sprintf("producer %d, whose transactional.id no coordinator told,", first.ProducerID)
	if id, known := d.transactionalIDs[first.ProducerID]; known {
		owner = fmt.Sprintf("transactional.id %q", id)
	}
	d.findAmong(faultyPartitions(faults), "long-transaction",
		fmt.Sprintf("%s has had a transaction open for %s, which holds back read_committed consumers (in %s at offset %d)", owner, first.Detail, first.Partition, first.Offset),
		"restart that producer, which aborts it, or wait for its transaction.timeout.ms, or abort it now: "+
			d.command("transactions abort --topic %s --partition %d --start-offset %d", first.Topic, first.Index, first.Offset))
}

// findFutureTimestamps advises the furthest offset that any replica needs, since each cuts its segments elsewhere.
func (d *diagnosis) findFutureTimestamps(faults []client.ReplicaFault) {
	topic := faults[0].Topic
	var entries []string
	for _, replicas := range groupBy(faults, func(f client.ReplicaFault) int32 { return f.Index }) {
		furthest := slices.MaxFunc(replicas, func(a, b client.ReplicaFault) int { return cmp.Compare(a.Offset, b.Offset) })
		entries = append(entries, fmt.Sprintf(`{"topic":%q,"partition":%d,"offset":%d}`, topic, furthest.Index, furthest.Offset))
	}
	remedy := fmt.Sprintf(`to delete every record up to the end of that segment, whatever its age: echo '{"version":1,"partitions":[%s]}' | %s`,
		strings.Join(entries, ","), d.command("kafka-delete-records --offset-json-file -"))
	if valueAmong(d.configs[topic], "cleanup.policy") == "compact" {
		remedy = "let compaction take records of any age: " + d.command("configs --alter --topic %s --add-config min.compaction.lag.ms=0", topic)
	}
	d.findAmong(faultyPartitions(faults), "stuck-cleanup", fmt.Sprintf("a record stamped %s keeps its segment and all later ones until then", faults[0].Detail), remedy)
}

func (d *diagnosis) findSetAside(faults []client.ReplicaFault) {
	var sizeBytes int64
	for _, fault := range faults {
		sizeBytes += fault.SizeBytes
	}
	largest := slices.MaxFunc(faults, func(a, b client.ReplicaFault) int { return cmp.Compare(a.SizeBytes, b.SizeBytes) })
	d.findAmong(faultyPartitions(faults), "set-aside", fmt.Sprintf("broker %d has set aside %s, which retention does not delete", largest.Broker, sizeText(sizeBytes)),
		fmt.Sprintf("on its machine, klamm inspect on each log directory says why. Remove the folders that are not needed; the largest is %s", largest.Detail))
}

// faultyPartitions takes faults in order of partition.
func faultyPartitions(faults []client.ReplicaFault) (partitions []client.Partition) {
	for _, fault := range faults {
		partitions = append(partitions, fault.Partition)
	}
	return slices.Compact(partitions)
}
