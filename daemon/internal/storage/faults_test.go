package storage

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"klamm/daemon/internal/meta"
)

func (w *world) wantFaults(now time.Time, want string) {
	var got []string
	for _, report := range w.FaultReports(now) {
		got = append(got, fmt.Sprint(report.Fault, "@", report.Offset))
	}
	equal(w.t, "faults", strings.Join(got, " "), want)
}

func TestATimestampFarAheadIsReportedOnceItHoldsUpRetention(t *testing.T) {
	w := aged(t, settings{"log.retention.ms": "10000"})
	for range 10 {
		w.produceAs(2, recently+meta.Timestamp(24*time.Hour.Milliseconds()))
	}
	w.log().SetHighWatermark(30)
	now := time.UnixMilli(int64(recently)).Add(time.Minute)
	w.wantFaults(now, "")
	w.expireAt(60)
	end := w.log().segmentsFrom(0)[1].Base
	w.wantFaults(now, fmt.Sprint("future-timestamp@", end))
	w.wantFaults(now.Add(23*time.Hour+time.Minute), "")
}

func TestATransactionIsReportedByHowLongTheBrokerHasSeenItOpen(t *testing.T) {
	w := aged(t, settings{"log.retention.ms": "-1"})
	w.produceAs(1, 5) // a backfill
	w.wantFaults(time.Now(), "")
	w.wantFaults(time.Now().Add(6*time.Minute), "long-transaction@20")
	w.endTransaction(1, true)
	w.wantFaults(time.Now().Add(6*time.Minute), "")
}

func TestAFailedCompactionIsReportedUntilOneSucceeds(t *testing.T) {
	w := &world{rig: newRig(t, with(smallSegments, settings{"log.cleanup.policy": "compact"}))}
	w.fill(0).AllowCleanup(true)
	w.log().postponeCompaction(errNoRoom)
	w.wantFaults(time.Now(), "compaction-failed@0")
	w.log().postponeCompaction(nil)
	w.wantFaults(time.Now(), "")
}
