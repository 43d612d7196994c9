package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestDiskFromASnapshotDoesNotEraseTheOtherReplica(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, settings{"min.insync.replicas": "2"})
	topic := c.createTopic(ids{0, 1})
	sent := c.produce(topic, numbered("before", 5, 0))
	disk, snapshot := c.Brokers[1].LogDir, filepath.Join(t.TempDir(), "snapshot")
	c.stop(1)
	must(t, os.CopyFS(snapshot, os.DirFS(disk)))
	c.start(1)
	c.awaitISR(topic, 0, 1)
	sent = append(sent, c.produce(topic, numbered("after", 5, 0))...)
	c.stop(0)
	c.stop(1) // It is the last in-sync replica, and has stopped cleanly.

	must(t, os.RemoveAll(disk))
	must(t, os.CopyFS(disk, os.DirFS(snapshot)))
	c.start(1)
	c.start(0)
	c.awaitISR(topic, 0, 1)
	c.holds(topic, sent)
}
