package replica

import (
	"errors"
	"syscall"
	"testing"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/vfs"
)

func TestAFollowerOnAFullDiskStillLearnsWhatItMayDelete(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	leader, follower := c.brokers[0], c.brokers[1].partition()
	leader.write(AcksAll, "a", "b")
	c.pull(1)
	c.brokers[1].disk.SetFault(func(operation vfs.Operation) error {
		if operation.Name == "write" {
			return syscall.ENOSPC
		}
		return nil
	})
	leader.write(AcksAll, "c")
	asked := follower.FetchPosition(c.state.LeaderEpoch)
	records := bytesOf(leader.fetchOnce(1, asked, 100).Records)
	err := follower.Replicate(asked, records, LeaderOffsets{Start: 1, HighWatermark: 2, RemovedBelow: meta.NoOffset})
	if !errors.Is(err, storage.ErrDiskFull) {
		t.Fatalf("the follower's append gave %v", err)
	}
	c.brokers[1].wantHighWatermark(2)
	if start, end := follower.StartOffset(), follower.log.LogEndOffset(); start != 1 || end != 2 {
		t.Errorf("the follower runs from %d to %d, want 1 to 2", start, end)
	}
}
