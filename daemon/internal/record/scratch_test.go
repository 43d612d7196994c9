package record

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

func TestEveryCodecStopsAtItsLimit(t *testing.T) {
	const limitBytes = 200 << 10
	for _, codec := range codecs[1:] {
		for size, want := range map[int]error{limitBytes: nil, limitBytes + 1: errTooLarge} {
			_, err := codec.decompress(nil, must(codec.compress(nil, make([]byte, size), defaultLevel)), limitBytes)
			wantError(t, err, want)
		}
	}
}

func TestABatchThatExplodesIsRefusedUnlessItsTopicAllowsThatSize(t *testing.T) {
	policy := lenient()
	policy.SizeBytesMax = 1 << 20
	zeros := func(size int) Batch { return build(Builder{Codec: Zstd}, Record{Value: make([]byte, size)}) }
	must(Admit(zeros(ordinaryScratch.sizeBytes), policy))
	huge := zeros(admittedBytesMax)
	_, err := Admit(huge, policy)
	wantEqual(t, meta.ErrorCode(err), kerr.MessageTooLarge.Code)
	policy.SizeBytesMax = admittedBytesMax + 100
	must(Admit(huge, policy))
}
