package replica

import (
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
)

// Progress is how far a recorded deletion has come.
type Progress int8

// Only Deleted ends the need for the record.
const (
	Deleted       Progress = iota
	StillAssigned          // the controller has yet to take a replica away
	OutOfReach             // a log may be on a disk that has failed or is not mounted
)

// DeleteRecordedReplicas deletes the logs that the record covers, and what was set aside of them. It spares those
// that are wanted: a log of that partition with that topic id is assigned to this broker in ZooKeeper now.
// unseen says that the logs may be on a disk that was missing at the start, though the controller never named them in this run.
func (m *Manager) DeleteRecordedReplicas(deletion meta.ReplicaDeletion, wanted func(index int32, logID meta.TopicID) bool, unseen bool) (Progress, error) {
	m.applying.Lock()
	defer m.applying.Unlock()
	wholeTopic := len(deletion.Moved) == 0
	covers := func(id meta.PartitionID) bool {
		_, moved := deletion.Moved[id.Index]
		return id.Topic == deletion.Topic && (wholeTopic || moved)
	}
	progress := Deleted
	for _, log := range m.Store.LogsOf(deletion.Topic) {
		id := log.ID()
		switch {
		case !covers(id), log.TopicID().Conflicts(deletion.TopicID), wanted(id.Index, log.TopicID()):
		case !wholeTopic && log.LatestEpoch() > deletion.Moved[id.Index]: // it has been moved back since
		case m.isAssigned(id) && m.hosted(id) != nil:
			progress = StillAssigned
		default:
			if err := m.deleteLog(id, deletion.Kept); err != nil {
				return OutOfReach, err
			}
			m.Log.Info("deleted a replica that was recorded as garbage", "partition", id, "topic_id", deletion.TopicID, "topic_deleted", wholeTopic)
		}
	}
	if wholeTopic && !deletion.Kept {
		m.Store.Purge(deletion.TopicID)
	}
	for _, aside := range m.Store.Asides() {
		// A finished move proves that the new replicas have all that the leader had. What was cut or damaged may be more than that.
		garbage := wholeTopic || aside.Cause == logformat.AsideDisplaced
		if garbage && covers(aside.Partition) && aside.TopicID == deletion.TopicID && !wanted(aside.Partition.Index, aside.TopicID) {
			if err := m.Store.DeleteAside(aside); err != nil {
				return OutOfReach, err
			}
		}
	}
	if progress == Deleted && m.mayBeElsewhere(deletion.Topic, unseen) {
		return OutOfReach, nil
	}
	return progress, nil
}

// mayBeElsewhere reports whether a disk that this run cannot see may hold logs of the topic.
func (m *Manager) mayBeElsewhere(topic string, unseen bool) bool {
	if !m.Store.AllDirsOnline() {
		return true
	}
	if unseen {
		m.noteAbsent(topic)
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.absent[topic]
}

func (m *Manager) noteAbsent(topic string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.absent[topic] = true
}

// LackedLogs reports whether a disk may have been missing at this start, even if every assigned log has been copied since.
func (m *Manager) LackedLogs() bool { return m.Store.MayLackLogs() || m.lackedLogs.Load() }
