package driver

import (
	"context"
	"slices"

	"klamm/daemon/client"
)

// Plan is moves in order of partition.
type Plan []client.JobMove

// Find returns a partition's move.
func (p Plan) Find(partition client.Partition) (client.JobMove, bool) {
	if i, found := slices.BinarySearchFunc(p, partition, client.JobMove.Compare); found {
		return p[i], true
	}
	return client.JobMove{}, false
}

// Wants reports whether the plan has that target for the partition.
func (p Plan) Wants(partition client.Partition, target []int32) bool {
	move, found := p.Find(partition)
	return found && slices.Equal(move.To, target)
}

// Covers reports whether the plan wants all that a job's move does.
func (p Plan) Covers(move client.JobMove) bool {
	planned, found := p.Find(move.Partition)
	return found && includes(planned, move)
}

// includes reports whether a move has another's target, and all of its directories.
func includes(move, other client.JobMove) bool {
	return slices.Equal(move.To, other.To) && !slices.ContainsFunc(other.LogDirs, func(dir client.JobLogDir) bool { return !WantsLogDir(move, dir.Broker, dir.To) })
}

// WantsLogDir reports whether a move puts the broker's replica in that directory.
func WantsLogDir(move client.JobMove, broker int32, path string) bool {
	return slices.ContainsFunc(move.LogDirs, func(dir client.JobLogDir) bool { return dir.Broker == broker && dir.To == path })
}

// NamesLogDirs reports whether a move says which directory any replica should be in.
func NamesLogDirs(move client.JobMove) bool { return len(move.LogDirs) > 0 }

// ChangesDisk reports whether a broker has to copy the replica from one of its disks to another.
func ChangesDisk(dir client.JobLogDir) bool { return dir.From != "" && dir.From != dir.To }

// Where returns the moves that pass.
func (p Plan) Where(passes func(client.JobMove) bool) Plan {
	return slices.DeleteFunc(append(Plan{}, p...), func(move client.JobMove) bool { return !passes(move) })
}

// Partitions lists those that the plan moves.
func (p Plan) Partitions() []client.Partition {
	partitions := make([]client.Partition, len(p))
	for i, move := range p {
		partitions[i] = move.Partition
	}
	return partitions
}

// Topics lists the plan's topics in order.
func (p Plan) Topics() []string { return TopicsOf(p.Partitions()) }

// TopicsOf lists the partitions' topics in order. It is never nil, which would stand for all topics.
func TopicsOf(partitions []client.Partition) []string {
	topics := make([]string, len(partitions))
	for i, partition := range partitions {
		topics[i] = partition.Topic
	}
	return Distinct(topics)
}

// Distinct returns the values sorted, each once.
func Distinct[T int32 | string](values []T) []T {
	values = append([]T{}, values...)
	slices.Sort(values)
	return slices.Compact(values)
}

// IsOpen reports whether a job's move has yet to end.
func IsOpen(move client.JobMove) bool {
	return move.State == client.MoveWaiting || move.State == client.MoveStarted
}

// StartsWith holds of a partition's replicas both during and after a move to target.
func StartsWith(replicas, target []int32) bool {
	return len(replicas) >= len(target) && slices.Equal(replicas[:len(target)], target)
}

// AwaitShown returns once every live broker shows, for each partition that still exists, replicas that fit its target.
func (p Plan) AwaitShown(ctx context.Context, cluster *client.Cluster, fit func(replicas, target []int32) bool) error {
	return cluster.AwaitLayout(ctx, p.Topics(), func(seen *client.Layout) bool {
		return !slices.ContainsFunc(p, func(move client.JobMove) bool {
			placement, err := seen.Placement(move.Partition)
			return err == nil && !fit(placement.Replicas, move.To)
		})
	})
}
