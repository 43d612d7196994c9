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

// Directive is the controller's word on one partition.
type Directive struct {
	ID         meta.PartitionID
	TopicID    meta.TopicID
	Assignment meta.Assignment
	Leadership meta.Leadership
	ELR        []meta.BrokerID // the eligible leader replicas
	New        bool            // the replica has just been created
	// KeepTruncated says that the leader may lack acknowledged records, so what a follower cuts is set aside.
	KeepTruncated bool
}

// Dismissal tells this broker to stop serving a partition.
type Dismissal struct {
	ID          meta.PartitionID
	LeaderEpoch meta.LeaderEpoch // negative: whatever the partition's epoch is
	Delete      bool
}

// Outcome is the result of a Directive or a Dismissal.
type Outcome struct {
	Partition *Partition // nil if there is none
	Err       error
}

// UnfamiliarTopics names the topics that are not known to have a log here already.
func (m *Manager) UnfamiliarTopics(directives []Directive) []string {
	var topics []string
	for _, directive := range directives {
		if log := m.Store.Log(directive.ID); log == nil || log.TopicID() != directive.TopicID {
			topics = append(topics, directive.ID.Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Assume takes up the roles that the controller has decided on, creating logs as needed.
func (m *Manager) Assume(directives []Directive) []Outcome {
	return direct(m, directives, func(d Directive) meta.PartitionID { return d.ID }, m.assume)
}

// Dismiss stops serving partitions, and deletes the logs that it is told to.
func (m *Manager) Dismiss(dismissals []Dismissal) []Outcome {
	return direct(m, dismissals, func(d Dismissal) meta.PartitionID { return d.ID }, m.dismiss)
}

// Unnamed returns a dismissal for each assigned partition that a complete list of directives leaves out.
// Those were taken away while this broker was not listening. Their logs stay.
func (m *Manager) Unnamed(directives []Directive) []Dismissal {
	named := make(map[meta.PartitionID]bool, len(directives))
	for _, directive := range directives {
		named[directive.ID] = true
	}
	var dismissals []Dismissal
	m.mu.RLock()
	defer m.mu.RUnlock()
	for id := range m.assigned {
		if !named[id] {
			dismissals = append(dismissals, Dismissal{ID: id, LeaderEpoch: meta.NoLeaderEpoch})
		}
	}
	return dismissals
}

// direct carries out orders side by side, which is safe because no two may name the same partition.
func direct[Order any](m *Manager, orders []Order, subject func(Order) meta.PartitionID, carryOut func(Order) (*Partition, error)) []Outcome {
	m.directing.Lock()
	defer m.directing.Unlock()
	outcomes := make([]Outcome, len(orders))
	named := make(map[meta.PartitionID]bool, len(orders))
	workers := routine.NewGroup(diskConcurrency)
	for i, order := range orders {
		id := subject(order)
		if named[id] || id.Index < 0 || meta.CheckTopicName(id.Topic) != nil {
			outcomes[i].Err = meta.Refuse(kerr.InvalidRequest, "Partition %q is named twice or cannot exist.", id)
			continue
		}
		named[id] = true
		workers.Go(func() error {
			m.ordersBusy.Add(1)
			defer m.ordersDone.Add(1)
			defer m.ordersBusy.Add(-1)
			outcomes[i].Err = routine.Contain(func() (err error) {
				outcomes[i].Partition, err = carryOut(order)
				return err
			})
			if outcomes[i].Err != nil {
				return fmt.Errorf("%s: %w", id, outcomes[i].Err)
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		m.Log.Warn("not all of the controller's orders were carried out", "first", err)
	}
	return outcomes
}

func (m *Manager) assume(directive Directive) (*Partition, error) {
	if !slices.Contains(directive.Assignment.Replicas, m.Self) {
		return nil, meta.Refuse(kerr.UnknownTopicOrPartition, "Broker %d is not among the replicas %v.", m.Self, directive.Assignment.Replicas)
	}
	partition, err := m.host(directive)
	if err != nil {
		partition = m.suspend(directive.ID)
	} else {
		err = partition.assume(directive)
	}
	m.noteAnswer(directive.ID, err)
	if fault := faultOf(err); fault != nil && fault.Fault == meta.LogMissing && directive.Leadership.Leader == meta.NoBroker {
		// There is no role to refuse, and after an error Kafka's controller would not send the next.
		return partition, nil
	}
	return partition, err
}

// SuspendOffline stops serving the partitions whose log or log directory has failed.
func (m *Manager) SuspendOffline() (outcomes []Outcome) {
	m.directing.Lock()
	defer m.directing.Unlock()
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
		partition.appending.Lock()
		defer partition.appending.Unlock()
		partition.mu.Lock()
		defer partition.mu.Unlock()
		partition.idle()
	}
	return partition
}

func (m *Manager) dismiss(dismissal Dismissal) (*Partition, error) {
	partition := m.hosted(dismissal.ID)
	if partition != nil {
		if err := partition.stop(dismissal.LeaderEpoch); err != nil {
			return partition, err
		}
	}
	m.unassign(dismissal.ID)
	if !dismissal.Delete || m.Store.Log(dismissal.ID) == nil {
		return partition, nil
	}
	m.evict(dismissal.ID)
	return partition, m.Store.Delete(dismissal.ID)
}

// evict forgets a partition whose log is about to go.
func (m *Manager) evict(id meta.PartitionID) {
	m.mu.Lock()
	partition := m.partitions[id]
	delete(m.partitions, id)
	m.mu.Unlock()
	if partition != nil {
		partition.retire()
	}
}
