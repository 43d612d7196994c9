package zkclient

import (
	"context"

	"klamm/daemon/internal/routine"
)

// A bulk write is split into Multis of this size, so that none holds up other requests for long.
const (
	BatchOpsMax   = 500
	batchBytesMax = 512 << 10
)

const (
	// batchesInFlightMax lets ZooKeeper prepare some Multis while it syncs others, and sync several at once.
	batchesInFlightMax = 8
	// OpsInFlightMax is how many small operations CommitGuardedInAnyOrder sends before it waits for an answer.
	OpsInFlightMax = batchesInFlightMax * (BatchOpsMax - 1) // each batch has the guard too
)

// CommitGuarded applies the groups in order, each one whole or not at all, and only
// while guard holds. After an error, some of the first groups may be applied.
func (s *Session) CommitGuarded(ctx context.Context, guard Op, groups ...[]Op) error {
	return s.commitBatches(ctx, s.batch(guard, groups), 1)
}

// CommitGuardedInAnyOrder is CommitGuarded for groups of which none depends on another, and is faster for
// very many. After an error, any of them may be applied.
func (s *Session) CommitGuardedInAnyOrder(ctx context.Context, guard Op, groups ...[]Op) error {
	return s.commitBatches(ctx, s.batch(guard, groups), batchesInFlightMax)
}

func (s *Session) commitBatches(ctx context.Context, batches [][]Op, inFlightMax int) error {
	for _, batch := range batches {
		if err := s.checkSize(batch); err != nil {
			return err
		}
	}
	// Those in flight are waited for even after a failure, so that whoever reads next sees what became of them.
	return routine.ForEachUntilError(len(batches), inFlightMax, func(i int) error { return s.Commit(ctx, batches[i]...) })
}

// batch packs groups into commits that each begin with guard. A group too big to share a commit gets its own.
func (s *Session) batch(guard Op, groups [][]Op) [][]Op {
	var batches [][]Op
	sizeBytes := 0
	for i, group := range groups {
		if len(group) == 0 {
			continue
		}
		groupBytes := s.SizeBytes(group)
		if len(batches) == 0 || len(batches[len(batches)-1])+len(group) > BatchOpsMax || sizeBytes+groupBytes > batchBytesMax {
			batches = append(batches, append(make([]Op, 0, min(1+len(groups)-i, BatchOpsMax)), guard))
			sizeBytes = s.SizeBytes([]Op{guard})
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], group...)
		sizeBytes += groupBytes
	}
	return batches
}
