package cli

import "testing"

func TestOnlyALargeHeapIsCollectedSoonerAndGivenBackAtRest(t *testing.T) {
	const mebibyte = 1 << 20
	var policy heapPolicy
	var allocatedMiB uint64
	for i, step := range []struct {
		liveMiB, newMiB, collections uint64
		gcPercent                    int
		release                      bool
	}{
		{0, 0, 0, 100, false},
		{20, 1000, 50, 100, false},
		{20, 0, 50, 100, false},
		{256, 500, 53, 75, false}, // still busy
		{600, 1, 53, 100, true},
		{400, 1, 53, 100, false},   // once for each burst
		{400, 100, 53, 100, false}, // a burst that has needed no collection yet
		{400, 50, 54, 50, false},
		{400, 1, 54, 100, false}, // too small a burst
	} {
		allocatedMiB += step.newMiB
		if gcPercent, release := policy.next(heapReading{step.liveMiB * mebibyte, allocatedMiB * mebibyte, step.collections}); gcPercent != step.gcPercent || release != step.release {
			t.Errorf("step %d: got %d%% and %v", i, gcPercent, release)
		}
	}
}
