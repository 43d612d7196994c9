package daemon

import (
	"context"
	"fmt"
	"time"

	"klamm/daemon/internal/replica"
)

// stallChecks is how often a broker looks for a hung disk within klamm.disk.stall.timeout.ms.
const stallChecks = 5

// awaitStall returns an error once a write has hung for too long. The broker then leaves the
// cluster, which moves its leaderships without any help from that disk.
func (b *broker) awaitStall(ctx context.Context, stalls *replica.StallDetector) error {
	timeout := b.settings.Broker().DiskStallTimeout
	for ticks := time.Tick(timeout / stallChecks); ; {
		if err := b.checkStall(stalls); err != nil {
			return err
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}

func (b *broker) checkStall(stalls *replica.StallDetector) error {
	if work, stalledFor := stalls.Longest(b.replicas, time.Now()); stalledFor >= b.settings.Broker().DiskStallTimeout {
		return fmt.Errorf("%s has hung for %v; check the disk", work, stalledFor.Round(time.Millisecond))
	}
	return nil
}
