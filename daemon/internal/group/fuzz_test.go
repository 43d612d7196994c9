package group

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/group/offsets"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

func FuzzGroupRecords(f *testing.F) {
	offset := offsetRecord("g", meta.PartitionID{Topic: "orders"}, offsets.Stored{ExpiresAt: meta.NoTimestamp})
	f.Add(offset.Key, offset.Value)
	generation := kmsg.GroupMetadataValue{Version: valueVersion, Members: []kmsg.GroupMetadataValueMember{{MemberID: "m"}}}
	f.Add(generationTombstone("g").Key, generation.AppendTo(nil))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		r := record.Record{Key: key, Value: value}
		switch kindOf(key) {
		case offsetKind:
			id, partition, offset, err := decodeOffset(r)
			if err != nil || offset == nil {
				return
			}
			if idAgain, partitionAgain, again, err := decodeOffset(offsetRecord(id, partition, *offset)); err != nil || idAgain != id || partitionAgain != partition || *again != *offset {
				t.Fatalf("%+v was stored, and read as %+v, %v", offset, again, err)
			}
		case generationKind:
			id, stored, err := decodeGeneration(r)
			if err != nil || stored == nil {
				return
			}
			r = generationTombstone(id)
			r.Value = stored.AppendTo(nil)
			if _, again, err := decodeGeneration(r); err != nil || !bytes.Equal(again.AppendTo(nil), r.Value) {
				t.Fatalf("%+v was stored, and read as %+v, %v", stored, again, err)
			}
		case unknownKind:
		}
	})
}
