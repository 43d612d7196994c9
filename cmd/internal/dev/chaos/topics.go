package main

import (
	"fmt"
	"strings"

	"klamm/cmd/internal/dev/testbed"
)

// The topics that last for the whole run. Each has three replicas and, but for one, min ISR 2.
const (
	plainTopic    = "plain"     // an idempotent producer and a consumer group
	backfillTopic = "backfill"  // timestamps older than producer.id.expiration.ms
	retainedTopic = "retained"  // small segments and retention.bytes
	minISR1Topic  = "min-isr-1" // min.insync.replicas=1
	tableTopic    = "table"     // compacted
	ledgerTopic   = "ledger"    // transactions
	accountsTopic = "accounts"  // compacted, and written by the same transactions

	// scratchPrefix begins the names of topics that the operator creates and deletes again.
	scratchPrefix = "scratch-"

	retentionBytes, retainedSegmentBytes = 16 << 10, 2 << 10
)

// compaction is so eager that a tombstone or a marker is gone before a fault of two seconds has ended.
var compaction = testbed.Settings{
	"cleanup.policy": "compact", "delete.retention.ms": "300", "segment.ms": "300", "segment.bytes": "4096", "min.cleanable.dirty.ratio": "0.01",
}

var topics = map[string]struct {
	partitions int32
	settings   testbed.Settings
}{
	plainTopic:    {3, nil},
	backfillTopic: {2, nil},
	retainedTopic: {1, testbed.Settings{"retention.bytes": fmt.Sprint(retentionBytes), "segment.bytes": fmt.Sprint(retainedSegmentBytes)}},
	minISR1Topic:  {2, testbed.Settings{"min.insync.replicas": "1"}},
	tableTopic:    {1, compaction},
	ledgerTopic:   {2, nil},
	accountsTopic: {1, compaction},
}

func isCompacted(topic string) bool { return topics[topic].settings["cleanup.policy"] == "compact" }

func isScratch(topic string) bool { return strings.HasPrefix(topic, scratchPrefix) }

type partitionID struct {
	topic     string
	partition int32
}

// String is the name of the partition's folder.
func (id partitionID) String() string { return fmt.Sprint(id.topic, "-", id.partition) }

func partitionsOf(names ...string) (ids []partitionID) {
	for _, topic := range names {
		for partition := range topics[topic].partitions {
			ids = append(ids, partitionID{topic, partition})
		}
	}
	return ids
}

var topicNames = []string{plainTopic, backfillTopic, retainedTopic, minISR1Topic, tableTopic, ledgerTopic, accountsTopic}
