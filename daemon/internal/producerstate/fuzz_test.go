package producerstate

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"klamm/daemon/internal/meta"
)

func FuzzProducerSnapshot(f *testing.F) {
	f.Add(Producers{7: {Epoch: 1, TransactionStart: meta.NoOffset, recentCount: 1}}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if data = slices.Clone(data); len(data) >= 6 {
			binary.BigEndian.PutUint32(data[2:], crc32.Checksum(data[6:], crc32.MakeTable(crc32.Castagnoli)))
		}
		if decoded, err := Decode(data); err == nil {
			again, err := Decode(decoded.Encode())
			if err != nil || !bytes.Equal(again.Encode(), decoded.Encode()) {
				t.Fatalf("after encoding it reads as %v, %v", again, err)
			}
		}
	})
}
