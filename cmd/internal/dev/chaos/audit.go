package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/dev/testbed"
)

const sentinelKey = "end"

// awaitHealedAndCheck also makes the checks that cannot wait for the end, because a later move or wiped disk would
// replace a wrong replica with a right one.
func (w *world) awaitHealedAndCheck(ctx context.Context) error {
	if err := w.awaitHealed(ctx); err != nil {
		return err
	}
	if err := w.excuseLosses(ctx); err != nil || w.found != nil {
		return err
	}
	err := w.eventually(ctx, func(ctx context.Context) (violations, error) {
		seen, err := w.nodes[0].view(ctx)
		if err != nil {
			return nil, err
		}
		found := checkTopicIDs(w.topicIDs, seen.topicIDs)
		all, err := w.readCopies(ctx, func(id partitionID) bool { return isCompacted(id.topic) })
		w.history.note(func() {
			for _, c := range all {
				found = append(found, w.history.checkTables(c, false)...)
			}
		})
		return found, err
	})
	if w.keepGoing && errors.As(err, &w.found) {
		log.Print("a promise is broken; going on")
		return nil
	}
	return err
}

func checkTopicIDs(created, now map[string][16]byte) (found violations) {
	for _, topic := range slices.Sorted(maps.Keys(created)) {
		if now[topic] != created[topic] {
			found.add("replaced: topic %s had the id %x and has %x", topic, created[topic], now[topic])
		}
	}
	return found
}

// eventually repeats a check of running brokers, whose files change under it, for a third of the patience.
func (w *world) eventually(ctx context.Context, check func(context.Context) (violations, error)) error {
	trying, cancel := context.WithTimeout(ctx, w.patience/3)
	defer cancel()
	var last violations
	err := testbed.Until(trying, func() error {
		found, err := check(ctx)
		if err != nil || len(found) == 0 {
			return err
		}
		last = found
		rest(trying, 200*time.Millisecond)
		return found
	})
	if err != nil && last != nil {
		return last
	}
	return prefixed("unreadable", err)
}

// readCopies reads the chosen partitions from the disks of their replicas in sync.
func (w *world) readCopies(ctx context.Context, chosen func(partitionID) bool) (all []copies, err error) {
	began := time.Now()
	seen, err := w.nodes[0].view(ctx)
	if err != nil {
		return nil, err
	}
	for id, p := range seen.partitions {
		if !chosen(id) {
			continue
		}
		if len(p.ISR) < replicationFactor {
			return nil, fmt.Errorf("%v has the ISR %v", id, p.ISR)
		}
		c := copies{id, map[int32][]byte{}, began}
		for _, broker := range p.ISR {
			folder, err := folderOf(w.nodes[broker].disks, id)
			if err == nil {
				c.batches[broker], err = segmentsIn(folder)
			}
			if err != nil {
				return nil, fmt.Errorf("%v on broker %d: %w", id, broker, err)
			}
		}
		all = append(all, c)
	}
	return all, nil
}

// audit compares the history with the healed cluster. The writers must have stopped, and the group must still run.
func (w *world) audit(ctx context.Context) error {
	log.Print("checking the healed cluster")
	if err := w.within(ctx, w.endIntent); err != nil {
		return err
	}
	if err := w.within(ctx, w.awaitHealed); err != nil {
		return err
	}
	stored, err := w.readFromEachReplica(ctx)
	if err == nil {
		err = prefixed("lagging", w.within(ctx, w.awaitGroup))
	}
	var commits map[string]int64
	if err == nil {
		err = w.within(ctx, func(ctx context.Context) (err error) { commits, err = w.readCommits(ctx); return err })
	}
	var found violations
	w.history.note(func() {
		found = w.history.checkReads()
		if err == nil {
			found = append(found, w.history.checkCommits(commits)...)
			for _, records := range stored {
				found = append(found, w.history.checkRecords(records)...)
			}
		}
	})
	return errors.Join(err, found.orNil(), w.eventually(ctx, w.checkDisks))
}

// readFromEachReplica has every replica lead in turn, and reads all topics each time. Equal batches on the disks would
// not show a wrong index of aborted transactions, or a last stable offset that stands still.
func (w *world) readFromEachReplica(ctx context.Context) (stored [replicationFactor][]entry, err error) {
	for turn := range stored {
		if err := w.within(ctx, func(ctx context.Context) error { return w.rotateLeaders(ctx, turn) }); err != nil {
			return stored, prefixed("unelectable", err)
		}
		// A reader that is slower than delete.retention.ms may miss a tombstone, so only a lasting difference counts.
		if err := w.eventually(ctx, func(ctx context.Context) (found violations, err error) {
			began := time.Now()
			all, err := w.readEverything(ctx)
			if err != nil {
				return nil, err
			}
			stored[turn] = all
			w.history.note(func() {
				w.history.resolve(stored[turn])
				for _, id := range partitionsOf(tableTopic, accountsTopic) {
					records := slices.DeleteFunc(slices.Clone(stored[turn]), func(e entry) bool { return e.partitionID != id })
					found = append(found, w.history.checkTable(id, fmt.Sprintf("a consumer of replica %d of 3", turn+1), records, nil, began)...)
				}
			})
			return found, nil
		}); err != nil {
			found, isViolation := errors.AsType[violations](err)
			if w.found = append(w.found, found...); !isViolation {
				return stored, err
			}
		}
	}
	return stored, nil
}

