package admin

import (
	"bytes"
	"testing"

	"klamm/daemon/client"
)

// wantSound checks a file that was accepted: it names some partitions, and none twice.
func wantSound[T any](t *testing.T, entries []T, err error, identify func(T) NewOffset) {
	t.Helper()
	if err != nil {
		return
	}
	seen := map[NewOffset]bool{}
	for _, entry := range entries {
		seen[identify(entry)] = true
	}
	if len(entries) == 0 || len(seen) != len(entries) {
		t.Fatalf("accepted %+v", entries)
	}
}

func FuzzPartitionLists(f *testing.F) {
	f.Add([]byte(`{"partitions":[{"topic":"a","partition":0},{"topic":"a","partition":1}]}`))
	f.Add([]byte(`{"version":1,"partitions":[{"topic":"a","partition":0,"offset":-1}]}`))
	f.Add([]byte("g,a,0,17\r\n\"g\",a,1,0\r\n"))
	f.Fuzz(func(t *testing.T, file []byte) {
		partitions, err := ReadElectionList(bytes.NewReader(file))
		wantSound(t, partitions, err, func(p client.Partition) NewOffset { return NewOffset{Partition: p} })
		offsets, err := ReadOffsetList(bytes.NewReader(file))
		wantSound(t, offsets, err, func(o Offset) NewOffset { return NewOffset{Partition: o.Partition} })
		resets, err := ReadResetPlan(bytes.NewReader(file))
		wantSound(t, resets, err, func(o NewOffset) NewOffset { return NewOffset{Group: o.Group, Partition: o.Partition} })
	})
}
