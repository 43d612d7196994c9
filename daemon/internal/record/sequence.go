package record

import (
	"math"

	"klamm/daemon/internal/meta"
)

// SequenceAt is the producer's number for the record at an offset of the batch, or -1.
func (b Batch) SequenceAt(offset meta.Offset) int32 {
	if b.BaseSequence() == noSequence {
		return noSequence
	}
	return (b.BaseSequence() + int32(offset-b.BaseOffset())) & math.MaxInt32
}
