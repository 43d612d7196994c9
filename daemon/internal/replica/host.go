package replica

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
)

// Which log a role gets. A replica that others count on never begins again empty, because they would
// cut their logs to match it. It refuses its role instead, and the controller elects another or waits.

// recopiesMax is how often in one run a partition's failed log is replaced. Each time sets a copy
// aside, so a failure that keeps coming back would otherwise fill the disk.
const recopiesMax = 3

// isFirst reports whether this is the first state that the partition has had.
func (d Role) isFirst() bool { return d.New && d.Leadership.LeaderEpoch == 0 }

// copiesFromLeader reports whether another broker leads, and nobody counts on this one to hold anything.
func (d Role) copiesFromLeader(self meta.BrokerID) bool {
	leader := d.Leadership.Leader
	return leader != meta.NoBroker && leader != self && !slices.Contains(d.Leadership.ISR, self) && !slices.Contains(d.ELR, self)
}

// host returns the partition, on the log that the role is about.
func (m *Manager) host(role Role) (*Partition, error) {
	id, topicID := role.ID, role.TopicID
	if err := m.makeWay(role); err != nil {
		return nil, err
	}
	log, restored, err := m.openLog(role)
	if err == nil && log.TopicID().IsZero() && !topicID.IsZero() {
		err = log.AssignTopicID(topicID)
	}
	if err != nil {
		return nil, err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.partitions.Get(id)
	if p == nil {
		p = newPartition(m, log)
		if isr := role.Leadership.ISR; restored && len(isr) > 1 && slices.Contains(isr, m.Self) {
			p.markRestored(role.Leadership.LeaderEpoch) // the others are in sync with a log that was empty
		} else if restored {
			p.markRestored(log.LatestEpoch() - 1)
		}
		m.partitions.Set(id, p)
	}
	return p, nil
}

// makeWay sets aside a log that cannot serve the role, where that is safe, and refuses the role where it is not.
func (m *Manager) makeWay(role Role) error {
	id, log := role.ID, m.Store.Log(role.ID)
	if log != nil && log.Failure() != nil && m.mayRecopy(role) {
		m.evict(id)
		return m.Store.SetAside(id, logformat.AsideDamaged, log.Failure().Error())
	}
	if err := m.Store.CheckOnline(id, role.New); err != nil || log == nil {
		return err
	}
	reason, foreign := role.isOfAnotherTopic(log)
	switch {
	case !foreign:
		return nil
	case role.New, role.copiesFromLeader(m.Self), log.LogEndOffset() == 0, m.Store.CanRestore(id, role.TopicID):
		m.evict(id)
		return m.Store.SetAside(id, logformat.AsideDisplaced, reason)
	case log.TopicID().IsZero():
		return olderThanLog(role.Leadership.LeaderEpoch, log.LatestEpoch())
	}
	return &FaultError{Fault: meta.OtherTopicID, cause: meta.Refuse(kerr.InconsistentTopicID, "The log of %s is not served: %s.", id, reason)}
}

// isOfAnotherTopic says why a log on disk seems to be that of another topic of the same name, if it does.
func (d Role) isOfAnotherTopic(log *storage.Log) (reason string, foreign bool) {
	if id := log.TopicID(); id.Conflicts(d.TopicID) {
		return fmt.Sprintf("it has topic id %s, and the topic has %s", id, d.TopicID), true
	} else if !id.IsZero() || d.TopicID.IsZero() || log.LogEndOffset() == 0 {
		return "", false
	}
	return "it has no topic id, and its records are older than the topic", log.LatestEpoch() > d.Leadership.LeaderEpoch || d.isFirst()
}

// mayRecopy reports whether a failed log may be replaced by a copy of the leader's, and counts that it is.
// The leader epoch must be later than the log's last: in that one the leader may still propose the replica for what the old log held.
func (m *Manager) mayRecopy(role Role) bool {
	if p := m.hosted(role.ID); p != nil {
		if source, _ := p.Source(); role.Leadership.LeaderEpoch <= source.Epoch && !p.TopicID().Conflicts(role.TopicID) {
			return false
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !role.isFirst() && !role.copiesFromLeader(m.Self) || m.recopies[role.ID] >= recopiesMax {
		return false
	}
	m.recopies[role.ID]++
	return true
}

// openLog finds the partition's log. In place of none, or of an empty one, it brings back one that was set aside if it can.
// A replica that only copies the leader does not: nobody would compare its log, and it would be cut to match the leader's.
func (m *Manager) openLog(role Role) (log *storage.Log, restored bool, err error) {
	id, topicID := role.ID, role.TopicID
	if log = m.Store.Log(id); log == nil && !role.New && m.Store.MayLackLogs() {
		m.noteAbsent(id.Topic)
		if !role.copiesFromLeader(m.Self) {
			return nil, false, &FaultError{Fault: meta.LogMissing, cause: meta.Refuse(kerr.KafkaStorageError,
				"The log of %s is not on this broker's disks, one of which was empty or incomplete at its start.", id)}
		}
	}
	if (log == nil || log.LogEndOffset() == 0) && !role.copiesFromLeader(m.Self) && m.Store.CanRestore(id, topicID) {
		m.evict(id)
		log, err = m.Store.Restore(id, topicID)
		return log, true, err
	}
	if log == nil {
		log, err = m.Store.Create(id, topicID)
	}
	return log, false, err
}
