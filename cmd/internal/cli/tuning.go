package cli

import (
	"context"
	"log/slog"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// tuneProcess fits the runtime to a broker. It is not in package daemon, whose callers own their process.
func (a *app) tuneProcess(ctx context.Context, log *slog.Logger) (stop func()) {
	relaxTimers(log)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	if a.Getenv("GOGC") == "" {
		running.Go(func() { limitGarbage(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// Go lets a heap double between collections, and keeps that room for minutes. That suits most brokers, but costs one with
// 100,000 partitions hundreds of MiB.
const (
	// A heap may grow by garbageBytesMax, or by gcPercentMin if that is more.
	garbageBytesMax  = 192 << 20
	gcPercentMin     = 50
	gcPercentDefault = 100
	// A broker is at rest when it allocates less than restingBytesMax between two checks.
	restingBytesMax   = 16 << 20
	heapCheckInterval = time.Second
)

// heapReading is the runtime's figures at one check.
type heapReading struct{ liveBytes, allocatedBytes, collections uint64 }

// heapPolicy decides from one reading of the heap after another.
type heapPolicy struct{ allocatedAtCheck, allocatedAtRelease, collectionsAtRest uint64 }

// next returns the collector's setting, and whether a burst of work has left memory that should go back to the system.
// A burst's first collection is put off for as long as Go would, so that a failover need not wait for one.
func (p *heapPolicy) next(now heapReading) (gcPercent int, release bool) {
	gcPercent = int(min(max(100*garbageBytesMax/max(now.liveBytes, 1), gcPercentMin), gcPercentDefault))
	resting := now.allocatedBytes-p.allocatedAtCheck < restingBytesMax
	p.allocatedAtCheck = now.allocatedBytes
	if release = gcPercent < gcPercentDefault && resting && now.allocatedBytes-p.allocatedAtRelease > garbageBytesMax; release {
		p.allocatedAtRelease = now.allocatedBytes
	}
	if resting {
		p.collectionsAtRest = now.collections
	}
	if now.collections == p.collectionsAtRest {
		gcPercent = gcPercentDefault
	}
	return gcPercent, release
}

// limitGarbage applies heapPolicy to this process until ctx ends.
func limitGarbage(ctx context.Context) {
	var policy heapPolicy
	readings, ticks := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/cycles/automatic:gc-cycles"}}, time.Tick(heapCheckInterval)
	for current := gcPercentDefault; ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		metrics.Read(readings)
		gcPercent, release := policy.next(heapReading{readings[0].Value.Uint64(), readings[1].Value.Uint64(), readings[2].Value.Uint64()})
		if gcPercent != current {
			current = gcPercent
			debug.SetGCPercent(gcPercent)
		}
		if release {
			debug.FreeOSMemory()
		}
	}
}
