package group

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/group/offsets"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

const plainly = meta.NoProducer

func TestWhoMayCommit(t *testing.T) {
	w, a, b := pair(t)
	w.want(w.commit(outsider, plainly, 1, orders), kerr.UnknownMemberID)
	stale := a.Identity
	a.join()
	w.want(w.commit(b.Identity, plainly, 2, orders), nil) // on its way out of the generation
	b.join()
	w.want(w.commit(stale, plainly, 3, orders), kerr.IllegalGeneration)
	w.want(w.commit(stale, 7, 3, orders), kerr.IllegalGeneration)
	w.want(w.commit(b.Identity, plainly, 4, orders), kerr.RebalanceInProgress)
	w.wantOffset(orders, 2)
	w.want(w.commit(outsider, 7, 5, orders), nil)
}

func TestTransactionalOffsetsCountFromTheirMarker(t *testing.T) {
	w := newWorld(t, nil)
	w.want(w.commit(outsider, 7, 10, orders, refunds), nil)
	w.want(w.commit(outsider, 8, 20, orders), nil)
	w.want(w.commit(outsider, plainly, 30, refunds), nil)
	w.failOver(len(w.log))
	w.wantOffset(orders, meta.NoOffset)
	w.mark(8, false)
	w.want(w.m.fetch(team, []meta.PartitionID{orders}, true)[0].Err, kerr.UnstableOffsetCommit)
	w.mark(7, true)
	w.want(w.m.fetch(team, []meta.PartitionID{orders}, true)[0].Err, nil)
	w.wantOffset(orders, 10)
	w.wantOffset(refunds, 30)
}

func TestExpiry(t *testing.T) {
	w := newWorld(t, map[string]string{"offsets.retention.minutes": "10", "offsets.retention.check.interval.ms": "60000"})
	a := w.client("a")
	w.settle(a)
	w.want(w.commit(a.Identity, plainly, 1, orders, refunds), nil)
	w.passBeating(20*time.Minute, a)
	w.wantOffset(orders, 1)
	w.wantOffset(refunds, meta.NoOffset) // nobody subscribes to it

	w.want(a.leave(), nil)
	w.failOver(len(w.log))
	w.pass(9 * time.Minute)
	w.wantOffset(orders, 1)
	w.want(w.commit(outsider, plainly, 2, refunds), nil)
	w.pass(time.Minute)
	w.wantOffset(orders, meta.NoOffset)
	w.wantOffset(refunds, 2)
	w.pass(9 * time.Minute)
	w.wantGroup("Dead")
}

func TestOldClientChoosesItsRetention(t *testing.T) {
	w := newWorld(t, nil)
	w.want(w.m.commit(Commit{Group: team, From: outsider, RetentionMillis: 2 * retention.Milliseconds(), Offsets: []Committed{{orders, Offset{Next: 5}, -1}}}), nil)
	w.pass(2*retention - time.Hour)
	w.wantOffset(orders, 5)
	w.pass(time.Hour)
	w.wantGroup("Dead")
}

func TestDeletion(t *testing.T) {
	w, a, b := pair(t)
	w.want(w.commit(a.Identity, plainly, 1, orders, refunds), nil)
	spared, err := w.m.deleteOffsets(team, []meta.PartitionID{orders, refunds})
	if err != nil || !spared[orders] || spared[refunds] {
		t.Fatalf("spared %v: %v", spared, err)
	}
	w.wantOffset(orders, 1)
	w.wantOffset(refunds, meta.NoOffset)
	w.want(w.m.deleteGroup(team), kerr.NonEmptyGroup)

	w.want(a.leave(), nil)
	w.want(b.leave(), nil)
	w.batchMax = 1
	w.want(w.commit(outsider, plainly, 2, orders, refunds), kerr.InvalidCommitOffsetSize)
	w.want(w.m.deleteGroup(team), nil)
	w.want(w.m.deleteGroup(team), kerr.GroupIDNotFound)
	w.failOver(len(w.log))
	w.wantGroup("Dead")
}

func TestOffsetsOfADeletedTopicGoButNotThoseOfItsSuccessor(t *testing.T) {
	w := newWorld(t, nil)
	second := meta.PartitionID{Topic: orders.Topic, Index: 1}
	w.want(w.commit(outsider, plainly, 9, orders, second, refunds), nil)
	w.refusal = kerr.CoordinatorNotAvailable
	w.m.forgetTopics(map[string]meta.TopicID{orders.Topic: {}})
	w.refusal = nil
	w.want(w.commit(outsider, plainly, 1, second), nil)
	w.pass(retryDelay)
	w.wantOffset(orders, meta.NoOffset)
	w.wantOffset(second, 1)
	w.wantOffset(refunds, 9)
}

