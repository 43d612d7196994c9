package logdir

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"klamm/daemon/internal/vfs"
)

func TestCompactionAndRetentionLeaveNoFindings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := disk{vfs.NewMemory(), t}
		store := d.fill()
		log := store.Log(orders)
		log.AllowCleanup(true)
		killed, _ := d.crashesDuring(func() {
			ctx, stop := context.WithCancel(t.Context())
			stopped := make(chan error)
			go func() { stopped <- store.Run(ctx) }()
			for _, change := range []func() error{func() error { return nil }, func() error { return log.AdvanceStartOffset(25) }} {
				sizeBytes := log.SizeBytes()
				must(t, change())
				time.Sleep(6 * time.Minute)
				equal(t, "whether the log shrank", log.SizeBytes() < sizeBytes, true)
			}
			stop()
			must(t, <-stopped)
			must(t, store.Close())
		})
		for _, left := range killed {
			left.isSound()
		}
		d.isSound()
	})
}
