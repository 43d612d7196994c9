package replica

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage"
)

// diskConcurrency is how many logs are created or deleted at once.
const diskConcurrency = 8

// Directive is the controller's word on one partition.
type Directive struct {
	ID         meta.PartitionID
	TopicID    meta.TopicID
	Assignment meta.Assignment
	Leadership meta.Leadership
	New        bool // the replica has just been created
}

// disowns says why a log on disk is that of an earlier topic of the same name, if it is.
func (d Directive) disowns(log *storage.Log) (reason string, foreign bool) {
	switch id := log.TopicID(); {
	case id.Conflicts(d.TopicID):
		return fmt.Sprintf("it belongs to topic id %s, and the topic of that name now has id %s", id, d.TopicID), true
	case !id.IsZero() || d.TopicID.IsZero() || log.EndOffset() == 0:
		return "", false
	}
	older := log.LatestEpoch() > d.Leadership.LeaderEpoch || d.New && d.Leadership.LeaderEpoch == 0
	return "it has no topic id, and its records are older than the topic of that name", older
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

// Unnamed returns a dismissal for each hosted partition that a complete list of directives leaves out.
// Those were taken away while this broker was not listening. Their logs stay.
func (m *Manager) Unnamed(directives []Directive) []Dismissal {
	named := make(map[meta.PartitionID]bool, len(directives))
	for _, directive := range directives {
		named[directive.ID] = true
	}
	var dismissals []Dismissal
	for _, partition := range m.all() {
		if !named[partition.ID()] {
			dismissals = append(dismissals, Dismissal{ID: partition.ID(), LeaderEpoch: meta.NoLeaderEpoch})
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
	if err := m.Store.CheckOnline(directive.ID, directive.New); err != nil {
		return m.suspend(directive.ID), err
	}
	partition, err := m.host(directive)
	if err != nil {
		return nil, err
	}
	return partition, partition.assume(directive.Assignment, directive.Leadership)
}

// SuspendOffline stops serving the partitions whose log directory has failed.
func (m *Manager) SuspendOffline() (outcomes []Outcome) {
	m.directing.Lock()
	defer m.directing.Unlock()
	for _, partition := range m.all() {
		if err := m.Store.CheckOnline(partition.ID(), false); err != nil {
			outcomes = append(outcomes, Outcome{m.suspend(partition.ID()), err})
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

// host returns the partition, on the log that is on disk if that belongs to the same topic, else on a new one.
func (m *Manager) host(directive Directive) (*Partition, error) {
	id, topicID := directive.ID, directive.TopicID
	log := m.Store.Log(id)
	if log != nil {
		if reason, foreign := directive.disowns(log); foreign {
			m.evict(id)
			if err := m.Store.SetAside(id, storage.AsideDisplaced, reason); err != nil {
				return nil, err
			}
			log = nil
		}
	}
	var err error
	if log == nil {
		log, err = m.Store.Create(id, topicID)
	} else if log.TopicID().IsZero() && !topicID.IsZero() {
		err = log.AssignTopicID(topicID)
	}
	if err != nil {
		return nil, err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.partitions[id] == nil {
		m.partitions[id] = newPartition(m, log)
	}
	return m.partitions[id], nil
}

func (m *Manager) dismiss(dismissal Dismissal) (*Partition, error) {
	partition := m.hosted(dismissal.ID)
	if partition != nil {
		if err := partition.stop(dismissal.LeaderEpoch); err != nil {
			return partition, err
		}
	}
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