func TestOffsetsOfADeletedTopicReturnWithItUntilItsTimeIsUp(t *testing.T) {
	w := newWorld(t, nil)
	deleted := map[string]meta.TopicID{orders.Topic: meta.NewTopicID()}
	w.want(w.commit(outsider, plainly, 9, orders), nil)
	w.m.forgetTopics(deleted)
	w.wantOffset(orders, meta.NoOffset)
	if shown, listed := w.m.fetch(team, nil, false), w.m.list(); len(shown)+len(listed) > 0 {
		t.Fatalf("kept offsets show: %v, %v", shown, listed)
	}
	w.m.returnOffsets(map[string]meta.TopicID{orders.Topic: meta.NewTopicID()})
	w.wantOffset(orders, meta.NoOffset)

	w.replicate()
	w.env.nameOf = func(meta.TopicID) string { return orders.Topic }
	w.failOver(len(w.log))
	w.wantOffset(orders, 9)

	w.m.forgetTopics(deleted)
	w.pass(time.Hour)
	w.m.returnOffsets(deleted)
	w.wantOffset(orders, meta.NoOffset)
}

func TestAuditSparesWhatIsCommittedAfterTheLoad(t *testing.T) {
	w := newWorld(t, nil)
	second := meta.PartitionID{Topic: orders.Topic, Index: 1}
	w.want(w.commit(outsider, plainly, 9, orders, second, refunds), nil)
	w.replicate()
	var asked string
	var answer func(map[string]meta.TopicID)
	w.env.audit = func(_ *machine, topics []string, forget func(map[string]meta.TopicID)) func() {
		asked, answer = strings.Join(topics, " "), forget
		return func() {}
	}
	w.failOver(len(w.log))
	if asked != "orders refunds" {
		t.Fatalf("asked about %q", asked)
	}
	w.want(w.commit(outsider, plainly, 1, second), nil)
	answer(map[string]meta.TopicID{orders.Topic: {}})
	w.wantOffset(orders, meta.NoOffset)
	w.wantOffset(second, 1)
	w.wantOffset(refunds, 9)
}

func TestOffsetRecordIsInKafkasFormat(t *testing.T) {
	r := offsetRecord("g", meta.PartitionID{Topic: "t", Index: 2}, offsets.Stored{Offset: Offset{Next: 5, LeaderEpoch: 6, Metadata: "m"}, CommittedAt: 7, ExpiresAt: meta.NoTimestamp})
	want := strings.ReplaceAll("0001 000167 000174 00000002/0003 0000000000000005 00000006 00016d 0000000000000007", " ", "")
	if got := hex.EncodeToString(r.Key) + "/" + hex.EncodeToString(r.Value); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestEveryVersionIsRead(t *testing.T) {
	for version := range int16(valueVersionMax + 1) {
		w := newWorld(t, nil)
		offset, generation := offsetTombstone(team, orders), generationTombstone(team)
		offset.Value = (&kmsg.OffsetCommitValue{Version: version, Offset: 42}).AppendTo(nil)
		generation.Value = (&kmsg.GroupMetadataValue{
			Version: version, ProtocolType: "connect", Generation: 8, Protocol: new("default"), Leader: new("a-0"),
			Members: []kmsg.GroupMetadataValueMember{{MemberID: "a-0", SessionTimeoutMillis: 6000}},
		}).AppendTo(nil)
		w.want(w.Write(offset, record.Record{Key: []byte{0, 3, 'x'}, Value: []byte("of a later protocol")}, generation), nil)
		w.failOver(len(w.log))
		w.wantOffset(orders, 42)
		w.wantGroup("Stable 8 [a-0]")
	}
}

func TestUnreadableOffsetIsNotPassedOver(t *testing.T) {
	for _, value := range [][]byte{{}, {0, 3, 1}, {0, 99}} {
		r := offsetTombstone(team, orders)
		r.Value = value
		if newWorld(t, nil).m.Apply(coordinator.Entry{Record: r, Producer: plainly}) == nil {
			t.Errorf("the value %v was accepted", value)
		}
	}
}
