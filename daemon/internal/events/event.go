// Package events is the vocabulary of a cluster's history: what an event says, the notes that carry events through
// ZooKeeper, the journal that keeps them on a broker's disk, and the search of both. Package history moves them along.
//
// Invariants:
//   - No event holds a secret. Whoever makes one leaves them out.
//   - ZooKeeper numbers the notes without holes, so a reader can tell exactly where some are missing.
//
// It takes no locks.
package events

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// Kind says what an event is about. Kinds are stored, so never respell them.
type Kind string

// The kinds.
const (
	Leader     Kind = "leader"
	ISR        Kind = "isr"
	Move       Kind = "move"
	Broker     Kind = "broker"
	Controller Kind = "controller"
	Disk       Kind = "disk"
	Job        Kind = "job"
	State      Kind = "state" // what operators want of brokers, and rolling restarts
	Balancer   Kind = "balancer"
	Topic      Kind = "topic"
	Config     Kind = "config"
	ACL        Kind = "acl"
	User       Kind = "user"
	Quota      Kind = "quota"
	Offsets    Kind = "offsets"
	Records    Kind = "records"
	// Gap stands where events are, or may be, missing.
	Gap Kind = "gap"
)

// Kinds lists them all.
var Kinds = []Kind{Leader, ISR, Move, Broker, Controller, Disk, Job, State, Balancer, Topic, Config, ACL, User, Quota, Offsets, Records, Gap}

// Hidden takes the place of a secret value.
const Hidden = "(hidden)"

// Event is one thing that happened. Its JSON form is what ZooKeeper and the journals hold.
type Event struct {
	// ID is shared by the parts of an event that is too large for one note, which Part numbers from 0.
	// It also lets readers drop a note that was stored twice.
	ID   string `json:"id"`
	Part int    `json:"part,omitempty"`

	Time time.Time `json:"time,omitzero"` // zero for the moment that ZooKeeper stored it
	Kind Kind      `json:"kind"`
	// Summary names no topic but Topic, since a reader may be allowed to see only some of the Changes.
	Summary string `json:"summary"`
	Actor   *Actor `json:"actor,omitempty"` // nil if the cluster acted by itself

	Brokers []meta.BrokerID `json:"brokers,omitempty"`
	Topic   string          `json:"topic,omitempty"`
	Group   string          `json:"group,omitempty"`

	// Before and After hold only what changed. A key that one of them lacks was added or removed.
	Before  map[string]string `json:"before,omitempty"`
	After   map[string]string `json:"after,omitempty"`
	Changes []Change          `json:"changes,omitempty"`
	Omitted int               `json:"omitted,omitempty"` // partitions that a search was asked to leave out
}

// Change is the same thing happening to any number of partitions. A request that has yet to be acted on has only Partitions.
type Change struct {
	Before     *Placement         `json:"before,omitempty"`
	After      *Placement         `json:"after,omitempty"`
	Reason     string             `json:"reason,omitempty"`
	PassedOver []rules.PassedOver `json:"passed_over,omitempty"`
	Partitions map[string][]int32 `json:"partitions"` // by topic
}

// Placement is a partition's brokers at one moment.
type Placement struct {
	Leader   meta.BrokerID   `json:"leader"`
	Replicas []meta.BrokerID `json:"replicas"`
	ISR      []meta.BrokerID `json:"isr"`
}

// Asked is the Changes of a request about these partitions.
func Asked(partitions []meta.PartitionID) []Change {
	change := Change{Partitions: map[string][]int32{}}
	for _, id := range partitions {
		change.Partitions[id.Topic] = append(change.Partitions[id.Topic], id.Index)
	}
	return []Change{change}
}

// Has reports whether the change is to that partition, among others.
func (c Change) Has(id meta.PartitionID) bool {
	return slices.Contains(c.Partitions[id.Topic], id.Index)
}

// alters reports whether the change is to a leader, to an ISR or to replicas, as kind asks.
func (c Change) alters(kind Kind) bool {
	if c.Before == nil || c.After == nil {
		return false
	}
	return kind == Leader && c.Before.Leader != c.After.Leader ||
		kind == ISR && !slices.Equal(c.Before.ISR, c.After.ISR) ||
		kind == Move && !slices.Equal(c.Before.Replicas, c.After.Replicas)
}

// affects reports whether the broker gains or loses a part in the partitions.
func (c Change) affects(id meta.BrokerID) bool {
	if c.Before == nil || c.After == nil {
		return false
	}
	return (c.Before.Leader == id) != (c.After.Leader == id) ||
		slices.Contains(c.Before.ISR, id) != slices.Contains(c.After.ISR, id) ||
		slices.Contains(c.Before.Replicas, id) != slices.Contains(c.After.Replicas, id)
}

// KeepTopics leaves, of the Changes, the topics that pass.
func (e *Event) KeepTopics(passes func(topic string) bool) {
	e.Changes = slices.DeleteFunc(e.Changes, func(c Change) bool {
		maps.DeleteFunc(c.Partitions, func(topic string, _ []int32) bool { return !passes(topic) })
		return len(c.Partitions) == 0
	})
}

// keepPartitions leaves the first so many in the Changes, and counts the rest.
func (e *Event) keepPartitions(count int) {
	e.Changes = slices.DeleteFunc(e.Changes, func(c Change) bool {
		for _, topic := range slices.Sorted(maps.Keys(c.Partitions)) {
			kept := min(len(c.Partitions[topic]), count)
			count, e.Omitted = count-kept, e.Omitted+len(c.Partitions[topic])-kept
			if c.Partitions[topic] = c.Partitions[topic][:kept]; kept == 0 {
				delete(c.Partitions, topic)
			}
		}
		return len(c.Partitions) == 0
	})
}

// Changed sets Before and After to where two sets of values differ, and reports whether they do.
func (e *Event) Changed(before, after map[string]string) bool {
	only := func(these, others map[string]string) map[string]string {
		these = maps.Clone(these)
		maps.DeleteFunc(these, func(key, value string) bool {
			other, has := others[key]
			return has && other == value
		})
		return these
	}
	e.Before, e.After = only(before, after), only(after, before)
	return len(e.Before)+len(e.After) > 0
}

// textBytesMax bounds any one text that a client has chosen.
const textBytesMax = 1000

// Clip shortens a text that is longer than anyone would read.
func Clip(text string) string {
	if len(text) <= textBytesMax {
		return text
	}
	return strings.ToValidUTF8(text[:textBytesMax], "") + "…"
}

func newID() string { return rand.Text()[:12] }
