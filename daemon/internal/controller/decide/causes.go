package decide

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// A decision says what led to each change, so that one failure is one event in the history, however many partitions it
// touches. Only the cause is made here. Listing the partitions under it is left to another goroutine.

// OnBehalfOf attributes to an actor the changes that act makes.
func (s *State) OnBehalfOf(actor *events.Actor, act func()) {
	s.actor = actor
	act()
	s.actor = nil
}

// newCause adds an event to the decision, for changes to point to.
func (s *State) newCause(kind events.Kind, brokers []meta.BrokerID, summary string) *events.Event {
	cause := &events.Event{Kind: kind, Brokers: brokers, Summary: summary}
	s.pending.Causes = append(s.pending.Causes, cause)
	return cause
}

// because attributes changes to a cause until end is called.
func (s *State) because(cause *events.Event) (end func()) {
	outer := s.cause
	s.cause = cause
	return func() { s.cause = outer }
}

// brokerCauses makes one cause for the brokers that have done the same thing, and returns them by broker. While a term
// begins there are none, since the brokers have done nothing but be found.
func (s *State) brokerCauses(done map[meta.BrokerID]string) map[meta.BrokerID]*events.Event {
	causes := map[meta.BrokerID]*events.Event{}
	for _, alike := range meta.GroupBy(slices.Sorted(maps.Keys(done)), func(id meta.BrokerID) string { return done[id] }) {
		cause := s.cause
		if cause == nil {
			cause = s.newCause(events.Broker, alike, meta.NameBrokers(alike)+" "+done[alike[0]])
		}
		for _, id := range alike {
			causes[id] = cause
		}
	}
	return causes
}

// causeAmong picks the cause that explains a partition best: its leader's, or else that of its first replica with one.
func causeAmong(causes map[meta.BrokerID]*events.Event, p *partition) *events.Event {
	cause := causes[p.Leader]
	for i := 0; cause == nil && i < len(p.Replicas); i++ {
		cause = causes[p.Replicas[i]]
	}
	return cause
}

// blameMissingBrokers adds to the cause of a term's first decision the brokers that died while nobody was in charge.
func (s *State) blameMissingBrokers() {
	gone := meta.Keep(slices.Sorted(maps.Keys(s.brokers)), func(id meta.BrokerID) bool {
		return !s.brokers[id].live && slices.ContainsFunc(s.brokers[id].hosted, func(p *partition) bool { return p.Leader != meta.NoBroker && slices.Contains(p.ISR, id) })
	})
	if len(gone) > 0 {
		s.cause.Brokers, s.cause.Summary = slices.Concat(gone, s.cause.Brokers), meta.NameBrokers(gone)+" stopped answering, and "+s.cause.Summary
	}
}

// DirsChanged takes in how a broker says that its log directories were and are, for the event that DisksChanged leads to.
func (s *State) DirsChanged(id meta.BrokerID, before, after map[string]string) {
	if b := s.brokers[id]; b != nil && b.live && len(after) > 0 {
		if b.dirsAfter == nil {
			b.dirsBefore, b.dirsAfter = map[string]string{}, map[string]string{}
		}
		maps.Copy(b.dirsBefore, before)
		maps.Copy(b.dirsAfter, after)
	}
}

// diskCause is nil if the broker has nothing new to say.
func (s *State) diskCause(b *broker, reports []ReplicaReport) *events.Event {
	var news []string
	for _, dir := range slices.Sorted(maps.Keys(b.dirsAfter)) {
		state, _, _ := strings.Cut(b.dirsAfter[dir], ":")
		news = append(news, fmt.Sprintf("log directory %s of broker %d is %s", dir, b.ID, state))
	}
	if len(news) == 0 && len(reports) > 0 {
		faults := meta.Map(reports, func(r ReplicaReport) string { return r.Fault.String() })
		slices.Sort(faults)
		news = []string{fmt.Sprintf("broker %d reported the faults of its replicas: %s", b.ID, strings.Join(slices.Compact(faults), ", "))}
	}
	if len(news) == 0 {
		return nil
	}
	cause := s.newCause(events.Disk, []meta.BrokerID{b.ID}, strings.Join(news, "; "))
	cause.Before, cause.After, b.dirsBefore, b.dirsAfter = b.dirsBefore, b.dirsAfter, nil, nil
	return cause
}

// jobMoving returns the latest job that has yet to finish with the partition, or zero.
func (s *State) jobMoving(p *partition) job.ID {
	for _, j := range slices.Backward(s.jobs.active) {
		if i, found := j.Plan.Find(p.ID); found && j.Status.Moves[i].Open() {
			return j.ID
		}
	}
	return 0
}
