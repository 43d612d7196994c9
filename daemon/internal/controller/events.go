package controller

import (
	"slices"
	"strconv"
	"time"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/history"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// record hands a committed decision to the history. Its writes are never modified, so they can be read from there.
func (t *term) record(decision decide.Decision) {
	if size := len(decision.Writes) + len(decision.Causes); size > 0 {
		writes, causes, now := decision.Writes, decision.Causes, time.Now().UTC()
		t.History.RecordLazily(size, func() []events.Event { return describe(writes, causes, now) })
	}
}

// checkHistory has the history say so if it lacks the last decisions before this snapshot.
func (t *term) checkHistory(snapshot decide.Snapshot) {
	var last history.LastDecision
	for _, topic := range snapshot.Topics {
		for index, state := range topic.States {
			if state.Written > last.Written && !state.Damaged {
				last = history.LastDecision{Partition: meta.PartitionID{Topic: topic.Name, Index: int32(index)}, Leadership: state.Leadership, Written: state.Written}
			}
		}
	}
	if last.Written > 0 && t.History != nil {
		t.History.CheckRecorded(last)
	}
}

// description is the events of one decision, in the making.
type description struct {
	events  []*events.Event
	implied map[impliedKey]*events.Event
	changes map[changeKey]int // the place among its event's Changes
	placed  map[*events.Event]bool
	key     []byte // kept for its capacity
}

// impliedKey tells apart the events of changes that have no cause but their reason.
type impliedKey struct {
	summary string
	actor   *events.Actor
}

type changeKey struct {
	event  *events.Event
	change string
}

func describe(writes []decide.Write, causes []*events.Event, now time.Time) (described []events.Event) {
	d := description{implied: map[impliedKey]*events.Event{}, changes: map[changeKey]int{}, placed: map[*events.Event]bool{}}
	for _, write := range writes {
		switch write := write.(type) {
		case decide.SaveLeadership:
			d.addChange(write)
		case decide.RemoveTopic:
			d.place(&events.Event{Kind: events.Topic, Topic: write.Name, Summary: "finished deleting topic " + write.Name})
		case decide.SaveStates:
			for _, event := range intent.Events(write.Former, write.Brokers) {
				if write.Actor == nil {
					d.place(&event)
				}
			}
		case decide.SaveJob:
			if write.Status.Ended {
				d.place(jobEnded(write))
			}
		}
	}
	// Faults that changed nothing are told again to every new controller.
	unplaced := slices.DeleteFunc(slices.Clone(causes), func(e *events.Event) bool { return d.placed[e] || e.Kind == events.Disk && len(e.After) == 0 })
	for _, event := range slices.Concat(unplaced, d.events) {
		event.Time = now
		described = append(described, *event)
	}
	return described
}

func (d *description) place(event *events.Event) {
	if !d.placed[event] {
		d.placed[event], d.events = true, append(d.events, event)
	}
}

func (d *description) addChange(write decide.SaveLeadership) {
	event := write.Cause
	if event == nil {
		implied := impliedEvent(write)
		key := impliedKey{implied.Summary, write.Actor}
		if d.implied[key] == nil {
			d.implied[key] = &implied
		}
		event = d.implied[key]
	}
	d.place(event)
	d.key = appendChangeKey(d.key[:0], write)
	at, known := d.changes[changeKey{event, string(d.key)}]
	if !known {
		at, d.changes[changeKey{event, string(d.key)}], event.Changes = len(event.Changes), len(event.Changes), append(event.Changes, events.Change{
			Before: placementOf(write.Former), After: placementOf(write.PartitionState), Reason: string(write.Reason),
			PassedOver: write.PassedOver, Partitions: map[string][]int32{},
		})
	}
	partitions := event.Changes[at].Partitions
	partitions[write.ID.Topic] = append(partitions[write.ID.Topic], write.ID.Index)
}

// appendChangeKey gives equal keys for equal changes. It runs for every partition of a failover, where fmt would take long.
func appendChangeKey(key []byte, write decide.SaveLeadership) []byte {
	appendIDs := func(ids ...meta.BrokerID) {
		for _, id := range ids {
			key = append(strconv.AppendInt(key, int64(id), 10), ',')
		}
		key = append(key, ';')
	}
	for _, p := range []*decide.PartitionState{write.Former, write.PartitionState} {
		appendIDs(p.Leader)
		appendIDs(p.Replicas...)
		appendIDs(p.ISR...)
	}
	for _, passed := range write.PassedOver {
		appendIDs(passed.Broker)
		key = append(key, passed.Obstacle...)
	}
	return append(key, write.Reason...)
}

func placementOf(p *decide.PartitionState) *events.Placement {
	return &events.Placement{Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR}
}

// electionSummaries has the reasons that explain an election by themselves.
var electionSummaries = map[decide.Reason]string{
	decide.ReasonNew:         "gave new partitions their first leaders",
	decide.ReasonPreferred:   "elected preferred leaders on request",
	decide.ReasonRebalance:   "gave leadership back to preferred replicas",
	decide.ReasonMaintenance: "took leaderships from brokers in maintenance",
	decide.ReasonActivated:   "gave leaderships back to brokers whose maintenance has ended",
	decide.ReasonUnclean:     "elected leaders that were not in sync; records may be lost",
	decide.ReasonBestLog:     "elected the replicas with the best logs after a crash",
	decide.ReasonELR:         "elected eligible leader replicas, since no member of the ISR could lead",
}

func impliedEvent(write decide.SaveLeadership) events.Event {
	e := events.Event{Kind: events.Leader, Actor: write.Actor, Summary: electionSummaries[write.Reason]}
	joined, left := meta.Without(write.ISR, write.Former.ISR...), meta.Without(write.Former.ISR, write.ISR...)
	switch {
	case e.Summary != "":
	case write.Reason == decide.ReasonMove:
		e.Kind, e.Summary = events.Move, moveSummary(write)
	case write.Reason == decide.ReasonProposal && len(left) > 0:
		slices.Sort(left)
		e.Kind, e.Brokers, e.Summary = events.ISR, left, meta.NameBrokers(left)+" fell behind"
	case write.Reason == decide.ReasonProposal && len(joined) > 0:
		slices.Sort(joined)
		e.Kind, e.Brokers, e.Summary = events.ISR, joined, meta.NameBrokers(joined)+" caught up"
	case write.Leader == write.Former.Leader:
		e.Kind, e.Summary = events.ISR, "saved the state of partitions: "+string(write.Reason)
	default:
		e.Summary = "changed leaders: " + string(write.Reason)
	}
	return e
}

func moveSummary(write decide.SaveLeadership) (summary string) {
	switch former := write.Former; {
	case write.Moving():
		summary = "began to move partitions"
	case former.Moving() && !slices.Equal(former.Target(), write.Replicas) && meta.ContainsAll(former.Origin(), write.Replicas):
		summary = "cancelled moves"
	default:
		summary = "finished moving partitions"
	}
	if write.Job != 0 {
		summary += " for job " + write.Job.String()
	}
	return summary
}

func jobEnded(write decide.SaveJob) *events.Event {
	done := len(write.Status.Moves) - len(slices.DeleteFunc(slices.Clone(write.Status.Moves), func(mark job.MoveState) bool { return mark == job.Done }))
	after := map[string]string{"moves": strconv.Itoa(len(write.Status.Moves)), "done": strconv.Itoa(done)}
	return &events.Event{Kind: events.Job, Summary: "job " + write.ID.String() + " ended", After: after}
}
