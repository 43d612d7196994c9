package storage

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

const smallVolumeBytes = 100_000

// compactedOnASmallVolume is a compacted log of one segment of about 20 kB, on a volume with so much free beyond its reserve.
func compactedOnASmallVolume(t tester, keys int, roomBytes int64) *ledger {
	g := newLedger(t, with(compacted, settings{"log.segment.bytes": "50000"}))
	for i := range 220 {
		g.put(-1, fmt.Sprint("key", i%keys))
	}
	g.seal()
	g.flush()
	g.checkpoint()
	g.disk.SetCapacity("/data", smallVolumeBytes)
	_, usableBytes, err := g.disk.Space("/data")
	check(t, err)
	g.write("/data/ballast", make([]byte, usableBytes-vfs.ReserveBytes(smallVolumeBytes)-roomBytes))
	check(t, g.dirs[0].measure())
	g.log().AllowCleanup(true)
	return g
}

func TestCompactionNeedsRoomOnlyForWhatItKeeps(t *testing.T) {
	for name, roomBytes := range map[string]int64{"nearly full": 2000, "full": -100} {
		g := compactedOnASmallVolume(t, 3, roomBytes)
		g.compactAfter(0)
		equal(t, name+": batches left", len(fetchAll(t, g.log())), 3)
		equal(t, name+": whether the disk is full", g.log().DiskFull(), roomBytes < 0)
	}
}

func TestCompactionWaitsForRoomAndLeavesTheReserveAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := compactedOnASmallVolume(t, 200, 2000)
		stop := g.watch()
		for range 3 {
			g.compactDue(context.Background(), time.Now())
			time.Sleep(shortageRetryDelay)
		}
		for _, operation := range stop() {
			equal(t, "whether a draft was begun", strings.HasSuffix(operation.Path, logformat.CleanedSuffix), false)
		}
		equal(t, "warnings", strings.Count(g.logged.String(), "cannot compact"), 1)
		g.put(-1, "still writable")

		check(t, g.disk.Remove("/data/ballast"))
		g.compactDue(context.Background(), time.Now())
		equal(t, "batches left", len(fetchAll(t, g.log())), 201)
	})
}

func TestNoShortageDuringCompactionFailsADirectory(t *testing.T) {
	for cause, affects := range map[syscall.Errno]func(vfs.Operation) bool{syscall.EMFILE: needsDescriptor, syscall.ENOSPC: needsRoom} {
		for n, met := 1, true; met; n++ {
			g, seen := newLedger(t, compacted), 0
			for _, key := range []string{"a", "b", "-a", "c", "b", "d", "c", "e"} {
				g.put(-1, key)
			}
			g.seal()
			g.compactAfter(0)
			g.put(-1, "d")
			g.seal()
			g.flush()
			g.disk.SetFault(func(operation vfs.Operation) error {
				if affects(operation) {
					if seen++; seen >= n {
						return cause
					}
				}
				return nil
			})
			g.compactDue(context.Background(), g.now.Add(time.Minute))
			met = seen >= n
			g.disk.SetFault(nil)
			check(t, g.dirs[0].err())
			check(t, g.dirs[0].reviewSpace())
			g.restart()
			g.compactAfter(time.Minute)
			notAborted := func(record.Batch) bool { return false }
			equal(t, "table", fmt.Sprint(table(t, fetchAll(t, g.log()), notAborted)), fmt.Sprint(table(t, g.batches, notAborted)))
			if !strings.Contains(g.contents(), "-a") {
				equal(t, "offset below which tombstones are gone", g.log().removals.current().removedBelow >= 3, true)
			}
		}
	}
}
