package routine

import (
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackoffDoublesWithJitterAndPeaksOnce(t *testing.T) {
	backoff := Backoff{First: 10 * time.Millisecond, Max: 50 * time.Millisecond}
	for failures, millis := range map[int]int{0: 10, 1: 20, 2: 40, 3: 50, 4: 50, 1000: 50} {
		ceiling, seen := time.Duration(millis)*time.Millisecond, map[time.Duration]bool{}
		for range 100 {
			delay := backoff.Delay(failures)
			if seen[delay] = true; delay > ceiling || delay < ceiling*4/5 {
				t.Fatalf("after %d failures it waits %v", failures, delay)
			}
		}
		if len(seen) == 1 || backoff.JustPeaked(failures) != (failures == 3) {
			t.Errorf("after %d failures: %d different delays, peaked: %v", failures, len(seen), backoff.JustPeaked(failures))
		}
	}
}

func TestTokenBucketWaitsOutDebtAtTheCurrentRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rate := 1000.0
		bucket := NewTokenBucket(func() float64 { return rate }, 100*time.Millisecond)
		if allowed, _ := bucket.Allowance(time.Now(), 5000); allowed != 100 {
			t.Errorf("a full bucket allows %d bytes, want one burst", allowed)
		}
		began := time.Now()
		if err := bucket.Pace(t.Context(), 2100); err != nil || time.Since(began).Round(10*time.Millisecond) != 2*time.Second {
			t.Errorf("2,000 bytes of debt took %v: %v", time.Since(began), err)
		}
		bucket.Spend(time.Now(), 1e9)
		rate = math.MaxInt64
		if allowed, wait := bucket.Allowance(time.Now(), 5000); allowed != 5000 || wait != 0 {
			t.Errorf("with the limit lifted it allows %d bytes after %v", allowed, wait)
		}
	})
}
