package main

import (
	"encoding/binary"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func batchOf(offset int64, attributes int16, key, value []byte) []byte {
	record := kmsg.Record{Key: key, Value: value}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := kmsg.RecordBatch{FirstOffset: offset, Magic: 2, Attributes: attributes, NumRecords: 1, Records: record.AppendTo(nil)}
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-batchPrefixBytes))
	return encoded
}

func TestEachCopyOfACompactedLogIsHeldAgainstTheModel(t *testing.T) {
	now, id := time.Now(), partitionID{accountsTopic, 0}
	done, undone, unknown, recent := &result{committed, now}, &result{aborted, now}, &result{}, &result{committed, now.Add(time.Second)}
	h := newHistory()
	for key, writes := range map[string][]write{
		"deleted": {{1, done}, {tombstone, done}}, "updated": {{2, done}, {3, done}}, "aborted": {{4, undone}},
		"doubted": {{5, unknown}}, "recent": {{6, recent}},
	} {
		h.writes[tableKey{id, key}] = writes
	}
	put := func(offset int64, key string, value int) []byte {
		return batchOf(offset, 0x10, []byte(key), []byte(strconv.Itoa(value)))
	}
	commit := func(offset int64) []byte { return batchOf(offset, 0x30, []byte{0, 0, 0, 1}, nil) }
	log := [][]byte{
		0: put(0, "deleted", 1), 1: put(1, "updated", 2), 2: commit(2),
		3: put(3, "aborted", 4), 4: batchOf(4, 0x30, []byte{0, 0, 0, 0}, nil),
		5: batchOf(5, 0x10, []byte("deleted"), nil), 6: put(6, "updated", 3), 7: commit(7),
		8: put(8, "doubted", 5), 9: put(9, "recent", 6), 10: commit(10),
	}
	for _, test := range []struct {
		name, want string
		kept       []int
		idle       bool
	}{
		{"not compacted", "", []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, true},
		{"compacted, and without what is in doubt", "", []int{6, 7}, true},
		{"a marker is on its way", "", []int{0, 1, 2, 5, 6}, false},
		{"a missed tombstone", "resurrected", []int{0, 2, 6, 7}, false},
		{"a missed update", "stale", []int{1, 2}, false},
		{"a missing key", "lost", []int{5, 7}, false},
		{"a missed last marker", "hanging", []int{6, 7, 8}, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			var last []byte
			for _, offset := range test.kept {
				last = append(last, log[offset]...)
			}
			whole := slices.Concat(log...)
			wantKind(t, h.checkTables(copies{id, map[int32][]byte{0: whole, 1: whole, 2: last}, now}, test.idle), test.want)
		})
	}
	t.Run("a missed abort marker", func(t *testing.T) {
		found := h.checkCopies(copies{id, map[int32][]byte{0: slices.Concat(log[3], log[6], log[7])}, now})
		wantKind(t, found[:min(1, len(found))], "leaked")
	})
	t.Run("a batch that is none", func(t *testing.T) {
		wantKind(t, h.checkCopies(copies{id, map[int32][]byte{0: make([]byte, 100)}, now}), "damaged")
	})
	t.Run("removed tombstones are counted", func(t *testing.T) {
		for want, batches := range [][]byte{slices.Concat(log[5:8]...), slices.Concat(log[6:8]...)} {
			if got := h.countRemovedTombstones([]copies{{id, map[int32][]byte{0: batches}, now}}); got != want {
				t.Errorf("got %d, want %d", got, want)
			}
		}
	})
}

func TestCopiesMustHoldTheSameBytesButForRetention(t *testing.T) {
	var log []byte
	for offset := int64(0); len(log) < 3*retentionBytes; offset++ {
		log = append(log, batchOf(offset, 0, nil, []byte("1"))...)
	}
	last := func(count int) []byte { return log[len(log)-count:] }
	for _, test := range []struct {
		topic, want string
		one, other  []byte
	}{
		{plainTopic, "", log, log},
		{plainTopic, "diverged", log, log[:100]},
		{plainTopic, "diverged", last(100), log},
		{retainedTopic, "", last(retentionBytes), last(retentionBytes + 100)},
		{retainedTopic, "", log[:100], log[:100]},
		{retainedTopic, "diverged", last(retentionBytes), last(retentionBytes + 1)[:retentionBytes]},
		{retainedTopic, "lost", last(retentionBytes), last(100 * len(batchOf(0, 0, nil, []byte("1"))))},
		{retainedTopic, "unexpired", last(retentionBytes), log},
	} {
		wantKind(t, newHistory().checkCopies(copies{id: partitionID{test.topic, 0}, batches: map[int32][]byte{0: test.one, 1: test.other}}), test.want)
	}
}
