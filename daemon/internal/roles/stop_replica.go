package roles

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/routine"
)

// StopReplica stops serving partitions, and deletes the logs that it is told to.
func (a *Applier) StopReplica(request *kmsg.StopReplicaRequest) *kmsg.StopReplicaResponse {
	stops := readStops(request)
	var outcomes []replica.Outcome
	err := a.fenced(header{request.ControllerID, request.ControllerEpoch, request.BrokerEpoch, request.IsKRaftController}, func() {
		for i, stop := range stops {
			stops[i].Keep = stop.LeaderEpoch == meta.EpochOfDeletion && a.keepsDeleted()
		}
		outcomes = a.Replicas.StopReplicas(stops)
		a.rolesChanged(outcomes)
		routine.Signal(a.unassigned)
	})
	response := &kmsg.StopReplicaResponse{ErrorCode: meta.ErrorCode(err)}
	for i, outcome := range outcomes {
		response.Partitions = append(response.Partitions, kmsg.StopReplicaResponsePartition{
			Topic: stops[i].ID.Topic, Partition: stops[i].ID.Index, ErrorCode: meta.ErrorCode(outcome.Err),
		})
	}
	return response
}

func readStops(request *kmsg.StopReplicaRequest) []replica.Stop {
	var stops []replica.Stop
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
			stops = append(stops, replica.Stop{
				ID: meta.PartitionID{Topic: topic.Topic, Index: state.Partition}, LeaderEpoch: meta.LeaderEpoch(state.LeaderEpoch), Delete: state.Delete,
			})
		}
	}
	return stops
}
