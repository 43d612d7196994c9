// Package history keeps a cluster's events. Whoever makes one stores it in ZooKeeper, which puts them all in one order.
// Every broker copies them from there to a journal on its own disk, so ZooKeeper holds only the last few.
//
// Invariants:
//   - Recording never waits, so it cannot delay a decision. What does not fit in the queue becomes a gap.
//   - A search never needs the controller or any topic, and does without ZooKeeper.
//
// Its one lock, Recorder.mu, is held over no call.
package history

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

const (
	// lingerTime lets the many small ISR changes that follow a restart become few events.
	lingerTime = 100 * time.Millisecond
	// queuedMax is how many events and changed partitions may wait for ZooKeeper.
	queuedMax = 500_000
	// checkDelay gives a deposed controller time to store its last events.
	checkDelay = 2 * time.Second
)

var storeBackoff = routine.Backoff{First: 50 * time.Millisecond, Max: 5 * time.Second}

// Recorder stores a broker's events in the background. A nil Recorder drops them.
type Recorder struct {
	self    meta.BrokerID
	session func() *zkstore.Session
	log     *slog.Logger
	wake    chan struct{}

	mu      sync.Mutex
	queue   []entry
	queued  int
	dropped bool // the last entry of the queue is the gap for what did not fit
}

// entry is described only when its turn comes, so that whoever queues it does not pay for that.
type entry struct {
	describe func(context.Context) []events.Event
	stored   chan struct{} // unless nil, closed once the entries up to this one are in ZooKeeper
}

// NewRecorder returns a Recorder that stores nothing until Run.
func NewRecorder(self meta.BrokerID, session func() *zkstore.Session, log *slog.Logger) *Recorder {
	return &Recorder{self: self, session: session, log: log, wake: make(chan struct{}, 1)}
}

// Record queues an event that has happened just now, on behalf of the actor in ctx.
func (r *Recorder) Record(ctx context.Context, event events.Event) {
	event.Time, event.Actor = time.Now().UTC(), events.ActorIn(ctx)
	r.RecordLazily(1+len(event.Before)+len(event.After), func() []events.Event { return []events.Event{event} })
}

// RecordLazily queues events that describe will make on another goroutine. Their size is about how many partitions they name.
func (r *Recorder) RecordLazily(size int, describe func() []events.Event) {
	r.enqueue(size, entry{describe: func(context.Context) []events.Event { return describe() }})
}

func (r *Recorder) enqueue(size int, next entry) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.queued < queuedMax || next.stored != nil:
		r.queue, r.queued = append(r.queue, next), r.queued+size
	case !r.dropped:
		gap := r.gap(time.Now(), "broker %d could not store its events as fast as they came, and dropped some")
		r.queue, r.dropped = append(r.queue, entry{describe: func(context.Context) []events.Event { return gap }}), true
	}
	routine.Signal(r.wake)
}

func (r *Recorder) gap(at time.Time, format string) []events.Event {
	return []events.Event{{Time: at.UTC(), Kind: events.Gap, Summary: fmt.Sprintf(format, r.self)}}
}

// Flush returns once all that was queued is stored, or ctx ends.
func (r *Recorder) Flush(ctx context.Context) {
	stored := make(chan struct{})
	r.enqueue(0, entry{stored: stored})
	select {
	case <-stored:
	case <-ctx.Done():
	}
}

// Run stores what is queued until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	for {
		select {
		case <-r.wake:
		case <-ctx.Done():
			return
		}
		if !r.flushing() {
			routine.Pause(ctx, lingerTime)
		}
		r.mu.Lock()
		entries := r.queue
		r.queue, r.queued, r.dropped = nil, 0, false
		r.mu.Unlock()

		for _, note := range events.Encode(r.describe(ctx, entries)) {
			if !r.store(ctx, note) {
				return
			}
		}
		for _, e := range entries {
			if e.stored != nil {
				close(e.stored)
			}
		}
	}
}

func (r *Recorder) flushing() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.queue, func(e entry) bool { return e.stored != nil })
}

func (r *Recorder) describe(ctx context.Context, entries []entry) (described []events.Event) {
	for _, e := range entries {
		if e.describe == nil {
			continue
		}
		if err := routine.Contain(func() error { described = appendMerging(described, e.describe(ctx)); return nil }); err != nil {
			r.log.Error("cannot describe an event", "error", err)
			described = append(described, r.gap(time.Now(), "broker %d failed to describe some events; its log says why")...)
		}
	}
	return described
}

// appendMerging makes one event of neighbours that say the same of different partitions.
func appendMerging(all, more []events.Event) []events.Event {
	for _, e := range more {
		if last := len(all) - 1; last >= 0 && len(e.Changes) > 0 && e.Actor == nil && all[last].Actor == nil &&
			(e.Kind == events.ISR || e.Kind == events.Move || e.Kind == events.Leader) && all[last].Summary == e.Summary {
			all[last].Changes = append(all[last].Changes, e.Changes...)
		} else {
			all = append(all, e)
		}
	}
	return all
}

func (r *Recorder) store(ctx context.Context, note []byte) bool {
	for failures := 0; ; failures++ {
		err := r.session().Commit(ctx, zkstore.Note(note))
		if err == nil {
			return true
		}
		if storeBackoff.JustPeaked(failures) && zkclient.Ignore(err, zkclient.ErrExpired) != nil {
			r.log.Warn("cannot store events in ZooKeeper; still trying", "error", err)
		}
		if !storeBackoff.Wait(ctx, failures) {
			return false
		}
	}
}

// LastDecision is the latest change to any partition that a new controller finds in ZooKeeper.
type LastDecision struct {
	Partition meta.PartitionID
	meta.Leadership
	Written int64 // the zxid
}

// CheckRecorded records a gap unless the history has the decision. A controller stores its events in order, so if the
// last is there, so are all before it.
func (r *Recorder) CheckRecorded(last LastDecision) {
	began := time.Now()
	check := entry{describe: func(ctx context.Context) []events.Event {
		if lost, err := r.isLost(ctx, last); lost || err != nil {
			return r.gap(began, "some changes of leaders and ISRs before broker %d became the controller may be missing: "+
				"the last controller stopped before it recorded them, or does not record any")
		}
		return nil
	}}
	time.AfterFunc(checkDelay, func() { r.enqueue(1, check) })
}

// isLost is false also for a decision that is older than all the notes in ZooKeeper. An earlier check has covered that.
func (r *Recorder) isLost(ctx context.Context, last LastDecision) (bool, error) {
	records := func(c events.Change) bool {
		return c.After != nil && c.After.Leader == last.Leader && slices.Equal(c.After.ISR, last.ISR) && c.Has(last.Partition)
	}
	for note, err := range r.session().NotesBackward(ctx, events.Position{}) {
		if err != nil || note.Created < last.Written {
			return true, err
		}
		if slices.ContainsFunc(note.Events(), func(e events.Event) bool { return slices.ContainsFunc(e.Changes, records) }) {
			break
		}
	}
	return false, nil
}