// rotateLeaders has each partition led by the replica that comes at this turn in the order of ids.
func (w *world) rotateLeaders(ctx context.Context, turn int) error {
	return testbed.Until(ctx, func() error {
		seen, err := w.nodes[0].view(ctx)
		if err != nil {
			return err
		}
		var plan kadm.AlterPartitionAssignmentsReq
		var waiting error
		for _, id := range partitionsOf(topicNames...) {
			p := seen.partitions[id]
			replicas := slices.Sorted(slices.Values(p.Replicas))
			if len(replicas) != replicationFactor {
				return fmt.Errorf("%v has the replicas %v", id, replicas)
			} else if p.Leader != replicas[turn] {
				plan.Assign(id.topic, id.partition, slices.Concat(replicas[turn:], replicas[:turn]))
				waiting = fmt.Errorf("broker %d does not lead %v", replicas[turn], id)
			}
		}
		if waiting == nil {
			return nil
		}
		if _, err = w.admin.AlterPartitionAssignments(ctx, plan); err == nil {
			_, err = w.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
		}
		return errors.Join(waiting, err)
	})
}

func (w *world) readEverything(ctx context.Context) (stored []entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	client, err := w.client(kgo.ConsumeTopics(topicNames...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)() // an idempotent write outlives its context otherwise
	// A last record in each partition shows where to stop, and is readable only once no transaction is left open.
	var sentinels []*kgo.Record
	unseen := map[int64]partitionID{}
	for _, id := range partitionsOf(topicNames...) {
		record := w.newRecord(id)
		record.Key, unseen[parseValue(record.Value)] = []byte(sentinelKey), id
		sentinels = append(sentinels, record)
	}
	if err := client.ProduceSync(ctx, sentinels...).FirstErr(); err != nil {
		return nil, fmt.Errorf("writing to the healed cluster: %w", err)
	}
	for len(unseen) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("a read_committed consumer did not reach the end of %v: %w", slices.Collect(maps.Values(unseen)), err)
		}
		for record := range fetches.RecordsAll() {
			stored = append(stored, entryOf(record))
			delete(unseen, parseValue(record.Value))
		}
	}
	return stored, nil
}

func (w *world) readCommits(ctx context.Context) (map[string]int64, error) {
	stored := map[string]int64{}
	for group := range w.history.commits {
		offsets, err := w.admin.FetchOffsets(ctx, group)
		if err := errors.Join(err, offsets.Error()); err != nil {
			return nil, fmt.Errorf("unreadable: the offset of group %s: %w", group, err)
		}
		if offset, exists := offsets.Lookup(plainTopic, 0); exists {
			stored[group] = offset.At
		}
	}
	return stored, nil
}

// awaitGroup waits until the group has committed the end of every partition.
func (w *world) awaitGroup(ctx context.Context) error {
	return testbed.Until(ctx, func() error {
		lags, err := w.admin.Lag(ctx, groupName)
		if lag := lags[groupName].Lag; err == nil && (len(lag[plainTopic]) < int(topics[plainTopic].partitions) || lag.Total() != 0) {
			err = fmt.Errorf("the group lags by %d", lag.Total())
		}
		return errors.Join(err, lags.Error())
	})
}

// checkDisks deletes the last scratch topics, and judges every log on every disk.
func (w *world) checkDisks(ctx context.Context) (violations, error) {
	ctx, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	if err := w.deleteScratchTopics(ctx, w.admin); err != nil {
		return nil, err
	}
	seen, err := w.nodes[0].view(ctx)
	if err != nil {
		return nil, err
	}
	found := checkTopicIDs(w.topicIDs, seen.topicIDs)
	for _, n := range w.nodes {
		var assigned []string
		for id, p := range seen.partitions {
			if slices.Contains(p.Replicas, n.ID) && !isScratch(id.topic) {
				assigned = append(assigned, id.String())
			}
		}
		for _, d := range n.disks {
			garbage, err := checkGarbage(os.DirFS(d.logDir()), d.logDir(), assigned)
			if found = append(found, garbage...); err != nil {
				return nil, err
			}
		}
	}
	all, err := w.readCopies(ctx, func(id partitionID) bool { return !isScratch(id.topic) })
	w.history.note(func() {
		for _, c := range all {
			found = append(found, w.history.checkCopies(c)...)
		}
	})
	w.history.note(func() { w.tombstonesRemoved = w.history.countRemovedTombstones(all) })
	return found, err
}
