package balancer

import (
	"maps"
	"slices"
	"time"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

const (
	operatorRest = 24 * time.Hour
	// restSustains is how long a partition rests after one of the controller's own moves, in klamm.balancer.sustain.ms.
	restSustains = 8

	// Beyond these a rest is remembered for whole topics, and then for all, so that the memory fits in a znode.
	restingPartitionsMax = 30_000
	restingBytesMax      = 400_000
	// restGrain is the part of a rest by which it may be lengthened, so that moves at about the same time share one entry.
	restGrain = 24
)

// Memory is what the next controller must know too. Its JSON form is what ZooKeeper holds.
type Memory struct {
	PausedBy job.ID    `json:"paused_by,omitempty"` // the latest of its jobs that an operator cancelled
	Rests    []Rest    `json:"rests,omitempty"`
	Last     *Decision `json:"last,omitempty"`
}

// Rest is some partitions that are left alone for a while.
type Rest struct {
	Until time.Time `json:"until"`
	// Topics has no indexes for a topic that rests as a whole, and is empty if all do.
	Topics map[string][]int32 `json:"topics,omitempty"`
}

// Decision is a job that the balancer started.
type Decision struct {
	Time      time.Time   `json:"time"`
	Job       job.ID      `json:"job"`
	Purpose   job.Purpose `json:"purpose"`
	Reason    string      `json:"reason"`
	Moves     int         `json:"moves"`
	CopyBytes int64       `json:"bytes_to_copy"`
}

// Started follows the storing of a Verdict's Next.
func (b *Balancer) Started(now time.Time, id job.ID, plan *Plan) {
	b.Last = new(plan.decision(now, id))
}

func (p *Plan) decision(now time.Time, id job.ID) Decision {
	return Decision{Time: now, Job: id, Purpose: p.Purpose, Reason: p.Reason, Moves: len(p.Moves), CopyBytes: p.CopyBytes}
}

func (r Rest) covers(id meta.PartitionID) bool {
	indexes, named := r.Topics[id.Topic]
	_, listed := slices.BinarySearch(indexes, id.Index)
	return len(r.Topics) == 0 || named && (len(indexes) == 0 || listed)
}

// remember takes in what has happened since the last look.
func (l *look) remember() {
	l.Changed = l.Cancelled > l.PausedBy || len(l.Moved) > 0
	l.PausedBy = max(l.PausedBy, l.Cancelled)
	l.Rests = slices.DeleteFunc(l.Rests, func(r Rest) bool { return !r.Until.After(l.now) })
	for mover, length := range []time.Duration{Controller: restSustains * l.Sustain, Operator: operatorRest} {
		topics := map[string][]int32{}
		for id, by := range l.Moved {
			if by == Mover(mover) {
				topics[id.Topic] = append(topics[id.Topic], id.Index)
			}
		}
		if grain := length / restGrain; len(topics) > 0 {
			l.addRest(Rest{Until: l.now.Add(length + grain).Truncate(grain), Topics: topics})
		}
	}
	if len(l.Moved) > 0 {
		l.boundRests()
	}
}

func (m *Memory) addRest(rest Rest) {
	at := slices.IndexFunc(m.Rests, func(r Rest) bool { return r.Until.Equal(rest.Until) })
	if at < 0 {
		at, m.Rests = len(m.Rests), append(m.Rests, Rest{Until: rest.Until, Topics: map[string][]int32{}})
	} else if len(m.Rests[at].Topics) == 0 {
		return
	}
	for topic, indexes := range rest.Topics {
		if before, named := m.Rests[at].Topics[topic]; !named || len(before) > 0 {
			m.Rests[at].Topics[topic] = slices.Compact(slices.Sorted(slices.Values(append(indexes, before...))))
		}
	}
}

func (m *Memory) boundRests() {
	partitions, nameBytes := 0, 0
	for _, rest := range m.Rests {
		for topic, indexes := range rest.Topics {
			partitions, nameBytes = partitions+len(indexes), nameBytes+len(topic)+len(`"":null,`)
		}
	}
	for i, rest := range m.Rests {
		if nameBytes > restingBytesMax {
			m.Rests[i].Topics = nil
		} else if partitions > restingPartitionsMax {
			for topic := range maps.Keys(rest.Topics) {
				rest.Topics[topic] = nil
			}
		}
	}
}

func (m *Memory) rests(id meta.PartitionID) bool {
	return slices.ContainsFunc(m.Rests, func(rest Rest) bool { return rest.covers(id) })
}
