package zkclient

import "context"

// A bulk write is split into Multis of this size, so that none holds up other requests for long.
const (
	BatchOpsMax   = 500
	batchBytesMax = 512 << 10
)

// CommitGuarded applies the groups in order, each one whole or not at all, and only
// while guard holds. After an error, some of the first groups may be applied.
func (s *Session) CommitGuarded(ctx context.Context, guard Op, groups ...[]Op) error {
	batches := s.batch(guard, groups)
	for _, batch := range batches {
		if err := s.checkSize(batch); err != nil {
			return err
		}
	}
	for _, batch := range batches {
		if err := s.Commit(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}

// batch packs groups into commits that each begin with guard. A group too big to share a commit gets its own.
func (s *Session) batch(guard Op, groups [][]Op) [][]Op {
	var batches [][]Op
	sizeBytes := 0
	for _, group := range groups {
		if len(group) == 0 {
			continue
		}
		groupBytes := s.SizeBytes(group)
		if len(batches) == 0 || len(batches[len(batches)-1])+len(group) > BatchOpsMax || sizeBytes+groupBytes > batchBytesMax {
			batches = append(batches, []Op{guard})
			sizeBytes = s.SizeBytes([]Op{guard})
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], group...)
		sizeBytes += groupBytes
	}
	return batches
}
