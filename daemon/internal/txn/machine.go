package txn

import (
	"errors"
	"log/slog"
	"slices"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// completionBackoff is the wait before another try at recording that a transaction is complete.
const completionBackoff = 250 * time.Millisecond

// machine is the transactional ids of one partition of the topic. It does no I/O and reads no clock.
type machine struct {
	host     coordinator.Host
	settings config.Transactions
	log      *slog.Logger
	// deliver gets a decision to its partitions, and then has delivered called in a later turn.
	deliver func(*decision) (cancel func())

	ids     map[string]*entry
	endings map[string]*ending // of the ids in a Prepare state
}

type entry struct {
	Transaction
	// bumpedFrom is what the producer held when it asked for the current epoch. It tells a retry
	// of that request from a fenced producer's. The log has no place for it, so a failover forgets it.
	bumpedFrom Producer
}

// decision is the outcome of a transaction, on its way to the partitions as markers. It is immutable.
type decision struct {
	id         string
	producer   Producer
	marker     record.Marker
	partitions []meta.PartitionID
}

type ending struct {
	decision *decision
	cancel   func()
	over     chan struct{}
}

func newMachine(host coordinator.Host, settings config.Transactions, log *slog.Logger, deliver func(*decision) func()) *machine {
	return &machine{host: host, settings: settings, log: log, deliver: deliver, ids: map[string]*entry{}, endings: map[string]*ending{}}
}

// Apply implements coordinator.Machine.
func (m *machine) Apply(e coordinator.Entry) error {
	if e.Marker != nil {
		return nil
	}
	id, err := decodeKey(e.Key)
	switch {
	case errors.Is(err, errOtherRecord):
		return nil
	case err != nil:
		return err
	case e.Value == nil:
		delete(m.ids, id)
		return nil
	}
	next, err := decodeValue(id, e.Value)
	if err != nil {
		return err
	}
	if known := m.ids[id]; known != nil && known.Producer == next.Producer {
		known.Transaction = next
	} else {
		m.ids[id] = &entry{next, NoProducer}
	}
	return nil
}

// Start implements coordinator.Machine. It finishes what the last coordinator had decided.
func (m *machine) Start() {
	for _, t := range m.matching(func(t *Transaction) bool { return t.State.prepared() }) {
		m.announce(t)
	}
	m.every(m.settings.AbortCheckInterval, m.abortOverdue)
	m.every(m.settings.ExpiryCheckInterval, m.forgetUnused)
}

// Stop implements coordinator.Machine.
func (m *machine) Stop() {
	for _, e := range m.endings {
		e.cancel()
		close(e.over)
	}
}

func (m *machine) now() meta.Timestamp { return meta.Timestamp(m.host.Now().UnixMilli()) }

func (m *machine) since(then meta.Timestamp) time.Duration {
	return m.host.Now().Sub(time.UnixMilli(int64(then)))
}

func (m *machine) save(t Transaction) error {
	t.UpdatedAt = m.now()
	return m.host.Write(t.encode())
}

// matching lists transactions by id.
func (m *machine) matching(wanted func(*Transaction) bool) []Transaction {
	var ids []string
	for id, e := range m.ids {
		if wanted(&e.Transaction) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return meta.Map(ids, func(id string) Transaction { return m.ids[id].Transaction })
}

// decide ends an ongoing transaction.
func (m *machine) decide(t Transaction, outcome State) error {
	t.State = outcome
	if err := m.save(t); err != nil {
		return err
	}
	m.announce(t)
	return nil
}

// fence aborts an ongoing transaction under a new epoch, which shuts its producer out of coordinator and partitions alike.
func (m *machine) fence(t Transaction) error {
	if t.Producer.Epoch < lastEpoch {
		t.Producer.Epoch++
	}
	return m.decide(t, PrepareAbort)
}

// announce sends a decision's markers, but only once no later coordinator can decide otherwise.
func (m *machine) announce(t Transaction) {
	marker := record.Marker{Commit: t.State == PrepareCommit, CoordinatorEpoch: int32(m.host.Epoch())}
	e := &ending{decision: &decision{t.ID, t.Producer, marker, t.Partitions}, cancel: func() {}, over: make(chan struct{})}
	m.endings[t.ID] = e
	m.host.AfterCommit(func() { e.cancel = m.deliver(e.decision) })
}

// delivered completes a transaction whose markers are all replicated.
func (m *machine) delivered(v *decision) {
	e := m.endings[v.id]
	if e == nil || e.decision != v {
		return
	}
	t := m.ids[v.id].Transaction
	t.State, t.Partitions = CompleteAbort, nil
	if v.marker.Commit {
		t.State = CompleteCommit
	}
	if m.save(t) != nil { // the host has logged why
		m.host.After(completionBackoff, func() { m.delivered(v) })
		return
	}
	delete(m.endings, v.id)
	close(e.over)
}

// every repeats a task. What a failed write leaves undone is found again the next time.
func (m *machine) every(interval time.Duration, task func() error) {
	m.host.After(interval, func() {
		if err := task(); err != nil {
			m.log.Debug("putting off the upkeep of transactions", "error", err)
		}
		m.every(interval, task)
	})
}

func (m *machine) abortOverdue() error {
	for _, t := range m.matching(func(t *Transaction) bool { return t.State == Ongoing && m.since(t.StartedAt) > t.Timeout }) {
		if err := m.fence(t); err != nil {
			return err
		}
		m.log.Info("aborting a transaction that has outlasted its transaction.timeout.ms", "transactional_id", t.ID, "timeout", t.Timeout)
	}
	return nil
}

func (m *machine) forgetUnused() error {
	unused := m.matching(func(t *Transaction) bool {
		return t.State != Ongoing && !t.State.prepared() && m.since(t.UpdatedAt) >= m.settings.IDExpiration
	})
	for _, t := range unused {
		if err := m.host.Write(record.Record{Key: encodeKey(t.ID)}); err != nil {
			return err
		}
	}
	return nil
}
