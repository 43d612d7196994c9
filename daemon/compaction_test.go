package daemon

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// holds reports whether any segment of the broker's replica of orders has the text.
func (b *testBroker) holds(text string) bool {
	paths := must(filepath.Glob(filepath.Join(b.dir, orders.String(), "*.log")))
	return slices.ContainsFunc(paths, func(path string) bool {
		data, err := os.ReadFile(path)
		return err != nil || bytes.Contains(data, []byte(text)) // One that has just been replaced may have.
	})
}

func TestADeletedKeyStaysDeletedOnAReplicaThatWasAway(t *testing.T) {
	c := startCluster(t, 2, map[string]string{"log.cleaner.backoff.ms": "10"})
	c.create(orders.Topic, map[string]string{
		"cleanup.policy": "compact", "delete.retention.ms": "1", "segment.bytes": "1024", "min.cleanable.dirty.ratio": "0",
	}, []int32{0, 1})
	leader, away := c.brokers[0], c.brokers[1]
	put := func(key string, value []byte) {
		var builder record.Builder
		builder.Add(record.Record{Timestamp: meta.Timestamp(time.Now().UnixMilli()), Key: []byte(key), Value: value})
		wantCode(t, leader.produce(orders, 11, must(builder.Build())).ErrorCode, nil)
	}
	put("deleted", []byte("secret"))
	away.stop()
	put("deleted", nil)
	for _, key := range strings.Fields("kept-1 kept-2 kept-3 kept-4") {
		put(key, make([]byte, 600))
	}
	until(t, "the leader has removed the tombstone", func() bool { return !leader.holds("deleted") })

	c.settings = maps.Clone(c.settings)
	c.settings["replica.fetch.max.bytes"], c.settings["log.cleaner.enable"] = "1", "false" // The copy takes several fetches.
	c.start(1, away.dir)
	c.awaitISR(orders, 0, 2)
	if back := c.brokers[1]; back.holds("deleted") || !back.holds("kept-1") || !back.holds("kept-4") {
		t.Error("the replica joined the ISR with other keys than its leader has")
	}
	if data := must(os.ReadFile(filepath.Join(away.dir, orders.String(), "klamm-compaction.properties"))); !bytes.Contains(data, []byte("removed.below=2\n")) {
		t.Errorf("the replica has inherited %q", data)
	}
}
