package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"
)

// copies are the batches of one partition, as the disks of its brokers hold them.
type copies struct {
	id      partitionID
	batches map[int32][]byte
	readAt  time.Time // when the reading began
}

// checkCopies judges the replicas of a partition that nobody writes to any more.
func (h *history) checkCopies(c copies) (found violations) {
	if isCompacted(c.id.topic) {
		return h.checkTables(c, true)
	}
	brokers := slices.Sorted(maps.Keys(c.batches))
	longest := slices.MaxFunc(brokers, func(a, b int32) int { return len(c.batches[a]) - len(c.batches[b]) })
	for _, broker := range brokers {
		batches, agree := c.batches[broker], bytes.Equal
		if c.id.topic == retainedTopic {
			agree = bytes.HasSuffix
			found = append(found, checkRetention(c.id, broker, batches)...)
		}
		if !agree(c.batches[longest], batches) {
			found.add("diverged: %v differs between brokers %d and %d", c.id, longest, broker)
		}
	}
	return found
}

// checkRetention leaves a margin below retention.bytes, since retention counts records that a truncation may yet cut.
func checkRetention(id partitionID, broker int32, batches []byte) (found violations) {
	whole := len(batches) >= batchPrefixBytes && binary.BigEndian.Uint64(batches) == 0
	if !whole && len(batches) < retentionBytes-retainedSegmentBytes {
		found.add("lost: broker %d keeps only %d bytes of %v, with retention.bytes=%d", broker, len(batches), id, retentionBytes)
	} else if len(batches) > 2*retentionBytes {
		found.add("unexpired: broker %d keeps %d bytes of %v, with retention.bytes=%d", broker, len(batches), id, retentionBytes)
	}
	return found
}

// checkTables holds each copy of a compacted partition against the model. Once idle, no transaction may be open.
func (h *history) checkTables(c copies, idle bool) (found violations) {
	for _, broker := range slices.Sorted(maps.Keys(c.batches)) {
		where := fmt.Sprint("the disk of broker ", broker)
		visible, open, err := decode(c.id, c.batches[broker])
		if err != nil {
			found.add("damaged: %s: %v", where, err)
			continue
		}
		undecided := map[string]bool{}
		for _, e := range open {
			if undecided[e.key] = true; idle {
				found.add("hanging: %s has no marker for the transaction at %v", where, e.place)
			}
		}
		found = append(found, h.checkTable(c.id, where, visible, undecided, c.readAt)...)
	}
	return found
}

// countRemovedTombstones counts the deleted keys of which some replica has no trace. With none, compaction went untested.
func (h *history) countRemovedTombstones(all []copies) (count int) {
	for _, c := range all {
		if !isCompacted(c.id.topic) {
			continue
		}
		holders := map[string]int{}
		for _, batches := range c.batches {
			visible, _, _ := decode(c.id, batches) // checkTables reports the error
			keys := map[string]bool{}
			for _, e := range visible {
				keys[e.key] = true
			}
			for key := range keys {
				holders[key]++
			}
		}
		for key, writes := range h.writes {
			if last := writes[len(writes)-1]; key.partitionID == c.id && last.value == tombstone && last.outcome == committed && holders[key.key] < len(c.batches) {
				count++
			}
		}
	}
	return count
}
