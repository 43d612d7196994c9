package roles

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/routine"
)

// StopReplica stops serving partitions, and deletes the logs that it is told to.
func (a *Applier) StopReplica(request *kmsg.StopReplicaRequest) *kmsg.StopReplicaResponse {
	dismissals := readDismissals(request)
	var outcomes []replica.Outcome
	err := a.fenced(header{request.ControllerID, request.ControllerEpoch, request.BrokerEpoch, request.IsKRaftController}, func() {
		outcomes = a.Replicas.Dismiss(dismissals)
		a.rolesChanged(outcomes)
		routine.Signal(a.unassigned)
	})
	response := &kmsg.StopReplicaResponse{ErrorCode: meta.ErrorCode(err)}
	for i, outcome := range outcomes {
		response.Partitions = append(response.Partitions, kmsg.StopReplicaResponsePartition{
			Topic: dismissals[i].ID.Topic, Partition: dismissals[i].ID.Index, ErrorCode: meta.ErrorCode(outcome.Err),
		})
	}
	return response
}

func readDismissals(request *kmsg.StopReplicaRequest) []replica.Dismissal {
	var dismissals []replica.Dismissal
	for _, topic := range request.Topics {
		if request.Version == 0 {
			topic.Partitions = []int32{topic.Partition}
		}
		for _, index := range topic.Partitions { // before version 3
			topic.PartitionStates = append(topic.PartitionStates, kmsg.StopReplicaRequestTopicPartitionState{
				Partition: index, LeaderEpoch: int32(meta.NoLeaderEpoch), Delete: request.DeletePartitions,
			})
		}
		for _, state := range topic.PartitionStates {
			dismissals = append(dismissals, replica.Dismissal{
				ID: meta.PartitionID{Topic: topic.Topic, Index: state.Partition}, LeaderEpoch: meta.LeaderEpoch(state.LeaderEpoch), Delete: state.Delete,
			})
		}
	}
	return dismissals
}
