package daemon

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"klamm/daemon/internal/meta"
)

func TestABrokerWithOneFailedDiskOfTwoIsReady(t *testing.T) {
	c := startCluster(t, 1, map[string]string{"klamm.http.address": "127.0.0.1:0"})
	c.brokers = append(c.brokers, nil)
	dirs := t.TempDir() + "," + t.TempDir()
	c.start(1, dirs)
	c.create(orders.Topic, nil, []int32{0, 1}, []int32{0, 1})
	until(t, "the follower has its logs", func() bool { return c.brokers[1].replicas.Stats().Hosted == 2 })
	awaitReadyWithoutOrders := func() {
		t.Helper()
		c.awaitISR(orders, 0, 1)
		c.awaitISR(meta.PartitionID{Topic: orders.Topic, Index: 1}, 0, 2)
		until(t, "it is ready though out of an ISR", func() bool {
			status, _ := c.brokers[1].get("/readyz")
			return len(c.brokers[1].replicas.Lagging()) == 1 && status == http.StatusOK
		})
	}

	var failing string
	for _, dir := range c.brokers[1].store.Dirs() {
		if dir.Logs[0].ID() == orders {
			failing = dir.Path
		}
	}
	must(0, os.Rename(failing, filepath.Join(t.TempDir(), "unmounted")))
	must(0, os.WriteFile(failing, nil, 0o600))
	awaitReadyWithoutOrders()

	// After a restart, nothing says which partitions the disk held.
	c.brokers[1].stop()
	c.start(1, dirs)
	awaitReadyWithoutOrders()
}
