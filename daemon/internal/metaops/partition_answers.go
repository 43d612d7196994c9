package metaops

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// PartitionResult is how a request went for one partition.
type PartitionResult struct {
	Partition meta.PartitionID
	Err       error
}

func (v PartitionResult) topic() string { return v.Partition.Topic }

// PartitionResults lists the outcomes in order of partition.
func PartitionResults(outcomes map[meta.PartitionID]error) []PartitionResult {
	ids := slices.SortedFunc(maps.Keys(outcomes), meta.PartitionID.Compare)
	return meta.Map(ids, func(id meta.PartitionID) PartitionResult { return PartitionResult{id, outcomes[id]} })
}

// AnswerElections is the body of an ElectLeaders response.
func AnswerElections(results []PartitionResult) (topics []kmsg.ElectLeadersResponseTopic) {
	for _, results := range meta.GroupBy(results, PartitionResult.topic) {
		topic := kmsg.ElectLeadersResponseTopic{Topic: results[0].topic()}
		for _, v := range results {
			topic.Partitions = append(topic.Partitions, kmsg.ElectLeadersResponseTopicPartition{
				Partition: v.Partition.Index, ErrorCode: meta.ErrorCode(v.Err), ErrorMessage: meta.ErrorMessage(v.Err),
			})
		}
		topics = append(topics, topic)
	}
	return topics
}

// AnswerReassignments is the body of an AlterPartitionAssignments response.
func AnswerReassignments(results []PartitionResult) (topics []kmsg.AlterPartitionAssignmentsResponseTopic) {
	for _, results := range meta.GroupBy(results, PartitionResult.topic) {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: results[0].topic()}
		for _, v := range results {
			topic.Partitions = append(topic.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: v.Partition.Index, ErrorCode: meta.ErrorCode(v.Err), ErrorMessage: meta.ErrorMessage(v.Err),
			})
		}
		topics = append(topics, topic)
	}
	return topics
}

// ListMoves is the body of a ListPartitionReassignments response.
func ListMoves(moves map[meta.PartitionID]meta.Assignment) (topics []kmsg.ListPartitionReassignmentsResponseTopic) {
	for _, partitions := range meta.ByTopic(moves) {
		topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: partitions[0].Topic}
		for _, id := range partitions {
			move := moves[id]
			topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
				Partition: id.Index, Replicas: meta.Int32s(move.Replicas),
				AddingReplicas: meta.Int32s(move.Adding), RemovingReplicas: meta.Int32s(move.Removing),
			})
		}
		topics = append(topics, topic)
	}
	return topics
}
