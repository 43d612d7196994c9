package storage

import (
	"path/filepath"
	"slices"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
)

// clockSkewMax is how far ahead a producer's clock may be without that being worth a report.
const clockSkewMax = time.Hour

// FaultReports lists what holds up the logs' retention, compaction or readers, and what is set aside.
func (s *Store) FaultReports(now time.Time) (reports []meta.FaultReport) {
	add := func(id meta.PartitionID, report meta.FaultReport) {
		if report.Topic, report.Partition = id.Topic, id.Index; report.Fault != "" {
			reports = append(reports, report)
		}
	}
	served := s.keptLogs(func(*Log) bool { return true })
	slices.SortFunc(served, compareLogs)
	for _, l := range served {
		add(l.id, l.cleanupFault(now))
		add(l.id, l.transactionFault(now))
	}
	s.forgetRemovedAsides() // so that a finding ends with its remedy
	for _, aside := range s.Asides() {
		add(aside.Partition, meta.FaultReport{Fault: meta.FaultSetAside, Detail: filepath.Dir(aside.Path), SizeBytes: aside.SizeBytes})
	}
	return reports
}

// cleanupFault says why the log does not shrink as its settings ask.
func (l *Log) cleanupFault(now time.Time) meta.FaultReport {
	settings, cleaner := l.settings(), l.store.settings.Broker().Cleaner
	if settings.RetentionFaulty {
		return meta.FaultReport{Fault: meta.FaultSettings}
	}
	if failure := l.cleaning.failure.Load(); settings.Compact && failure != nil {
		return meta.FaultReport{Fault: meta.FaultCompaction, Detail: (*failure).Error()}
	}
	if settings.Compact && (!cleaner.Enabled || cleaner.Threads == 0) && len(l.segmentsFrom(0)) > 1 {
		return meta.FaultReport{Fault: meta.FaultCleanerOff}
	}
	// Retention goes no further than the oldest segment that has not expired. Compaction goes no
	// further than the first new one that is younger than min.compaction.lag.ms.
	var fault meta.FaultReport
	if settings.Delete && settings.Retention != config.Forever {
		fault = l.futureTimestampFault(l.LogStartOffset(), settings.Retention, now)
	}
	if fault.Fault == "" && settings.Compact && settings.CompactionLagMin > 0 {
		fault = l.futureTimestampFault(max(l.LogStartOffset(), l.cleaning.end.load()), settings.CompactionLagMin, now)
	}
	return fault
}

// futureTimestampFault reports the segment with that offset if a timestamp in it at least doubles the time for which it is kept.
func (l *Log) futureTimestampFault(offset meta.Offset, kept time.Duration, now time.Time) meta.FaultReport {
	segments, end := l.segmentsFrom(offset), l.HighWatermark()
	if len(segments) > 1 {
		end = min(end, segments[1].Base)
	}
	newest := segments[0].MaxTimestamp.Load()
	if end <= offset || newest-now.UnixMilli() <= max(kept, clockSkewMax).Milliseconds() {
		return meta.FaultReport{}
	}
	return meta.FaultReport{Fault: meta.FaultFutureTimestamp, Offset: end, Detail: time.UnixMilli(newest).UTC().Format(time.RFC3339)}
}

// transactionFault reports a transaction that has been open for a third of the longest time allowed: five minutes by default.
func (l *Log) transactionFault(now time.Time) meta.FaultReport {
	producer, oldest, found := l.unstable.oldestOpen()
	age := now.Sub(oldest.since)
	if !found || age < l.store.settings.Broker().Transactions.TimeoutMax/3 {
		return meta.FaultReport{}
	}
	return meta.FaultReport{Fault: meta.FaultLongTransaction, Offset: oldest.first, Producer: producer, Detail: age.Round(time.Second).String()}
}
