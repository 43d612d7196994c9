// Package undelete is what the controller, the brokers and the commands say to each other about deleted topics that
// can still return, and the rule that decides whether one can. It does no I/O.
package undelete

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// Topic is a topic as it was when it was deleted.
type Topic struct {
	Name      string            `json:"topic"`
	ID        string            `json:"topic_id"`
	DeletedAt time.Time         `json:"deleted_at"`
	Until     time.Time         `json:"until"`
	Config    map[string]string `json:"config"`
	Replicas  [][]meta.BrokerID `json:"replicas"` // by partition
	// Behind is, by partition, the replicas that may have lacked acknowledged records.
	Behind map[int32][]meta.BrokerID `json:"behind,omitempty"`
	// NeverLed is the partitions that had no leader yet, and so no record.
	NeverLed    []int32          `json:"never_led,omitempty"`
	LeaderEpoch meta.LeaderEpoch `json:"leader_epoch"` // the highest of any partition
}

// Brokers lists those that held a replica, by id.
func (t Topic) Brokers() []meta.BrokerID {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Replicas...))))
}

// Step is a part of a topic's return.
type Step string

// The steps, in order. Each may be repeated.
const (
	Describe      Step = "describe"
	ReturnLogs    Step = "logs"
	ReturnOffsets Step = "offsets"
)

// Order is the document of UndeleteLogs, which the controller sends to brokers.
type Order struct {
	Step    Step   `json:"step"`
	Topic   string `json:"topic,omitempty"` // empty, with Describe, for every topic
	TopicID string `json:"topic_id,omitempty"`
}

// Log is a broker's log of a deleted topic's partition. It holds all that it held at the deletion.
type Log struct {
	Partition       int32            `json:"partition"`
	LastEpoch       meta.LeaderEpoch `json:"last_epoch"`
	End             meta.Offset      `json:"end"`
	SizeBytes       int64            `json:"size_bytes"`
	OpenTransaction bool             `json:"open_transaction,omitempty"`
}

// Report answers an Order with logs, by topic id.
type Report map[string][]Log

// Listed is an entry of the answer to DescribeDeletedTopics.
type Listed struct {
	Name       string    `json:"topic"`
	ID         string    `json:"topic_id"`
	DeletedAt  time.Time `json:"deleted_at"`
	Until      time.Time `json:"until"`
	Partitions int       `json:"partitions"`
	SizeBytes  int64     `json:"size_bytes"`         // of every replica on a live broker
	Obstacle   string    `json:"obstacle,omitempty"` // why it cannot return now
}

// Change is the document of AlterDeletedTopics. It brings a topic back, unless it purges it.
type Change struct {
	TopicID string `json:"topic_id"`
	Purge   bool   `json:"purge,omitempty"`
}

// Outcome answers a Change.
type Outcome struct {
	// OpenTransactions is the partitions in which a transaction was open at the deletion, and so will never end by itself.
	OpenTransactions []int32 `json:"open_transactions,omitempty"`
}

// Elect gives each partition that had a leader its first state after the return. It refuses unless every one has the
// log of a replica that was in sync, since any other may lack acknowledged records. A broker that is down has no report.
func (t Topic) Elect(reports map[meta.BrokerID]Report) (map[int32]meta.Leadership, error) {
	ends, epoch := map[int32]map[meta.BrokerID]rules.LogEnd{}, t.LeaderEpoch
	for broker, report := range reports {
		for _, log := range report[t.ID] {
			if ends[log.Partition] == nil {
				ends[log.Partition] = map[meta.BrokerID]rules.LogEnd{}
			}
			ends[log.Partition][broker], epoch = rules.LogEnd{LastEpoch: log.LastEpoch, Offset: log.End}, max(epoch, log.LastEpoch)
		}
	}
	states := map[int32]meta.Leadership{}
	for i, replicas := range t.Replicas {
		index := int32(i)
		if slices.Contains(t.NeverLed, index) {
			continue
		}
		inSync := meta.Without(replicas, t.Behind[index]...)
		leader, isr := rules.BestAndEqual(inSync, ends[index])
		if leader == meta.NoBroker {
			return nil, t.lacksLog(index, meta.Keep(inSync, func(id meta.BrokerID) bool { return reports[id] == nil }))
		}
		states[index] = meta.Leadership{Leader: leader, LeaderEpoch: epoch + 1, ISR: isr}
	}
	return states, nil
}

func (t Topic) lacksLog(index int32, silent []meta.BrokerID) error {
	if len(silent) > 0 {
		return meta.Refuse(kerr.ReplicaNotAvailable, "partition %d needs %s, which does not answer; start it and try again", index, meta.NameBrokers(silent[:1]))
	}
	return meta.Refuse(kerr.ReplicaNotAvailable, "no replica that was in sync still has partition %d; its time was up, or its disk failed or ran short", index)
}
