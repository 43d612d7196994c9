// Package group coordinates consumer groups by Kafka's classic protocol, with static members (KIP-345). Their offsets
// are in package offsets.
//
// The machine does no I/O, reads no clock and takes no lock; package coordinator runs it. What must survive it
// (offsets, and each group's last completed generation) changes only by applying the log. A rebalance in progress is
// memory alone: after a change of coordinator its members are told to join again.
package group

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/meta"
)

// environment is what every machine of a broker is given.
type environment struct {
	settings func() *config.Broker
	uniqueID func() string
	log      *slog.Logger
	// audit, unless nil, has the topics looked up elsewhere, and calls forget in a later turn with those that are gone.
	audit func(m *machine, topics []string, forget func(gone map[string]meta.TopicID)) (cancel func())
	// nameOf, unless nil, finds a topic in the metadata, or returns "".
	nameOf func(meta.TopicID) string
}

// machine holds the groups of one partition of the offsets topic.
type machine struct {
	environment
	host coordinator.Host

	groups map[string]*group
	// transactions finds the groups in which a producer may have offsets pending.
	transactions map[meta.ProducerID]map[string]bool
	applied      meta.Offset // the position of the latest entry
	skipped      int         // records of kinds that the classic protocol does not have
	stopAudit    func()
	keptNames    map[string]bool // those under which offsets of deleted topics have been kept
}

func newMachine(env environment, host coordinator.Host) *machine {
	return &machine{
		environment: env, host: host, groups: map[string]*group{}, transactions: map[meta.ProducerID]map[string]bool{}, keptNames: map[string]bool{},
	}
}

// Apply implements coordinator.Machine.
func (m *machine) Apply(entry coordinator.Entry) error {
	m.applied = entry.Offset
	if entry.Marker != nil {
		m.endTransaction(entry.Producer, entry.Marker.Commit)
		return nil
	}
	switch kindOf(entry.Key) {
	case offsetKind:
		return m.applyOffset(entry)
	case generationKind:
		return m.applyGeneration(entry)
	}
	m.skipped++
	return nil
}

func (m *machine) applyOffset(entry coordinator.Entry) error {
	id, partition, offset, err := decodeOffset(entry.Record)
	if err != nil {
		return err
	}
	g := m.groupOrNew(id)
	if offset == nil {
		g.offsets.Remove(partition)
		g.dropIfVacant()
		return nil
	}
	g.offsets.Put(entry.Producer, partition, *offset)
	if isKept(partition) {
		m.keptNames[partition.Topic] = true
	}
	if entry.Producer != meta.NoProducer {
		if m.transactions[entry.Producer] == nil {
			m.transactions[entry.Producer] = map[string]bool{}
		}
		m.transactions[entry.Producer][id] = true
	}
	return nil
}

func (m *machine) endTransaction(producer meta.ProducerID, commit bool) {
	for id := range m.transactions[producer] {
		if g := m.groups[id]; g != nil {
			g.offsets.EndTransaction(producer, commit)
			g.dropIfVacant()
		}
	}
	delete(m.transactions, producer)
}

func (m *machine) applyGeneration(entry coordinator.Entry) error {
	id, stored, err := decodeGeneration(entry.Record)
	if err != nil {
		return err
	}
	g := m.groupOrNew(id)
	g.stored = stored
	if g.state == empty {
		if stored == nil {
			stored = &kmsg.GroupMetadataValue{}
		}
		g.generation, g.protocolType, g.emptiedAt = stored.Generation, stored.ProtocolType, meta.Timestamp(stored.CurrentStateTimestamp)
		g.dropIfVacant()
	}
	return nil
}

// Start gives the members of each stored generation a full session in which to find their new coordinator.
func (m *machine) Start() {
	if m.skipped > 0 {
		m.log.Warn("ignoring records that are not of classic groups", "partition", meta.PartitionID{Topic: meta.OffsetsTopic, Index: m.host.Partition()}, "records", m.skipped)
	}
	for _, g := range m.sortedGroups() {
		if g.stored != nil && len(g.stored.Members) > 0 {
			g.restore()
		}
	}
	m.expireNowAndThen()
	m.returnOffsetsOfLiveTopics()
	m.removeOffsetsOfDeletedTopics()
}

// Stop implements coordinator.Machine. The runtime answers whoever is still waiting.
func (m *machine) Stop() {
	if m.stopAudit != nil {
		m.stopAudit()
	}
}

func (m *machine) groupOrNew(id string) *group {
	if m.groups[id] == nil {
		m.groups[id] = newGroup(m, id)
	}
	return m.groups[id]
}

func (m *machine) sortedGroups() []*group {
	groups := make([]*group, 0, len(m.groups))
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		groups = append(groups, m.groups[id])
	}
	return groups
}
