package txn

import (
	"reflect"
	"testing"

	"klamm/daemon/internal/meta"
)

func FuzzStateRecords(f *testing.F) {
	seed := (&Transaction{ID: "a", State: Ongoing, Partitions: []meta.PartitionID{{Topic: "orders", Index: 1}}}).encode()
	f.Add(seed.Key, seed.Value)
	f.Fuzz(func(t *testing.T, key, value []byte) {
		id, err := decodeKey(key)
		if err != nil {
			return
		}
		read, err := decodeValue(id, value)
		if err != nil {
			return
		}
		if again, err := decodeValue(id, read.encode().Value); err != nil || !reflect.DeepEqual(again, read) {
			t.Fatalf("%+v was stored, and read as %+v, %v", read, again, err)
		}
	})
}
