package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kadm"

	"klamm/cmd/internal/dev/testbed"
)

// At min ISR 1 an acknowledged record may be lost in one case only: a fault erased that very record from a broker's
// disk, and that broker was the partition's whole ISR at some moment between its death and the next election.
// This file finds out which records those are.

// loss is what one fault erased from one replica of the topic with min ISR 1.
type loss struct {
	id       partitionID
	broker   int32
	diedAt   int64 // in milliseconds, as ZooKeeper dates its znodes
	values   []int64
	wholeLog bool
}

// isrState is one version of a partition's state znode.
type isrState struct {
	since       int64
	leaderEpoch int32
	isr         []int32
}

// isrHistory is what ZooKeeper has held of that topic's ISRs, and of the brokers' registrations.
type isrHistory struct {
	mu            sync.Mutex
	states        map[partitionID][]isrState
	registrations map[int32][]int64
}

// wasAlone reports whether the loss struck the last replica in sync. What the controller decides once the broker is
// back excuses nothing: it knows by then that the broker may have lost data. But a change that the leader
// proposed before it died can be committed later still, if ZooKeeper was out of reach. That one keeps the leader epoch.
func (h *isrHistory) wasAlone(l loss) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	states, registrations := h.states[l.id], h.registrations[l.broker]
	back := slices.IndexFunc(registrations, func(at int64) bool { return at > l.diedAt })
	var epochAtReturn int32
	for i, state := range states {
		over := i+1 < len(states) && states[i+1].since < l.diedAt
		late := back >= 0 && state.since > registrations[back]
		if !late {
			epochAtReturn = state.leaderEpoch
		}
		if !over && state.leaderEpoch == epochAtReturn && slices.Equal(state.isr, []int32{l.broker}) {
			return true
		}
	}
	return false
}

// watchISRs fills the history until ctx ends.
func (w *world) watchISRs(ctx context.Context) error {
	h := &w.isrs
	var watchers []func(context.Context) error
	for _, id := range partitionsOf(minISR1Topic) {
		path := fmt.Sprintf("/brokers/topics/%s/partitions/%d/state", id.topic, id.partition)
		watchers = append(watchers, w.watcher(path, func(data []byte, stat *zk.Stat) error {
			var state struct {
				Leader      int32
				LeaderEpoch int32 `json:"leader_epoch"`
				ISR         []int32
			}
			if err := json.Unmarshal(data, &state); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			w.detail.Printf("%v has leader %d and ISR %v, in version %d", id, state.Leader, state.ISR, stat.Version)
			h.mu.Lock()
			defer h.mu.Unlock()
			h.states[id] = append(h.states[id], isrState{stat.Mtime, state.LeaderEpoch, state.ISR})
			return nil
		}))
	}
	for _, broker := range w.Brokers {
		watchers = append(watchers, w.watcher(fmt.Sprint("/brokers/ids/", broker.ID), func(_ []byte, stat *zk.Stat) error {
			w.detail.Printf("broker %d is registered", broker.ID)
			h.mu.Lock()
			defer h.mu.Unlock()
			h.registrations[broker.ID] = append(h.registrations[broker.ID], stat.Ctime)
			return nil
		}))
	}
	watching, stop := startAll(ctx, watchers...)
	<-watching.Done()
	return stop()
}

// valuesOn returns the values in a broker's copies of a partition, and whether it has one.
func valuesOn(disks []disk, id partitionID) (values map[int64]bool, hasLog bool, err error) {
	var all []entry
	for _, d := range disks {
		folder, err := folderOf([]disk{d}, id)
		if errors.Is(err, errNoLog) {
			continue
		}
		batches, err := segmentsIn(folder)
		if err != nil {
			return nil, false, err
		}
		entries, _, err := decode(id, batches)
		if err != nil {
			return nil, false, err
		}
		all, hasLog = append(all, entries...), true
	}
	return valuesOf(all), hasLog, nil
}

// erase runs what takes data from the disks of the stopped victim, and notes what that was.
func (e *strike) erase(damage func() error) error {
	before := map[partitionID]map[int64]bool{}
	for _, id := range partitionsOf(minISR1Topic) {
		values, hasLog, err := valuesOn(e.victim.disks, id)
		if err != nil {
			return err
		} else if hasLog {
			before[id] = values
		}
	}
	if err := damage(); err != nil {
		return err
	}
	for id, values := range before {
		left, hasLog, err := valuesOn(e.victim.disks, id)
		if err != nil {
			return err
		}
		l := loss{id: id, broker: e.victim.ID, diedAt: e.victim.stoppedAt.UnixMilli(), wholeLog: !hasLog}
		for value := range values {
			if !left[value] {
				l.values = append(l.values, value)
			}
		}
		e.losses = append(e.losses, l)
	}
	return nil
}

// electWhereLogIsGone does what an operator must when the last replica in sync has lost its log for good.
func (w *world) electWhereLogIsGone(ctx context.Context) error {
	for _, l := range w.losses {
		if !l.wholeLog || !w.isrs.wasAlone(l) {
			continue
		}
		partitions, err := w.Brokers[l.broker].Partitions(ctx, l.id.topic)
		if err != nil {
			return err
		}
		if partitions[l.id.partition].Leader >= 0 {
			continue
		}
		log.Printf("unclean election of %v, whose last replica in sync has lost its log", l.id)
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		_, err = w.admin.ElectLeaders(attempt, kadm.ElectLiveReplica, kadm.TopicsSet{l.id.topic: {l.id.partition: {}}})
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

// excuseLosses follows the healing. A record that another replica has saved is not excused, or a later fault could
// lose it unnoticed.
func (w *world) excuseLosses(ctx context.Context) error {
	for _, l := range w.losses {
		if len(l.values) == 0 || !w.isrs.wasAlone(l) {
			continue
		}
		var saved []entry
		if err := testbed.Until(ctx, func() error {
			all, err := w.readCopies(ctx, func(id partitionID) bool { return id == l.id })
			for _, c := range all {
				for _, batches := range c.batches {
					entries, _, decodeErr := decode(l.id, batches)
					saved, err = append(saved, entries...), errors.Join(err, decodeErr)
				}
			}
			return err
		}); err != nil {
			return err
		}
		count := w.history.excuse(l, valuesOf(saved))
		log.Printf("broker %d was the last replica in sync of %v; %d records that it lost are gone", l.broker, l.id, count)
	}
	w.losses = nil
	return nil
}

func (h *history) excuse(l loss, saved map[int64]bool) (count int) {
	h.note(func() {
		for _, value := range l.values {
			if !saved[value] {
				h.excused[value] = true
				count++
			}
		}
	})
	return count
}
