package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Move is a reassignment under way. Replicas is the target followed by Removing.
type Move struct {
	Replicas []int32 `json:"replicas"`
	Adding   []int32 `json:"adding_replicas"`
	Removing []int32 `json:"removing_replicas"`
}

// Origin is the replicas that held the partition before the move.
func (m Move) Origin() []int32 { return replicasExcept(m.Replicas, m.Adding) }

// Target is the replicas that will hold the partition after the move.
func (m Move) Target() []int32 { return replicasExcept(m.Replicas, m.Removing) }

func replicasExcept(replicas, excluded []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(replicas), func(id int32) bool { return slices.Contains(excluded, id) })
}

// Moves reads every reassignment under way.
func (c *Cluster) Moves(ctx context.Context) (map[Partition]Move, error) {
	request := &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: TimeoutMillis(ctx)}
	answer, err := c.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.ListPartitionReassignmentsResponse)
	if err := Refusal(response.ErrorCode, response.ErrorMessage); err != nil {
		return nil, fmt.Errorf("listing reassignments: %w", err)
	}
	moves := map[Partition]Move{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			moves[Partition{Topic: topic.Topic, Index: p.Partition}] = Move{
				Replicas: p.Replicas, Adding: append([]int32{}, p.AddingReplicas...), Removing: append([]int32{}, p.RemovingReplicas...),
			}
		}
	}
	return moves, nil
}
