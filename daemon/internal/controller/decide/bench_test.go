package decide_test

import (
	"fmt"
	"slices"
	"testing"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

const (
	benchBrokers         = 200
	benchTopics          = 10_000
	benchTopicPartitions = 100
)

var benchPolicy = decide.Policy{Epoch: 1, TopicBytesMax: 1 << 20, MinISR: func(string) int { return 2 }}

// millionPartitions is a healthy cluster with three replicas of each.
func millionPartitions() decide.Snapshot {
	var snapshot decide.Snapshot
	for id := range meta.BrokerID(benchBrokers) {
		snapshot.Brokers = append(snapshot.Brokers, meta.Broker{ID: id, Epoch: 1})
	}
	for number := range benchTopics {
		topic := decide.Topic{Name: fmt.Sprintf("topic-%05d", number), ID: meta.NewTopicID(), Created: 2}
		for index := range benchTopicPartitions {
			first := meta.BrokerID(number + index)
			replicas := []meta.BrokerID{first % benchBrokers, (first + 1) % benchBrokers, (first + 2) % benchBrokers}
			topic.Assignments = append(topic.Assignments, meta.Assignment{Replicas: replicas})
			topic.States = append(topic.States, decide.SavedState{Leadership: meta.Leadership{Leader: replicas[0], ISR: replicas}, Written: 3})
		}
		snapshot.Topics = append(snapshot.Topics, topic)
	}
	return snapshot
}

func BenchmarkMillionPartitions(b *testing.B) {
	snapshot := millionPartitions()
	load := func() *decide.State {
		state := decide.Load(benchPolicy, snapshot)
		state.Take()
		return state
	}
	b.Run("failover", func(b *testing.B) {
		for b.Loop() {
			load()
		}
	})
	b.Run("broker dies", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			state := load()
			b.StartTimer()
			state.BrokersChanged(snapshot.Brokers[1:])
			if writes := len(state.Take().Writes); writes != 3*benchTopics*benchTopicPartitions/benchBrokers {
				b.Fatalf("%d writes", writes)
			}
		}
	})
	changeISRs := func(b *testing.B, state *decide.State) {
		proposal := decide.Proposal{Partition: meta.PartitionID{Topic: snapshot.Topics[0].Name}}
		for isrs := [][]meta.BrokerID{{0, 1}, {0, 1, 2}}; b.Loop(); proposal.PartitionEpoch++ {
			proposal.ISR = isrs[proposal.PartitionEpoch%2]
			if _, err := state.Propose(proposal); err != nil || len(state.Take().Writes) != 1 {
				b.Fatal(err)
			}
		}
	}
	b.Run("ISR changes", func(b *testing.B) { changeISRs(b, load()) })
	b.Run("ISR changes beside 100,000 moves", func(b *testing.B) {
		state, large := load(), job.Job{ID: 1, Spec: job.Spec{Revision: 1, MovesPerBrokerMax: 4}}
		for _, topic := range snapshot.Topics[1:][:100_000/benchTopicPartitions] {
			for index, assignment := range topic.Assignments {
				to := append(slices.Clone(assignment.Replicas[:2]), (assignment.Replicas[2]+1)%benchBrokers)
				large.Plan = append(large.Plan, job.Move{Partition: meta.PartitionID{Topic: topic.Name, Index: int32(index)}, TopicID: topic.ID, From: assignment.Replicas, To: to})
				large.Status.Moves = append(large.Status.Moves, job.Waiting)
			}
		}
		state.JobAdded(large)
		if state.Take(); len(state.Moves()) == 0 {
			b.Fatal("no move has started")
		}
		changeISRs(b, state)
	})
}
