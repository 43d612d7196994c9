package storage

import (
	"testing"

	"klamm/daemon/internal/meta"
)

func TestManyLogsAreDurableAfterClosingInBulk(t *testing.T) {
	r := newRig(t, nil)
	for index := range int32(100) {
		l, err := r.Create(meta.PartitionID{Topic: "many", Index: index}, meta.TopicID{1})
		check(t, err)
		produce(t, l, idempotent(t, 0, 0, 1), 3)
	}
	check(t, r.Close())
	r.start(r.disk.Crash())
	equal(t, "logs", len(r.Logs()), 100)
	equal(t, "clean stop", r.dirs[0].cleanStop, true)
	for _, l := range r.Logs() {
		equal(t, "topic id", l.TopicID(), meta.TopicID{1})
		equal(t, "epoch", l.EpochAt(0), 3)
		equal(t, "duplicate", produce(t, l, idempotent(t, 0, 0, 1), 3).Duplicate, true)
	}
}
