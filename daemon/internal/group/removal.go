package group

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

const (
	consumerProtocolType = "consumer"
	endOfTime            = meta.Timestamp(math.MaxInt64)
)

// topicsOf reads a consumer's subscription, sorted. Every version starts with the same two fields.
func (g *group) topicsOf(m *member) (topics []string, known bool) {
	if g.protocolType != consumerProtocolType {
		return nil, false
	}
	name := g.protocol
	if !m.supports(name) { // none has been elected yet
		name = m.protocols[0].Name
	}
	reader := kbin.Reader{Src: m.subscription(name)}
	reader.Int16()
	for count := reader.ArrayLen(); count > 0 && reader.Ok(); count-- {
		topics = append(topics, reader.String())
	}
	slices.Sort(topics)
	return topics, reader.Ok()
}

// inUse returns the test of whether some member may be reading a topic.
func (g *group) inUse() func(topic string) bool {
	subscribed := map[string]bool{}
	for _, m := range g.members {
		topics, known := g.topicsOf(m)
		if !known {
			return func(string) bool { return true }
		}
		for _, topic := range topics {
			subscribed[topic] = true
		}
	}
	return func(topic string) bool { return subscribed[topic] }
}

// tombstones covers the offsets, committed or pending, of the partitions that are to go.
func (g *group) tombstones(goes func(meta.PartitionID) bool) (records []record.Record) {
	for _, partition := range g.offsets.Partitions() {
		if goes(partition) {
			records = append(records, offsetTombstone(g.id, partition))
		}
	}
	return records
}

// erase writes tombstones, and what must precede them: in one batch, and so all or none, unless no batch can hold them.
func (m *machine) erase(tombstones []record.Record) error {
	err := m.host.Write(tombstones...)
	if half := len(tombstones) / 2; half > 0 && meta.ErrorCode(err) == kerr.MessageTooLarge.Code {
		if err = m.erase(tombstones[:half]); err == nil {
			err = m.erase(tombstones[half:])
		}
	}
	return err
}

func (m *machine) deleteGroup(id string) error {
	g := m.groups[id]
	switch {
	case g == nil:
		return kerr.GroupIDNotFound
	case g.state != empty:
		return kerr.NonEmptyGroup
	}
	if err := m.erase(append(g.tombstones(func(meta.PartitionID) bool { return true }), generationTombstone(id))); err != nil {
		return err
	}
	g.deadline.clear()
	for pending := range g.pendingMembers {
		g.removePendingMember(pending)
	}
	return nil
}

// deleteOffsets returns the partitions that it spared because members read them.
func (m *machine) deleteOffsets(id string, partitions []meta.PartitionID) (spared map[meta.PartitionID]bool, err error) {
	g := m.groups[id]
	switch {
	case g == nil:
		return nil, kerr.GroupIDNotFound
	case g.state != empty && g.protocolType != consumerProtocolType:
		return nil, kerr.NonEmptyGroup
	}
	inUse, removed, spared := g.inUse(), map[meta.PartitionID]bool{}, map[meta.PartitionID]bool{}
	for _, partition := range partitions {
		if inUse(partition.Topic) {
			spared[partition] = true
		} else {
			removed[partition] = true
		}
	}
	return spared, m.erase(g.tombstones(func(p meta.PartitionID) bool { return removed[p] }))
}

func (m *machine) expireNowAndThen() {
	m.host.After(m.settings().Offsets.RetentionCheckInterval, func() {
		for _, g := range m.sortedGroups() {
			if err := g.expire(); err != nil {
				m.log.Warn("expired offsets stay until the next check", "group", g.id, "error", err)
				break
			}
		}
		m.expireNowAndThen()
	})
}

// expire removes the offsets that nobody has had a use for throughout the retention, and an empty group along with its last.
func (g *group) expire() error {
	if g.state == joining || g.state == syncing {
		return nil
	}
	now, retention := meta.Timestamp(g.host.Now().UnixMilli()), meta.Timestamp(g.settings().Offsets.Retention.Milliseconds())
	inUse := g.inUse()
	tombstones := g.tombstones(func(partition meta.PartitionID) bool {
		offset, _ := g.offsets.Get(partition)
		switch {
		case isKept(partition):
			return now-offset.CommittedAt >= meta.Timestamp(g.settings().DeletedTopicRetention().Milliseconds())+keptMarginMillis
		case inUse(partition.Topic) || g.offsets.IsPending(partition):
			return false
		case offset.ExpiresAt != meta.NoTimestamp:
			return now >= offset.ExpiresAt
		case g.state == empty:
			return now-max(offset.CommittedAt, g.emptiedAt) >= retention
		}
		return now-offset.CommittedAt >= retention
	})
	expired := len(tombstones)
	if g.state == empty && g.stored != nil && expired == len(g.offsets.Partitions()) && len(g.pendingMembers) == 0 {
		tombstones = append(tombstones, generationTombstone(g.id))
	}
	err := g.erase(tombstones)
	if err == nil && expired > 0 {
		g.log.Info("removed offsets that were unused for offsets.retention.minutes", "group", g.id, "offsets", expired)
	}
	return err
}
