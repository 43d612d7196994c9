package replica

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
)

// diskConcurrency is how many logs are created or deleted at once.
const diskConcurrency = 8

// Role is one partition of a LeaderAndIsr request.
type Role struct {
	ID         meta.PartitionID
	TopicID    meta.TopicID
	Assignment meta.Assignment
	Leadership meta.Leadership
	ELR        []meta.BrokerID // the eligible leader replicas
	New        bool            // the replica has just been created
	// KeepTruncated says that the leader may lack acknowledged records, so what a follower cuts is set aside.
	KeepTruncated bool
}

// Stop is one partition of a StopReplica request.
type Stop struct {
	ID          meta.PartitionID
	LeaderEpoch meta.LeaderEpoch // negative: whatever the partition's epoch is
	Delete      bool
	Keep        bool // the deleted log belongs to a deleted topic that may return
}

// Outcome is the result of a Role or a Stop.
type Outcome struct {
	Partition *Partition // nil if there is none
	Err       error
}

// UnfamiliarTopics names the topics that are not known to have a log here already.
func (m *Manager) UnfamiliarTopics(roles []Role) []string {
	var topics []string
	for _, role := range roles {
		if log := m.Store.Log(role.ID); log == nil || log.TopicID() != role.TopicID {
			topics = append(topics, role.ID.Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// ApplyLeaderAndISR makes this broker leader or follower of each partition, creating logs as needed.
func (m *Manager) ApplyLeaderAndISR(roles []Role) []Outcome {
	return direct(m, roles, func(d Role) meta.PartitionID { return d.ID }, m.applyRole)
}

// StopReplicas stops serving partitions, and deletes the logs that it is told to.
func (m *Manager) StopReplicas(stops []Stop) []Outcome {
	return direct(m, stops, func(d Stop) meta.PartitionID { return d.ID }, m.stopReplica)
}

// Unnamed returns a Stop for each assigned partition that a complete list of roles leaves out.
// Those were taken away while this broker was not listening. Their logs stay.
func (m *Manager) Unnamed(roles []Role) []Stop {
	var named meta.PartitionMap[bool]
	for _, role := range roles {
		named.Set(role.ID, true)
	}
	var stops []Stop
	for _, id := range m.assignedIDs() {
		if !named.Get(id) {
			stops = append(stops, Stop{ID: id, LeaderEpoch: meta.NoLeaderEpoch})
		}
	}
	return stops
}

// direct carries out orders side by side, which is safe because no two may name the same partition.
func direct[Order any](m *Manager, orders []Order, subject func(Order) meta.PartitionID, carryOut func(Order) (*Partition, error)) []Outcome {
	m.applying.Lock()
	defer m.applying.Unlock()
	outcomes := make([]Outcome, len(orders))
	var named meta.PartitionMap[bool]
	for i, order := range orders {
		id := subject(order)
		if !named.Set(id, true) || id.Index < 0 || meta.CheckTopicName(id.Topic) != nil {
			outcomes[i].Err = meta.Refuse(kerr.InvalidRequest, "Partition %q is named twice or cannot exist.", id)
		}
	}
	if err := routine.ForEach(len(orders), diskConcurrency, func(i int) error {
		outcome := &outcomes[i]
		if outcome.Err != nil {
			return nil
		}
		m.changesBusy.Add(1)
		defer m.changesDone.Add(1)
		defer m.changesBusy.Add(-1)
		if outcome.Err = routine.Contain(func() (err error) {
			outcome.Partition, err = carryOut(orders[i])
			return err
		}); outcome.Err != nil {
			return fmt.Errorf("%s: %w", subject(orders[i]), outcome.Err)
		}
		return nil
	}); err != nil {
		m.Log.Warn("could not apply the controller's request to every partition", "first", err)
	}
	return outcomes
}

func (m *Manager) applyRole(role Role) (*Partition, error) {
	if !slices.Contains(role.Assignment.Replicas, m.Self) {
		return nil, meta.Refuse(kerr.UnknownTopicOrPartition, "Broker %d is not among the replicas %v.", m.Self, role.Assignment.Replicas)
	}
	partition, err := m.host(role)
	if err != nil {
		partition = m.suspend(role.ID)
	} else {
		err = partition.applyRole(role)
	}
	m.noteAnswer(role.ID, err)
	if fault := faultOf(err); fault != nil && fault.Fault == meta.LogMissing && role.Leadership.Leader == meta.NoBroker {
		// There is no role to refuse, and after an error Kafka's controller would not send the next.
		return partition, nil
	}
	return partition, err
}

// SuspendOffline stops serving the partitions whose log or log directory has failed.
func (m *Manager) SuspendOffline() (outcomes []Outcome) {
	m.applying.Lock()
	defer m.applying.Unlock()
	for _, partition := range m.all() {
		if err := m.Store.CheckOnline(partition.ID(), false); err != nil {
			outcomes = append(outcomes, Outcome{m.suspend(partition.ID()), err})
			if m.isAssigned(partition.ID()) {
				m.noteAnswer(partition.ID(), err)
			}
		}
	}
	return outcomes
}

// suspend leaves the partition, if it is hosted, with no role.
func (m *Manager) suspend(id meta.PartitionID) *Partition {
	partition := m.hosted(id)
	if partition != nil {
		_ = partition.stop(meta.NoLeaderEpoch, false) // Only an epoch can be refused.
	}
	return partition
}

func (m *Manager) stopReplica(stop Stop) (*Partition, error) {
	partition := m.hosted(stop.ID)
	if partition != nil {
		if err := partition.stop(stop.LeaderEpoch, false); err != nil {
			return partition, err
		}
	}
	m.unassign(stop.ID)
	log := m.Store.Log(stop.ID)
	if log == nil && m.LackedLogs() { // A new controller sends no role for a replica that it is deleting.
		m.noteAbsent(stop.ID.Topic)
	}
	if !stop.Delete || log == nil {
		return partition, nil
	}
	return partition, m.deleteLog(stop.ID, stop.Keep)
}

func (m *Manager) deleteLog(id meta.PartitionID, keep bool) error {
	m.evict(id)
	if keep {
		return m.Store.DeleteAndKeep(id)
	}
	return m.Store.Delete(id)
}

// evict forgets a partition whose log is about to go.
func (m *Manager) evict(id meta.PartitionID) {
	m.mu.Lock()
	partition := m.partitions.Get(id)
	m.partitions.Delete(id)
	m.mu.Unlock()
	if partition != nil {
		_ = partition.stop(meta.NoLeaderEpoch, true) // Only an epoch can be refused.
	}
}
