package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// operate moves replicas between brokers and between disks, those of internal topics too, and restores preferred leaders.
func (w *world) operate(ctx context.Context) error {
	random := rand.New(rand.NewPCG(w.seed, 1))
	ids := append(partitionsOf(topicNames...), partitionsOf(tableTopic, accountsTopic)...)
	ids = append(ids, partitionID{"__consumer_offsets", 0}, partitionID{"__consumer_offsets", 1}, partitionID{"__transaction_state", 0}, partitionID{"__transaction_state", 1})
	return w.administer(ctx, 1500*time.Millisecond, func(ctx context.Context, admin *kadm.Client) error {
		id := ids[random.IntN(len(ids))]
		switch random.IntN(4) {
		case 0:
			w.detail.Print("operator: preferred elections")
			_, err := admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
			return err
		case 1:
			n := w.nodes[random.IntN(brokerCount)]
			logDir := n.disks[random.IntN(disksPerBroker)].logDir()
			w.detail.Printf("operator: %v to %s", id, logDir)
			var plan kadm.AlterReplicaLogDirsReq
			plan.Add(logDir, kadm.TopicsSet{id.topic: {id.partition: {}}})
			_, err := admin.AlterBrokerReplicaLogDirs(ctx, n.ID, plan)
			return err
		}
		var replicas []int32
		for _, broker := range random.Perm(brokerCount)[:replicationFactor] {
			replicas = append(replicas, int32(broker))
		}
		w.detail.Printf("operator: %v to brokers %v", id, replicas)
		var plan kadm.AlterPartitionAssignmentsReq
		plan.Assign(id.topic, id.partition, replicas)
		started, err := admin.AlterPartitionAssignments(ctx, plan)
		if err == nil && started.Error() == nil {
			w.moves.Add(1)
		}
		return errors.Join(err, started.Error())
	})
}

// churnTopics creates a topic and writes to it, and deletes it a little later. Every name is used for two topics.
func (w *world) churnTopics(ctx context.Context) error {
	step := 0
	return w.administer(ctx, 1500*time.Millisecond, func(ctx context.Context, admin *kadm.Client) error {
		topic, creates := fmt.Sprint(scratchPrefix, step/4), step%2 == 0
		if step++; !creates {
			return w.deleteScratchTopics(ctx, admin)
		}
		_, err := admin.CreateTopic(ctx, 1, replicationFactor, nil, topic)
		if w.detail.Printf("operator: create %s: %v", topic, err); err != nil {
			return err
		}
		producer, err := w.client(kgo.DisableIdempotentWrite())
		if err != nil {
			return err
		}
		defer producer.Close()
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return producer.ProduceSync(ctx, w.newRecord(partitionID{topic, 0})).FirstErr()
	})
}

func (w *world) deleteScratchTopics(ctx context.Context, admin *kadm.Client) error {
	names, _, err := w.znodes.Children("/brokers/topics")
	for _, topic := range names {
		if isScratch(topic) {
			_, deleteErr := admin.DeleteTopic(ctx, topic)
			if w.detail.Printf("operator: delete %s: %v", topic, deleteErr); deleteErr == nil {
				w.deletions.Add(1)
			}
			err = errors.Join(err, deleteErr)
		}
	}
	return err
}
