package cli

import "testing"

func TestOnlyALargeHeapIsCollectedSoonerAndGivenBackAtRest(t *testing.T) {
	const mebibyte = 1 << 20
	var policy heapPolicy
	var allocatedMiB uint64
	for i, step := range []struct {
		liveMiB, newMiB uint64
		gcPercent       int
		release         bool
	}{
		{0, 0, 100, false},
		{20, 1000, 100, false},
		{20, 0, 100, false},
		{256, 500, 75, false}, // still busy
		{600, 1, 50, true},
		{400, 1, 50, false}, // once for each burst
		{400, 100, 50, false},
		{400, 1, 50, false}, // too small a burst
	} {
		allocatedMiB += step.newMiB
		if gcPercent, release := policy.next(step.liveMiB*mebibyte, allocatedMiB*mebibyte); gcPercent != step.gcPercent || release != step.release {
			t.Errorf("step %d: got %d%% and %v", i, gcPercent, release)
		}
	}
}
