package reassign

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"klamm/daemon/client"
	"klamm/reassign/internal/driver"
)

// facts is what a plan is made from.
type facts struct {
	*client.Layout
	moves   map[client.Partition]client.Move
	disks   []client.Disk
	silent  map[int32]error // the live brokers that did not tell their disks
	records map[int32]client.BrokerRecord
	traffic map[client.Partition]client.Traffic
}

func gatherFacts(ctx context.Context, cluster *client.Cluster, options GenerateOptions) (found facts, err error) {
	topics := options.Topics
	if options.CountOtherTopics || options.betweenDisks() {
		topics = nil
	}
	if found.moves, found.Layout, err = driver.Survey(ctx, cluster, topics); err != nil {
		return found, err
	}
	found.disks, found.silent = cluster.Disks(ctx, found.BrokerIDs()) // a silent broker matters only if it leaves a size unknown
	if err := ctx.Err(); errors.Is(err, context.Canceled) {
		return found, err
	}
	if len(found.States) > 0 { // for the rack of a broker that is down for maintenance
		if found.records, err = cluster.BrokerRecords(ctx); err != nil {
			return found, err
		}
	}
	if options.Balance == BalanceLoad {
		found.traffic, err = measureTraffic(ctx, cluster, found.BrokerIDs())
	}
	return found, err
}

func (f facts) rackOf(broker int32) string {
	if at := slices.IndexFunc(f.Brokers, func(b client.Broker) bool { return b.ID == broker }); at >= 0 {
		return f.Brokers[at].Rack
	}
	return f.records[broker].Rack
}

// measureTraffic needs every broker, since one that does not say would look idle and be given more.
func measureTraffic(ctx context.Context, cluster *client.Cluster, brokers []int32) (map[client.Partition]client.Traffic, error) {
	traffic := map[client.Partition]client.Traffic{}
	for _, id := range brokers {
		load, err := cluster.BrokerLoad(ctx, id)
		if err != nil {
			return nil, fmt.Errorf("--balance load needs the traffic of broker %d: %w", id, err)
		}
		if !load.Measured {
			return nil, fmt.Errorf("--balance load needs measured traffic, and broker %d runs Apache Kafka or an earlier Klamm; use --balance size", id)
		}
		for partition, rates := range load.Partitions { // Consumers may read from followers too.
			traffic[partition] = traffic[partition].Plus(rates)
		}
	}
	return traffic, nil
}

// largestCopies takes a partition's size from its largest replica, since others may lag.
func largestCopies(disks []client.Disk) map[client.Partition]int64 {
	sizes := map[client.Partition]int64{}
	for _, disk := range disks {
		for partition, size := range disk.SizeBytes {
			sizes[partition] = max(sizes[partition], size)
		}
	}
	return sizes
}
