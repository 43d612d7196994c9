package decide

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/rules"
)

// Throttle is what the jobs want set on a broker or on a topic.
type Throttle struct {
	job.Throttled
	BytesPerSecond          int64 // of a broker
	rules.ThrottledReplicas       // of a topic
}

// Digest tells one throttle from another of the same Hold.
func (t Throttle) Digest() string {
	sum := sha256.Sum256(fmt.Append(nil, t.BytesPerSecond, t.Leaders, t.Followers))
	return fmt.Sprintf("%x", sum[:8])
}

// Lift ends a throttle.
type Lift struct {
	job.Throttled
	Restore bool // put back the earlier settings; otherwise leave them as they are
}

// ThrottlesRead takes in what earlier controllers have set for jobs, by digest. Once the jobs
// are known, whatever they no longer want is lifted.
func (s *State) ThrottlesRead(held map[job.Throttled]string) {
	s.jobs.held, s.jobs.due, s.jobs.throttlesStale = maps.Clone(held), true, true
}

// saveThrottles writes only what the jobs want differently, so a setting changed by hand lasts until then.
func (s *State) saveThrottles() {
	if !s.jobs.throttlesStale {
		return
	}
	s.jobs.throttlesStale = false
	wanted, preserved := map[job.Throttled]Throttle{}, map[job.Throttled]Throttle{}
	for _, j := range s.jobs.active {
		if len(j.open) > 0 {
			s.addThrottles(wanted, j)
		} else if j.Spec.PreserveThrottles {
			s.addThrottles(preserved, j)
		}
	}
	s.jobs.throttles = wanted
	var write SaveThrottles
	for _, hold := range sortedThrottled(s.jobs.held) {
		if _, stays := wanted[hold]; !stays {
			_, preserve := preserved[hold]
			gone := hold.Topic != "" && s.topicsByID[hold.TopicID] == nil // its name may be another topic's by now
			write.Lift = append(write.Lift, Lift{Throttled: hold, Restore: !preserve && !gone})
		}
	}
	held := make(map[job.Throttled]string, len(wanted))
	for _, hold := range sortedThrottled(wanted) {
		if held[hold] = wanted[hold].Digest(); held[hold] != s.jobs.held[hold] {
			write.Set = append(write.Set, wanted[hold])
		}
	}
	if s.jobs.held = held; len(write.Set)+len(write.Lift) > 0 {
		s.write(write)
	}
}

// addThrottles covers the whole plan for as long as the job runs, so that settings change seldom.
// A broker has one rate for all its moves; the lowest keeps the promise of every job.
func (s *State) addThrottles(throttles map[job.Throttled]Throttle, j *activeJob) {
	limit := func(hold job.Throttled, rate int64) {
		if before := throttles[hold].BytesPerSecond; rate > 0 && (before == 0 || rate < before) {
			throttles[hold] = Throttle{Throttled: hold, BytesPerSecond: rate}
		}
	}
	for _, move := range j.Plan {
		p := s.partitionOf(move)
		if p == nil {
			continue
		}
		for _, dir := range move.LogDirs {
			limit(job.Throttled{Broker: dir.Broker, LogDirs: true}, j.Spec.LogDirBytesPerSecond)
		}
		if j.Spec.BytesPerSecond == 0 {
			continue
		}
		topic := Throttle{Throttled: job.Throttled{Topic: p.ID.Topic, TopicID: p.TopicID}}
		topic.ThrottledReplicas = throttles[topic.Throttled].ThrottledReplicas
		for _, id := range topic.Add(p.ID.Index, move.From, move.To) {
			throttles[topic.Throttled] = topic
			limit(job.Throttled{Broker: id}, j.Spec.BytesPerSecond)
		}
	}
}

func sortedThrottled[T any](holds map[job.Throttled]T) []job.Throttled {
	return slices.SortedFunc(maps.Keys(holds), func(a, b job.Throttled) int { return strings.Compare(a.String(), b.String()) })
}
