package logformat

import (
	"maps"
	"slices"
	"testing"

	"klamm/daemon/internal/meta"
)

// Whatever is read from a checkpoint or from partition.metadata reads the same once it is written again.
func FuzzTextFiles(f *testing.F) {
	f.Add([]byte("0\n2\norders 0 17\naudit 3 0\n"))
	f.Add([]byte("0\n2\n0 0\n3 12\n"))
	f.Add([]byte("0\n2\n0 1\n1 1")) // an epoch that wrote nothing
	f.Add(EncodeTopicID(meta.TopicID{1}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if offsets, err := DecodeCheckpoint(data); err == nil {
			again, err := DecodeCheckpoint(EncodeCheckpoint(offsets))
			if err != nil || !maps.Equal(again, offsets) {
				t.Fatalf("after encoding it reads as %v, %v", again, err)
			}
		}
		if history, err := DecodeEpochs(data); err == nil {
			again, err := DecodeEpochs(history.Encode())
			if err != nil || !slices.Equal(again.Entries, history.Entries) {
				t.Fatalf("after encoding it reads as %v, %v", again, err)
			}
		}
		if id, err := DecodeTopicID(data); err == nil {
			again, err := DecodeTopicID(EncodeTopicID(id))
			if err != nil || again != id {
				t.Fatalf("after encoding it reads as %v, %v", again, err)
			}
		}
	})
}
