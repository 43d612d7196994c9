package reassign

import (
	"context"
	"maps"
	"slices"

	"klamm/daemon/client"
)

// MoveList is the result of List.
type MoveList struct {
	Moves []PartitionMove `json:"moves"`
}

// PartitionMove is a partition and its move.
type PartitionMove struct {
	client.Partition
	client.Move
}

// List returns the moves under way, in order.
func List(ctx context.Context, cluster *client.Cluster) (MoveList, error) {
	moves, err := cluster.Moves(ctx)
	list := MoveList{Moves: []PartitionMove{}}
	for _, partition := range slices.SortedFunc(maps.Keys(moves), client.Partition.Compare) {
		list.Moves = append(list.Moves, PartitionMove{Partition: partition, Move: moves[partition]})
	}
	return list, err
}
