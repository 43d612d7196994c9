package storage

import (
	"errors"
	"slices"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage/filecache"
)

// scope is how much of a log a flush makes durable.
type scope int

const (
	rolledSegments scope = iota // with the folder, its topic id and its epochs
	everything
)

// flushIfRequired honours flush.messages, and a flush.ms of zero, before an append returns.
func (l *Log) flushIfRequired(settings *config.Topic) error {
	if int64(l.LogEndOffset()-l.recoveryPoint.load()) < settings.FlushMessages && settings.FlushInterval > 0 {
		return nil
	}
	return l.flush(everything)
}

func (l *Log) flushIntervalPassed() {
	l.flushDue.Store(true)
	l.store.flushSoon(l)
}

func (l *Log) stopFlushTimer() {
	if l.flushTimer != nil {
		l.flushTimer.Stop()
		l.flushTimer = nil
	}
}

// flush syncs what has changed and then moves the recovery point. Appends go on meanwhile.
func (l *Log) flush(scope scope) error {
	l.flushMutex.Lock()
	defer l.flushMutex.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	return l.guarded(func() error {
		if err := l.carryOut(l.planFlush(scope)); err != nil {
			return l.writeFailed(err)
		}
		return nil
	})
}

// flushPlan is what a flush found to do at one moment.
type flushPlan struct {
	rolled        []*segment
	active        *segment
	syncActive    bool
	topicID       meta.TopicID // zero if already durable
	epochs        []logformat.EpochStart
	writeEpochs   bool
	snapshot      *snapshot
	recoveryPoint meta.Offset
}

func (l *Log) planFlush(scope scope) flushPlan {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	last := len(l.segments) - 1
	first := last
	for first > 0 && !l.segments[first-1].durable {
		first--
	}
	plan := flushPlan{rolled: l.segments[first:last], active: l.active(), snapshot: l.rolledSnapshot, recoveryPoint: l.active().Base}
	if scope == everything {
		plan.syncActive, plan.recoveryPoint = true, l.LogEndOffset()
		l.stopFlushTimer()
	}
	if l.topicIDDirty {
		plan.topicID = l.topicID
	}
	// An epoch that has no records yet is forgotten at a restart, so it alone is not worth a write.
	if l.epochs.Changed && l.LogEndOffset() > l.recoveryPoint.load() {
		plan.writeEpochs, plan.epochs = true, slices.Clone(l.epochs.Entries)
	}
	return plan
}

func (l *Log) carryOut(plan flushPlan) error {
	if !plan.topicID.IsZero() {
		if err := l.folder.Write(logformat.TopicIDName, logformat.EncodeTopicID(plan.topicID), true); err != nil {
			return err
		}
	}
	for _, s := range plan.rolled {
		if err := l.flushSegment(s, true); err != nil {
			return err
		}
	}
	if err := l.flushSegment(plan.active, plan.syncActive); err != nil {
		return err
	}
	if plan.writeEpochs {
		if err := l.folder.Replace(logformat.EpochsName, (&logformat.LeaderEpochCache{Entries: plan.epochs}).Encode()); err != nil {
			return err
		}
	}
	if plan.snapshot != nil {
		if err := l.storeSnapshot(plan.snapshot); err != nil {
			return err
		}
	}
	if err := l.folder.Sync(); err != nil {
		return err
	}
	if err := l.dir.syncEntries(); err != nil {
		return err
	}
	l.completeFlush(plan)
	return nil
}

func (l *Log) flushSegment(s *segment, sync bool) error {
	if err := holding(&l.writeMutex, s.storeIndexes); err != nil || !sync {
		return err
	}
	return s.sync()
}

// completeFlush crosses off what has not changed again since the plan was made.
func (l *Log) completeFlush(plan flushPlan) {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	for _, s := range plan.rolled {
		s.durable = true
		for _, x := range s.indexes() {
			x.shrink()
		}
	}
	if !plan.topicID.IsZero() {
		l.topicIDDirty = false
	}
	if plan.writeEpochs {
		l.epochs.Changed = !slices.Equal(plan.epochs, l.epochs.Entries)
	}
	if l.rolledSnapshot == plan.snapshot {
		l.rolledSnapshot = nil
	}
	l.recoveryPoint.store(max(l.recoveryPoint.load(), plan.recoveryPoint))
}

// releaseIdle expires producers, and frees the buffers of a log that has had no append since the last call.
func (l *Log) releaseIdle() error { return l.unlessClosed(l.changing(l.releaseIdleAsWriter)) }

func (l *Log) releaseIdleAsWriter() error {
	if len(l.producers) > 0 {
		l.producers.Expire(l.store.settings.Broker().ProducerIDExpiration)
	}
	idle := !l.appended
	l.appended = false
	if !idle { // An open file goes on taking writes after something has removed it.
		_, err := l.folder.FS.Stat(l.active().data.Path())
		return l.readFailed(err)
	}
	if l.tail == nil {
		return nil
	}
	l.mutex.Lock()
	l.tail = nil
	l.mutex.Unlock()
	active := l.active()
	if !active.offsets.exists {
		return nil
	}
	if err := active.storeIndexes(); err != nil {
		return l.writeFailed(err)
	}
	for _, x := range active.indexes() {
		x.shrink()
	}
	return nil
}

// close makes everything durable, so that the next start reads next to nothing. An untouched log costs no I/O.
func (l *Log) close() error {
	l.flushMutex.Lock()
	defer l.flushMutex.Unlock()
	defer l.eachFile((*filecache.File).Retire)
	if err := l.writable(); err != nil {
		l.writeMutex.Lock()
		defer l.writeMutex.Unlock()
		l.shut()
		return l.dir.err() // A failure of its own has been reported, and the broker has been doing without it.
	}
	return l.guarded(func() error {
		l.seal()
		err := l.carryOut(l.planFlush(everything))
		if passes(err) { // Recovery derives the rest from the records.
			if syncErr := l.syncRecords(); syncErr != nil {
				err = syncErr
			} else if outOfRoom(err) {
				l.dir.becomeFull(err)
				l.needsRecovery = true
				return nil
			}
		}
		if err != nil {
			return l.fail(err)
		}
		return nil
	})
}

// syncRecords makes the segments durable without their indexes, which needs no room.
func (l *Log) syncRecords() error {
	for _, s := range l.segments {
		if err := s.data.Sync(); err != nil {
			return err
		}
	}
	return errors.Join(l.folder.Sync(), l.dir.syncEntries())
}

// seal shuts the log, and gives the last flush what the next start will look for.
func (l *Log) seal() {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	l.shut()
	l.active().indexMaxTimestamp()
	// After a clean stop, no snapshot at all means no producers.
	if end := l.LogEndOffset(); len(l.producers) > 0 || len(l.snapshots) > 0 && !slices.Contains(l.snapshots, end) {
		l.rolledSnapshot = &snapshot{offset: end, data: l.producers.Encode()}
	}
}
