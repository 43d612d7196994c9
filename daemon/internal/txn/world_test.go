package txn

import (
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/goleak"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	quiet    = slog.New(slog.DiscardHandler)
	settings = config.Transactions{TimeoutMax: time.Hour, IDExpiration: 24 * time.Hour, AbortCheckInterval: time.Minute, ExpiryCheckInterval: time.Hour}
)

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world is one partition of the topic, and the Host of whichever machine leads it. The test plays clock and followers.
type world struct {
	t       tester
	m       *machine
	now     time.Time
	epoch   meta.LeaderEpoch
	timers  coordinator.Timers
	log     []record.Record
	safe    int // how much of the log is committed
	waiting []func() bool
	frail   bool // too few replicas are in sync
	sent    []*decision
	nextID  meta.ProducerID
}

func newWorld(t tester, history ...Transaction) *world {
	w := &world{t: t, now: time.UnixMilli(1_000_000), nextID: 100}
	for _, past := range history {
		w.log = append(w.log, past.encode())
	}
	w.failOver(len(w.log))
	return w
}

// failOver elects a replica that holds so many records.
func (w *world) failOver(kept int) {
	if w.m != nil {
		w.m.Stop()
	}
	w.log, w.safe, w.waiting, w.timers = w.log[:kept], kept, nil, coordinator.Timers{}
	w.epoch++
	w.m = newMachine(w, settings, quiet, func(v *decision) func() {
		w.sent = append(w.sent, v)
		return func() {}
	})
	w.apply(w.log)
	w.m.Start()
}

func (w *world) apply(records []record.Record) {
	for _, r := range records {
		if err := w.m.Apply(coordinator.Entry{Record: r, Producer: meta.NoProducer}); err != nil {
			w.t.Fatalf("applying a record: %v", err)
		}
	}
}

func (w *world) replicate(upTo int) {
	w.safe = upTo
	for len(w.waiting) > 0 && w.waiting[0]() {
		w.waiting = w.waiting[1:]
	}
}

// settle replicates everything, and takes every marker for written.
func (w *world) settle() (sent []*decision) {
	w.replicate(len(w.log))
	sent, w.sent = w.sent, nil
	for _, v := range sent {
		w.m.delivered(v)
	}
	w.replicate(len(w.log))
	return sent
}

func (w *world) pass(elapsed time.Duration) {
	w.now = w.now.Add(elapsed)
	w.timers.Fire(w.now)
}

func (w *world) init(id string, holds Producer) (Producer, error) {
	w.nextID++
	return w.m.initProducer(id, 5*time.Minute, holds, w.nextID)
}

func (w *world) Now() time.Time          { return w.now }
func (w *world) Partition() int32        { return 0 }
func (w *world) Epoch() meta.LeaderEpoch { return w.epoch }

func (w *world) Write(records ...record.Record) error {
	if w.frail {
		return kerr.CoordinatorNotAvailable
	}
	w.log = append(w.log, records...)
	w.apply(records)
	return nil
}

func (w *world) WriteInTransaction(coordinator.Transaction, ...record.Record) error {
	return kerr.InvalidRequest
}

func (w *world) AfterCommit(then func()) {
	end := len(w.log)
	w.waiting = append(w.waiting, func() bool {
		if end <= w.safe {
			then()
		}
		return end <= w.safe
	})
}

func (w *world) After(delay time.Duration, then func()) func() {
	return w.timers.Add(w.now.Add(delay), then)
}
