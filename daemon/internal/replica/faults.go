package replica

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// FaultError is why a replica does not play its full part.
type FaultError struct {
	Fault meta.ReplicaFault
	Epoch meta.LeaderEpoch // with LogRestored or StaleEpoch, the latest that the replica has seen
	cause error
}

func (e *FaultError) Error() string { return e.cause.Error() }
func (e *FaultError) Unwrap() error { return e.cause }

// faultOf returns nil for an error that says nothing of the replica, and for none.
func faultOf(err error) *FaultError {
	if fault, ok := errors.AsType[*FaultError](err); ok {
		return fault
	}
	if errors.Is(err, kerr.KafkaStorageError) {
		return &FaultError{Fault: meta.LogFailed, cause: err}
	}
	return nil
}

func olderThanLog(epoch, written meta.LeaderEpoch) error {
	return &FaultError{Fault: meta.StaleEpoch, Epoch: written, cause: meta.Refuse(kerr.StaleControllerEpoch,
		"Leader epoch %d is older than the log's %d. If ZooKeeper was restored from a backup, "+
			"raise leader_epoch in the partition's state znode above that and delete /controller.", epoch, written)}
}

var errDiskFull = &FaultError{Fault: meta.DiskFull, cause: meta.Refuse(kerr.KafkaStorageError, "Its log directory is full.")}

// Fault returns what is wrong with an assigned partition, or nil.
func (m *Manager) Fault(id meta.PartitionID) *FaultError {
	m.mu.RLock()
	fault, partition := m.assigned.Get(id), m.partitions.Get(id)
	m.mu.RUnlock()
	if fault == nil && partition != nil && partition.log.DiskFull() {
		return errDiskFull
	}
	return fault
}

// faultReportsMax bounds the reports of replicas that serve. The others are all told, or they would be counted on.
const faultReportsMax = 10_000

// FaultReports lists what is wrong with the broker's replicas: first what keeps them from serving, then the rest.
func (m *Manager) FaultReports() []meta.FaultReport {
	faults := map[meta.PartitionID]*FaultError{}
	for _, id := range m.assignedIDs() {
		if fault := m.Fault(id); fault != nil {
			faults[id] = fault
		}
	}
	// The controller gives out no roles, and shows no id, while a topic's id is in question.
	for _, topic := range m.View.Cluster().Topics() {
		if !topic.ID.IsZero() {
			continue
		}
		for _, log := range m.Store.LogsOf(topic.Name) {
			if !log.TopicID().IsZero() && !m.isAssigned(log.ID()) {
				faults[log.ID()] = &FaultError{Fault: meta.OtherTopicID, cause: fmt.Errorf("the topic has no id, and this log has %s", log.TopicID())}
			}
		}
	}
	var reports []meta.FaultReport
	for _, id := range slices.SortedFunc(maps.Keys(faults), meta.PartitionID.Compare) {
		reports = append(reports, meta.FaultReport{Topic: id.Topic, Partition: id.Index, Fault: faults[id].Fault.String(), Detail: faults[id].Error()})
	}
	serving := m.Store.FaultReports(time.Now())
	return append(reports, serving[:min(len(serving), faultReportsMax)]...)
}

// RefusedLeaderships lists the partitions that clients are told this broker leads, and that it does not serve.
func (m *Manager) RefusedLeaderships() (refused []meta.PartitionID) {
	cluster := m.View.Cluster()
	m.mu.RLock()
	defer m.mu.RUnlock()
	for id, fault := range m.assigned.All() {
		if fault == nil {
			continue
		}
		if state, known := cluster.Partition(id); known && state.Leader == m.Self {
			refused = append(refused, id)
		}
	}
	slices.SortFunc(refused, meta.PartitionID.Compare)
	return refused
}

// noteAnswer records that the partition is assigned here, and how its role was met.
func (m *Manager) noteAnswer(id meta.PartitionID, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.assigned.Set(id, faultOf(err))
}

func (m *Manager) isAssigned(id meta.PartitionID) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	_, assigned := m.assigned.Lookup(id)
	return assigned
}

func (m *Manager) assignedIDs() []meta.PartitionID {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.assigned.IDs()
}

func (m *Manager) unassign(id meta.PartitionID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.assigned.Delete(id)
}

// AccountForLogs ends the caution about missing logs, once every partition that the metadata gives this broker has one.
func (m *Manager) AccountForLogs() error {
	cluster := m.View.Cluster()
	if _, told := cluster.Broker(m.Self); !told || !m.Store.MayLackLogs() {
		return nil
	}
	// Kafka's controller sends roles before the metadata of their partitions, so the metadata may be incomplete.
	for _, id := range m.assignedIDs() {
		if _, known := cluster.Partition(id); !known {
			return nil
		}
	}
	for _, topic := range cluster.Topics() {
		for _, p := range topic.Partitions {
			if slices.Contains(p.Replicas, int32(m.Self)) && m.hosted(meta.PartitionID{Topic: topic.Name, Index: p.Index}) == nil {
				return nil
			}
		}
	}
	m.lackedLogs.Store(true)
	return m.Store.AllLogsAccountedFor()
}
