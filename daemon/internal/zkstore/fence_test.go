package zkstore

import (
	"fmt"
	"testing"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

func TestDeposedControllerCannotWrite(t *testing.T) {
	ctx, address := testContext(t), startServer(t).Address()
	first, second := connect(t, address), connect(t, address)
	old, err := first.ClaimController(ctx, 1)
	must(t, err)
	_, err = second.ClaimController(ctx, 2)
	wantError(t, err, zkclient.ErrExists)

	// The first controller's session lives on, and it has heard of nothing.
	must(t, second.Commit(ctx, zkclient.Delete(ControllerPath, zkclient.AnyVersion)))
	current, err := second.ClaimController(ctx, 2)
	must(t, err)
	equal(t, current.Epoch, old.Epoch+1)
	wantError(t, first.CommitFenced(ctx, old, []zkclient.Op{zkclient.Create("/stale", nil)}), ErrFenced)
	_, err = first.AllocateProducerIDs(ctx, old, 1)
	wantError(t, err, ErrFenced)

	must(t, first.ReleaseController(ctx, old))
	holder, err := first.Controller(ctx)
	must(t, err)
	equal(t, holder, 2)
	must(t, second.ReleaseController(ctx, current))
	equal(t, read(t, first, ControllerPath).Exists, false)
}

// partitionGroups creates a topic's znodes as a controller does.
func partitionGroups(topic string, count int) (partitions []meta.PartitionID, groups [][]zkclient.Op) {
	groups = [][]zkclient.Op{{zkclient.Create(TopicPath(topic), nil), zkclient.Create(PartitionsPath(topic), nil)}}
	for index := range int32(count) {
		p := meta.PartitionID{Topic: topic, Index: index}
		state := EncodeState(meta.Leadership{Leader: meta.BrokerID(index), ISR: []meta.BrokerID{1, 2, 3}})
		partitions, groups = append(partitions, p), append(groups, []zkclient.Op{zkclient.Create(PartitionPath(p), nil), zkclient.Create(StatePath(p), state)})
	}
	return partitions, groups
}

func TestBulkWriteReadAndDelete(t *testing.T) {
	ctx, session := newCluster(t)
	fence, err := session.ClaimController(ctx, 0)
	must(t, err)
	partitions, groups := partitionGroups("wide", 600)
	must(t, session.CommitFenced(ctx, fence, groups...))
	must(t, session.Commit(ctx, zkclient.Set(StatePath(partitions[7]), []byte("junk"), 0), zkclient.Create(DeleteTopicPath("wide"), nil)))

	states, unreadable, err := session.States(ctx, append(partitions, meta.PartitionID{Topic: "absent"}))
	must(t, err)
	wantError(t, unreadable[partitions[7]], ErrMalformed)
	equal(t, len(states), 599)
	for p, state := range states {
		equal(t, int32(state.Leader), p.Index)
	}

	must(t, session.DeleteTree(ctx, fence, TopicPath("wide"), zkclient.Delete(DeleteTopicPath("wide"), zkclient.AnyVersion)))
	equal(t, read(t, session, TopicPath("wide")).Exists || read(t, session, DeleteTopicPath("wide")).Exists, false)
	must(t, session.DeleteTree(ctx, fence, TopicPath("wide")))
}

func BenchmarkWriteAndRead30000States(b *testing.B) {
	ctx, session := newCluster(b)
	fence, err := session.ClaimController(ctx, 0)
	must(b, err)
	for round := 0; b.Loop(); round++ {
		partitions, groups := partitionGroups(fmt.Sprint("topic", round), 30_000)
		must(b, session.CommitFenced(ctx, fence, groups...))
		_, _, err := session.States(ctx, partitions)
		must(b, err)
	}
}
