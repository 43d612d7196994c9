package zkstore

import (
	"testing"

	"klamm/daemon/internal/meta"
)

// This is version 1 as it was first stored. Every later release must read it.
func TestReplicaDeletionFormat(t *testing.T) {
	const stored = `{"version":1,"topic":"a","topic_id":"AQIDAAAAAAAAAAAAAAAAAA","moved":{"2":7}}`
	want := meta.ReplicaDeletion{Broker: 4, Topic: "a", TopicID: meta.TopicID{1, 2, 3}, Moved: map[int32]meta.LeaderEpoch{2: 7}}
	got, err := DecodeReplicaDeletion(4, []byte(stored))
	must(t, err)
	equal(t, got, want)

	ctx, s := newCluster(t)
	must(t, s.EnsureReplicaDeletions(ctx, 4))
	must(t, s.Commit(ctx, RecordReplicaDeletion(want)))
	sameDocument(t, read(t, s, "/klamm/deletions/4/deletion_0000000000").Data, stored)
}

func TestAReplicaDeletionThatCouldMatchAnyTopicIsRefused(t *testing.T) {
	for _, stored := range []string{
		`{"version":1,"topic":"a"}`,
		`{"version":1,"topic":"a","topic_id":"AAAAAAAAAAAAAAAAAAAAAA"}`,
		`{"version":1,"topic_id":"AQIDAAAAAAAAAAAAAAAAAA"}`,
		`{"version":2,"topic":"a","topic_id":"AQIDAAAAAAAAAAAAAAAAAA"}`,
	} {
		wantError(t, failure(DecodeReplicaDeletion(4, []byte(stored))), ErrMalformed)
	}
}
