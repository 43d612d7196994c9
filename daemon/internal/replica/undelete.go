package replica

import (
	"slices"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage"
)

// UndeleteLogs gives the kept logs of a deleted topic their names back, and lists every sound log that the topic now has
// here. They have no role until the controller gives them one. With an error, the list lacks those that could not return.
func (m *Manager) UndeleteLogs(topic string, topicID meta.TopicID) ([]storage.LogSummary, error) {
	m.applying.Lock()
	defer m.applying.Unlock()
	workers := routine.NewGroup(diskConcurrency)
	for _, kept := range m.Store.DeletedLogs() {
		if kept.TopicID == topicID && kept.ID.Topic == topic {
			workers.Go(func() error { return m.undeleteLog(kept.ID, topicID) })
		}
	}
	err := workers.Wait()
	return m.LogsOfDeleted(topic, topicID), err
}

func (m *Manager) undeleteLog(id meta.PartitionID, topicID meta.TopicID) error {
	if log := m.Store.Log(id); log != nil && log.TopicID() == topicID {
		return nil
	}
	m.evict(id)
	m.unassign(id)
	if err := m.Store.SetAside(id, logformat.AsideDisplaced, "a deleted topic of the same name has returned"); err != nil {
		return err
	}
	return m.Store.Undelete(id, topicID)
}

// LogsOfDeleted lists the logs that a deleted topic has under their own names: they are returning, or the deletion has yet to reach them.
func (m *Manager) LogsOfDeleted(topic string, topicID meta.TopicID) []storage.LogSummary {
	logs := slices.DeleteFunc(m.Store.LogsOf(topic), func(log *storage.Log) bool {
		return log.TopicID() != topicID || m.Store.CheckOnline(log.ID(), false) != nil
	})
	return meta.Map(logs, (*storage.Log).Summary)
}
