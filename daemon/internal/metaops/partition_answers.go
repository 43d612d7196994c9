package metaops

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// Verdict is how a request went for one partition.
type Verdict struct {
	Partition meta.PartitionID
	Err       error
}

func (v Verdict) topic() string { return v.Partition.Topic }

// Verdicts lists the outcomes in order of partition.
func Verdicts(outcomes map[meta.PartitionID]error) (verdicts []Verdict) {
	for _, id := range slices.SortedFunc(maps.Keys(outcomes), meta.PartitionID.Compare) {
		verdicts = append(verdicts, Verdict{id, outcomes[id]})
	}
	return verdicts
}

// AnswerElections is the body of an ElectLeaders response.
func AnswerElections(verdicts []Verdict) (topics []kmsg.ElectLeadersResponseTopic) {
	for _, verdicts := range meta.GroupBy(verdicts, Verdict.topic) {
		topic := kmsg.ElectLeadersResponseTopic{Topic: verdicts[0].topic()}
		for _, v := range verdicts {
			topic.Partitions = append(topic.Partitions, kmsg.ElectLeadersResponseTopicPartition{
				Partition: v.Partition.Index, ErrorCode: meta.ErrorCode(v.Err), ErrorMessage: meta.ErrorMessage(v.Err),
			})
		}
		topics = append(topics, topic)
	}
	return topics
}

// AnswerReassignments is the body of an AlterPartitionAssignments response.
func AnswerReassignments(verdicts []Verdict) (topics []kmsg.AlterPartitionAssignmentsResponseTopic) {
	for _, verdicts := range meta.GroupBy(verdicts, Verdict.topic) {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: verdicts[0].topic()}
		for _, v := range verdicts {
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
