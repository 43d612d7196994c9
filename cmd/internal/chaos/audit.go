package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/testbed"
)

// audit notes what the healed cluster holds. The writers must have stopped, and the group must still run.
func (l *load) audit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healTimeout)
	defer cancel()
	return errors.Join(l.readEverything(ctx), l.readCommits(ctx), l.awaitGroup(ctx), l.readReplicas(ctx))
}

func (l *load) readEverything(ctx context.Context) error {
	client, err := l.client(kgo.ConsumeTopics(plainTopic, ledgerTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	// A last record in each partition shows where to stop, and is readable only once no transaction is left open.
	var sentinels []*kgo.Record
	for topic, partitions := range partitionCounts {
		for partition := range partitions {
			sentinels = append(sentinels, l.newRecord(topic, partition))
		}
	}
	if err := client.ProduceSync(ctx, sentinels...).FirstErr(); err != nil {
		return fmt.Errorf("writing to the healed cluster: %w", err)
	}
	var stored []entry
	for unseen := len(sentinels); unseen > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading the healed cluster, with %d partitions unfinished: %w", unseen, err)
		}
		for record := range fetches.RecordsAll() {
			e := entryOf(record)
			if stored = append(stored, e); e.value >= entryOf(sentinels[0]).value {
				unseen--
			}
		}
	}
	slices.SortStableFunc(stored, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
	l.history.note(func() { l.history.stored = stored })
	return nil
}

func (l *load) readCommits(ctx context.Context) error {
	client, err := l.client()
	if err != nil {
		return err
	}
	defer client.Close()
	for group := range l.history.commits {
		offsets, err := kadm.NewClient(client).FetchOffsets(ctx, group)
		if err := errors.Join(err, offsets.Error()); err != nil {
			return fmt.Errorf("reading the offset of group %s: %w", group, err)
		}
		if offset, exists := offsets.Lookup(plainTopic, 0); exists {
			l.history.storedCommits[group] = offset.At
		}
	}
	return nil
}

// awaitGroup waits until the group has committed the end of every partition.
func (l *load) awaitGroup(ctx context.Context) error {
	client, err := l.client()
	if err != nil {
		return err
	}
	defer client.Close()
	return testbed.Until(ctx, func() error {
		lags, err := kadm.NewClient(client).Lag(ctx, groupName)
		if lag := lags[groupName].Lag; err == nil && (len(lag[plainTopic]) < plainPartitions || lag.Total() != 0) {
			err = fmt.Errorf("the group lags by %d", lag.Total())
		}
		return errors.Join(err, lags.Error())
	})
}

// readReplicas looks until the copies agree, since an internal topic may be written meanwhile. It keeps its last look.
func (l *load) readReplicas(ctx context.Context) error {
	return testbed.Until(ctx, func() error {
		seen, err := view(ctx, l.Brokers[0])
		if err != nil {
			return err
		}
		replicas := map[string]map[int32][]byte{}
		for _, topic := range seen.Topics {
			for _, partition := range topic.Partitions {
				name := fmt.Sprint(*topic.Topic, "-", partition.Partition)
				replicas[name] = map[int32][]byte{}
				for _, id := range partition.Replicas {
					if replicas[name][id], err = segmentsOf(l.Brokers[id].LogDir, name); err != nil {
						return err
					}
				}
			}
		}
		l.history.replicas = replicas
		if differences := divergences(replicas); len(differences) > 0 {
			return errors.New(differences[0])
		}
		return nil
	})
}
