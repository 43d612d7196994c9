package replica

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/vfs"
)

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func wantPending(t *testing.T, receipt PendingWrite) {
	t.Helper()
	if known, err := receipt.Committed(); known {
		t.Fatalf("the write was answered (%v) before it was replicated", err)
	}
}

func wantOutcome(t *testing.T, receipt PendingWrite, want error) {
	t.Helper()
	if known, err := receipt.Committed(); !known || !errors.Is(err, want) {
		t.Fatalf("known = %v, error = %v; want %v", known, err, want)
	}
}

func consumerAt(offset meta.Offset) FetchPosition {
	return FetchPosition{Epoch: meta.NoLeaderEpoch, LastEpoch: meta.NoLeaderEpoch, Offset: offset}
}

func TestAWriteIsCommittedAndVisibleOnlyOnceTheWholeISRHasIt(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1, 2))
	leader := c.brokers[0]
	receipt := leader.write(AcksAll, "a")
	c.catchUp(1)
	c.pull(2) // it has the record, but the leader cannot know that yet
	wantPending(t, receipt)
	if seen := leader.fetchOnce(meta.NoBroker, consumerAt(0), -1); seen.Records.Length > 0 || seen.ErrorCode != 0 {
		t.Fatalf("a consumer got %+v", seen)
	}
	c.pull(2)
	wantOutcome(t, receipt, nil)
	if seen := leader.fetchOnce(meta.NoBroker, consumerAt(0), -1); seen.Records.Length == 0 || seen.HighWatermark != 1 {
		t.Fatalf("a consumer got %+v", seen)
	}
}

func TestAFollowerKeepsCommittedRecordsAboveItsOwnHighWatermark(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1, 2))
	receipt := c.brokers[0].write(AcksAll, "a")
	c.catchUp(1, 2)
	wantOutcome(t, receipt, nil)
	c.brokers[1].wantHighWatermark(0)
	c.elect(2, ids(1, 2))
	c.elect(1, ids(1))
	if got := c.brokers[1].contents(); !slices.Equal(got, []string{"a@0"}) {
		t.Fatalf("the new leader holds %v", got)
	}
}

func TestLogsConvergeAfterQuickElections(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	c.brokers[0].write(AcksLeader, "shared")
	c.catchUp(1)
	for _, turn := range []meta.BrokerID{0, 1, 0, 1} { // neither ever sees the other's epochs
		c.elect(turn, ids(turn))
		c.brokers[turn].write(AcksLeader, "x")
	}
	c.catchUp(0)
	want := []string{"shared@0", "x@2", "x@4"}
	for _, n := range c.brokers[:2] {
		if got := n.contents(); !slices.Equal(got, want) {
			t.Errorf("broker %d holds %v, want %v", n.Self, got, want)
		}
	}
}

func TestAFollowerDropsItsOwnEpochThoughTheSharedOneIsLongerOnTheLeader(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	c.brokers[0].write(AcksLeader, "a")
	c.catchUp(1)
	c.brokers[0].write(AcksLeader, "b")
	c.elect(1, ids(1))
	c.brokers[1].write(AcksLeader, "x")
	c.elect(0, ids(0))
	c.brokers[0].write(AcksLeader, "c")
	c.catchUp(1)
	if got, want := c.brokers[1].contents(), []string{"a@0", "b@0", "c@2"}; !slices.Equal(got, want) {
		t.Fatalf("the follower holds %v, want %v", got, want)
	}
}

func TestAnEpochThatWroteNothingDoesNotStopAFollower(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	c.brokers[0].write(AcksLeader, "a")
	c.catchUp(1)
	c.brokers[0].write(AcksLeader, "b")
	c.elect(1, ids(0, 1))
	c.elect(0, ids(0, 1))
	c.catchUp(1)
	c.brokers[0].write(AcksLeader, "c")
	c.catchUp(1)
	if got, want := c.brokers[1].contents(), []string{"a@0", "b@0", "c@2"}; !slices.Equal(got, want) {
		t.Fatalf("the follower holds %v, want %v", got, want)
	}
}

func TestRequestsFromAnotherEpochAreFenced(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	c.elect(0, ids(0, 1))
	leader := c.brokers[0]
	leader.write(AcksLeader, "a")
	for epoch, want := range map[meta.LeaderEpoch]*kerr.Error{0: kerr.FencedLeaderEpoch, 2: kerr.UnknownLeaderEpoch} {
		wantError(t, kerr.ErrorForCode(leader.fetchOnce(1, FetchPosition{Epoch: epoch, Offset: 1, LastEpoch: 1}, 100).ErrorCode), want)
		_, err := leader.partition().OffsetFor(Latest, epoch, Committed)
		wantError(t, err, want)
	}
	leader.wantHighWatermark(0)
}

func TestAnAnswerFromAnEarlierLeaderIsDropped(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1, 2))
	c.brokers[0].write(AcksLeader, "a")
	follower := c.brokers[1].partition()
	asked := follower.FetchPosition(0)
	answer := c.brokers[0].fetchOnce(1, asked, 100)
	c.elect(2, ids(1, 2), 1, 2)
	wantError(t, follower.Replicate(asked, bytesOf(answer.Records), LeaderOffsets{HighWatermark: 1}), ErrStale)
}

func TestAnIsolatedLeaderCannotCommitAlone(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1, 2))
	leader := c.brokers[0]
	receipt := leader.write(AcksAll, "a")
	leader.reviewAfter(lagMax + time.Second)
	leader.wantProposal(0)
	wantPending(t, receipt)
	leader.answerProposals(kerr.FencedLeaderEpoch)
	leader.reviewAfter(2 * lagMax)
	wantPending(t, receipt)
	c.elect(1, ids(1, 2))
	wantOutcome(t, receipt, kerr.NotLeaderForPartition)
}

func TestAWriteIsNotAcknowledgedByALaterTenure(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	lost := c.brokers[0].write(AcksAll, "lost")
	c.elect(1, ids(0, 1))
	c.brokers[1].write(AcksAll, "kept")
	c.catchUp(0)
	c.elect(0, ids(0))
	c.brokers[0].wantHighWatermark(1)
	wantOutcome(t, lost, kerr.NotLeaderForPartition)
}

func TestAProposedMemberHoldsTheHighWatermarkUntilItIsRefused(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0))
	leader := c.brokers[0]
	c.catchUp(1)
	leader.wantProposal(0, 1)
	receipt := leader.write(AcksAll, "a")
	leader.reviewAfter(2 * lagMax)
	wantPending(t, receipt)
	leader.answerProposals(kerr.IneligibleReplica)
	wantOutcome(t, receipt, nil)
}

func TestBelowMinISRNothingIsAcknowledgedOrCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTrio(t, map[string]string{"min.insync.replicas": "2"})
		c.elect(0, ids(0, 1))
		leader := c.brokers[0]
		receipt := leader.write(AcksAll, "waiting")
		time.Sleep(lagMax + time.Second)
		leader.CheckISRs()
		leader.answerProposals(nil)
		wantOutcome(t, receipt, kerr.NotEnoughReplicasAfterAppend)
		_, err := leader.partition().Append(batchOf("refused"), AcksAll)
		wantError(t, err, kerr.NotEnoughReplicas)
		leader.write(AcksLeader, "unsafe")
		leader.wantHighWatermark(0)

		c.catchUp(1)
		leader.answerProposals(nil)
		leader.wantHighWatermark(2)
	})
}

func TestAFollowerJoinsOnlyPastTheStartOfTheEpoch(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	c.brokers[0].write(AcksLeader, "a")
	c.pull(1)
	c.elect(1, ids(0, 1))
	leader := c.brokers[1]
	leader.wantHighWatermark(0)
	c.pull(2) // from offset 0, which is level with the stale high watermark
	leader.wantProposal()
	c.pull(2)
	leader.wantProposal(0, 1, 2)
}

func TestAFollowerThatWasLevelAMomentAgoJoinsOnlyWithAllThatIsCommitted(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*trio)
		fetchFrom FetchPosition
	}{
		"short of the epoch's start": {func(*trio) {}, FetchPosition{Epoch: 1, LastEpoch: meta.NoLeaderEpoch}},
		"short of the high watermark": {func(c *trio) {
			c.brokers[1].write(AcksLeader, "b")
			c.catchUp(0)
			c.brokers[1].wantHighWatermark(2)
		}, FetchPosition{Epoch: 1, Offset: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newTrio(t, nil)
				c.elect(0, ids(0, 1))
				c.brokers[0].write(AcksLeader, "a")
				c.pull(1)
				c.elect(1, ids(0, 1))
				leader := c.brokers[1]
				c.catchUp(2)
				leader.answerProposals(kerr.IneligibleReplica)
				test.meanwhile(c)
				time.Sleep(2 * barTime)
				leader.fetchOnce(2, test.fetchFrom, 100)
				leader.wantProposal()
				c.catchUp(2)
				leader.wantProposal(0, 1, 2)
			})
		})
	}
}

func TestAProposalNamesTheRegistrationThatCaughtUp(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0))
	leader := c.brokers[0]
	leader.fetchOnce(1, FetchPosition{LastEpoch: meta.NoLeaderEpoch}, 200)
	leader.fetchOnce(1, FetchPosition{LastEpoch: meta.NoLeaderEpoch}, 300)
	var named []kmsg.AlterPartitionRequestTopicPartitionNewEpochISR
	leader.answer = func(asked kmsg.AlterPartitionRequestTopicPartition) kmsg.AlterPartitionResponseTopicPartition {
		named = asked.NewEpochISR
		return kmsg.AlterPartitionResponseTopicPartition{ErrorCode: kerr.IneligibleReplica.Code}
	}
	wantError(t, leader.alterPartitions.send(t.Context(), leader.alterPartitions.take()), nil)
	if len(named) != 2 || named[1].BrokerID != 1 || named[1].BrokerEpoch != 200 {
		t.Fatalf("the controller was asked for %+v", named)
	}
}

func TestAFetchFromAReplacedProcessProvesNothing(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	leader := c.brokers[0]
	leader.write(AcksLeader, "a")
	leader.fetchOnce(1, FetchPosition{LastEpoch: meta.NoLeaderEpoch}, 200)
	wantError(t, kerr.ErrorForCode(leader.fetchOnce(1, FetchPosition{Offset: 1}, 100).ErrorCode), kerr.NotLeaderForPartition)
	leader.wantHighWatermark(0)
}

func TestTheLatestOffsetNeverGoesBack(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1, 2))
	c.brokers[0].write(AcksAll, "a")
	c.catchUp(1, 2)
	c.elect(1, ids(1, 2))
	_, err := c.brokers[1].partition().OffsetFor(Latest, meta.NoLeaderEpoch, Committed)
	wantError(t, err, kerr.OffsetNotAvailable)
	c.pull(2)
	if found := must(c.brokers[1].partition().OffsetFor(Latest, meta.NoLeaderEpoch, Committed)); found.Offset != 1 {
		t.Fatalf("the latest offset is %d", found.Offset)
	}
}

func TestOnlyAFollowerThatLagsForLongIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTrio(t, nil)
		c.elect(0, ids(0, 1, 2))
		leader := c.brokers[0]
		c.catchUp(1, 2)
		time.Sleep(10 * lagMax) // idle, and so left out of every fetch
		for range 4 {
			leader.write(AcksLeader, "a")
			leader.CheckISRs()
			leader.wantProposal()
			c.pull(1) // always one write behind
			time.Sleep(lagMax/4 + time.Second)
		}
		leader.CheckISRs()
		leader.wantProposal(0, 1)
	})
}

func TestAFollowerThatTheControllerDropsWithinTheEpochIsNotWaitedFor(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1, 2))
	leader := c.brokers[0]
	c.catchUp(1, 2)
	receipt := leader.write(AcksAll, "a")
	c.catchUp(1)
	wantPending(t, receipt)

	// Broker 2 is registered again by now, and was level a moment ago.
	c.state.ISR, c.state.PartitionEpoch = ids(0, 1), c.state.PartitionEpoch+1
	if err := leader.direct(ordersID, c.state); err != nil {
		t.Fatal(err)
	}
	wantOutcome(t, receipt, nil)
	leader.wantProposal()
	c.catchUp(2)
	leader.wantProposal(0, 1, 2)
}

func TestAFollowerThatIsDroppedBeforeItsAdmissionIsHeardOfIsNotWaitedFor(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	leader := c.brokers[0]
	c.catchUp(1, 2)
	leader.wantProposal(0, 1, 2)
	receipt := leader.write(AcksAll, "a")
	c.catchUp(1)
	wantPending(t, receipt)

	c.state.PartitionEpoch += 2 // the proposal, whose answer is lost, and then the drop
	if err := leader.direct(ordersID, c.state); err != nil {
		t.Fatal(err)
	}
	wantOutcome(t, receipt, nil)
}

func TestAFetchThatOutlastsItsFollowersDropDoesNotCountAsCatchingUp(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1, 2))
	leader, position := c.brokers[0], c.brokers[2].partition().FetchPosition(c.state.LeaderEpoch)
	waiting := leader.NewReader(2)
	defer waiting.Close()
	waiting.Seek(Target{Partition: orders}, Position{FetchPosition: position})
	params := FetchParams{BrokerEpoch: meta.NoBrokerEpoch}
	waiting.readAll(params, time.Now(), true, nil)

	c.state.ISR, c.state.PartitionEpoch = ids(0, 1), c.state.PartitionEpoch+1
	if err := leader.direct(ordersID, c.state); err != nil {
		t.Fatal(err)
	}
	waiting.readAll(params, time.Now(), false, nil)

	receipt := leader.write(AcksAll, "a")
	leader.fetchOnce(2, position, c.brokers[2].BrokerEpoch()) // it is back, and behind
	c.catchUp(1)
	wantOutcome(t, receipt, nil)
}

func TestStaleOrdersAreRefused(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(1, ids(0, 1))
	stale := c.state
	c.elect(0, ids(0))
	n := c.brokers[0]
	wantError(t, n.direct(ordersID, stale), kerr.StaleControllerEpoch)
	wantError(t, n.StopReplicas([]Stop{{ID: orders, LeaderEpoch: stale.LeaderEpoch, Delete: true}})[0].Err, kerr.FencedLeaderEpoch)
	n.write(AcksAll, "still the leader")

	wantError(t, n.StopReplicas([]Stop{{ID: orders, LeaderEpoch: meta.EpochOfDeletion, Delete: true}})[0].Err, nil)
	if n.Store.Log(orders) != nil {
		t.Fatal("the log outlived its deletion")
	}
}

func TestAStaleOrderDoesNotMakeAFollowerLeadAgain(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	stale := c.state
	c.elect(1, ids(0, 1))
	wantError(t, c.brokers[0].direct(ordersID, stale), kerr.StaleControllerEpoch)
	_, err := c.brokers[0].partition().Append(batchOf("refused"), AcksLeader)
	wantError(t, err, kerr.NotLeaderForPartition)
}

func TestARecreatedTopicStartsEmptyAndTheOldDataIsKept(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0))
	c.elect(0, ids(0))
	n := c.brokers[0]
	n.write(AcksAll, "precious")
	wantError(t, n.apply(Role{TopicID: meta.TopicID{2}, Leadership: meta.Leadership{ISR: ids(0)}, New: true}), nil)
	if got := n.contents(); len(got) > 0 {
		t.Fatalf("the new topic serves %v", got)
	}
	const aside = "/data/klamm+aside-0/"
	for _, entry := range must(n.disk.ReadDir(aside)) {
		if data, err := vfs.ReadFile(n.disk, aside+entry.Name()+"/orders-0/00000000000000000000.log"); err == nil && strings.Contains(string(data), "precious") {
			return
		}
	}
	t.Fatal("the old topic's data is gone")
}

func TestAWaitingWriteEndsByCommitTimeoutOrElection(t *testing.T) {
	for name, test := range map[string]struct {
		event func(*trio)
		want  error
	}{
		"commit":   {func(c *trio) { c.catchUp(1) }, nil},
		"timeout":  {func(*trio) {}, kerr.RequestTimedOut},
		"election": {func(c *trio) { c.elect(1, ids(1)) }, kerr.NotLeaderForPartition},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newTrio(t, nil)
				c.elect(0, ids(0, 1))
				receipt, outcome := c.brokers[0].write(AcksAll, "a"), make(chan error)
				go func() { outcome <- receipt.AwaitCommit(t.Context(), time.Now().Add(time.Minute)) }()
				synctest.Wait()
				test.event(c)
				wantError(t, <-outcome, test.want)
				if len(receipt.leaderState.waiters) > 0 {
					t.Error("a waiter was left behind")
				}
			})
		})
	}
}

func TestAFrozenHighWatermarkAdmitsNoLaggard(t *testing.T) {
	c := newTrio(t, map[string]string{"min.insync.replicas": "2"})
	c.elect(0, ids(0))
	leader := c.brokers[0]
	leader.write(AcksLeader, "only on the leader")
	c.pull(1) // from offset 0, which is both the high watermark and the start of the epoch
	leader.wantProposal()
	c.pull(1)
	leader.wantProposal(0, 1)
}

func TestStartingAMoveDoesNotFreezeTheHighWatermark(t *testing.T) {
	n := newTrio(t, map[string]string{"min.insync.replicas": "2"}).brokers[0]
	moving := meta.Assignment{Replicas: ids(1, 0), Adding: ids(1), Removing: ids(0)}
	wantError(t, n.ApplyLeaderAndISR([]Role{{ID: orders, Assignment: moving, Leadership: meta.Leadership{ISR: ids(0)}}})[0].Err, nil)
	n.write(AcksLeader, "a")
	n.wantHighWatermark(1)
}

func TestALeftoverLogWithNoTopicIDIsAdoptedOnlyIfItsEpochsFit(t *testing.T) {
	for epoch, want := range map[meta.LeaderEpoch]error{6: kerr.StaleControllerEpoch, 7: nil} {
		n := newTrio(t, nil).brokers[0]
		wantError(t, n.direct(meta.TopicID{}, meta.Leadership{LeaderEpoch: 7, ISR: ids(0)}), nil)
		n.write(AcksAll, "old")
		wantError(t, n.direct(ordersID, meta.Leadership{LeaderEpoch: epoch, ISR: ids(0)}), want)
		if got := n.contents(); len(got) != 1 || (n.partition().TopicID() == ordersID) != (want == nil) {
			t.Errorf("at epoch %d the topic serves %v", epoch, got)
		}
	}
}

func TestAPartitionLeftOutOfTheWholeStateIsNoLongerLed(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0))
	n := c.brokers[0]
	n.write(AcksAll, "kept")
	n.StopReplicas(n.Unnamed(nil))
	_, err := n.partition().Append(batchOf("refused"), AcksLeader)
	wantError(t, err, kerr.NotLeaderForPartition)
	if got := n.contents(); len(got) != 1 {
		t.Errorf("the log holds %v", got)
	}
}

func TestNothingIsCommittedWhileThereIsAnELR(t *testing.T) {
	c := newTrio(t, nil) // this broker has already heard that min ISR is 1, and the controller has not
	leader := c.brokers[0]
	alone := meta.Leadership{ISR: ids(0)}
	must(0, leader.apply(Role{TopicID: ordersID, Leadership: alone, ELR: ids(1)}))
	receipt := leader.write(AcksAll, "a")
	wantPending(t, receipt)

	alone.LeaderEpoch, alone.PartitionEpoch = 1, 1
	must(0, leader.direct(ordersID, alone))
	wantOutcome(t, receipt, nil)
}

func TestAFollowerSetsAsideWhatItCutsOnlyIfThatMayBeCommitted(t *testing.T) {
	for _, keep := range []bool{false, true} {
		c := newTrio(t, nil)
		c.elect(0, ids(0, 1))
		deposed := c.brokers[0]
		deposed.write(AcksLeader, "above the high watermark")
		c.elect(1, ids(1), 1)
		must(0, deposed.apply(Role{TopicID: ordersID, Leadership: c.state, KeepTruncated: keep}))
		c.brokers[1].write(AcksLeader, "the new leader's")
		c.catchUp(0)
		if asides := deposed.Store.Asides(); (len(asides) == 1) != keep || !slices.Equal(deposed.contents(), c.brokers[1].contents()) {
			t.Errorf("told to keep: %v; it holds %q and set aside %v", keep, deposed.contents(), asides)
		}
	}
}

func TestALogThatWasSetAsideReturnsOnlyWhereItWillBeCompared(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(1, ids(1), 1)
	n := c.brokers[1]
	n.write(AcksAll, "a", "b")
	n.evict(orders)
	must(0, n.Store.SetAside(orders, logformat.AsideDisplaced, "an earlier release guessed"))

	c.elect(0, ids(0), 0, 1)
	if end := n.partition().log.LogEndOffset(); end != 0 || !n.Store.CanRestore(orders, ordersID) {
		t.Fatalf("a replica that copies an empty leader has a log that ends at %d", end)
	}
	c.state.LeaderEpoch, c.state.ISR = c.state.LeaderEpoch+1, ids(0, 1)
	if fault := faultOf(n.direct(ordersID, c.state)); fault == nil || fault.Fault != meta.LogRestored || n.partition().log.LogEndOffset() != 2 {
		t.Errorf("in the ISR it answers %v", fault)
	}
}

func TestMetadataThatLacksAPartitionAccountsForNoLog(t *testing.T) {
	n := newTrio(t, nil).brokers[0]
	n.Store = must(storage.Open(storage.Options{FS: vfs.NewMemory(), Settings: n.Settings, Log: n.Log})) // an empty mount point
	must(0, n.Store.Load(t.Context()))
	n.View.Publish((&meta.Cluster{}).With(1, []meta.Broker{{ID: 0}, {ID: 1}}, nil)) // as a new Kafka controller begins
	must(0, n.direct(ordersID, meta.Leadership{Leader: meta.NoBroker, LeaderEpoch: 5, ISR: ids(0)}))
	must(0, n.AccountForLogs())
	wantError(t, n.direct(ordersID, meta.Leadership{Leader: 0, LeaderEpoch: 6, ISR: ids(0)}), kerr.KafkaStorageError)
}

func TestADeletionOutlastsAStartWithoutTheDiskEvenIfNoRoleCame(t *testing.T) {
	n := newTrio(t, nil).brokers[0]
	n.Store = must(storage.Open(storage.Options{FS: vfs.NewMemory(), Settings: n.Settings, Log: n.Log})) // an empty mount point
	must(0, n.Store.Load(t.Context()))
	n.View.Publish((&meta.Cluster{}).With(1, []meta.Broker{{ID: 0}, {ID: 1}}, nil))
	n.unassign(orders)
	n.evict(orders)
	if must(0, n.AccountForLogs()); n.Store.MayLackLogs() {
		t.Fatal("with nothing assigned, a log is still missed")
	}
	must(0, n.StopReplicas([]Stop{{ID: orders, LeaderEpoch: meta.EpochOfDeletion, Delete: true}})[0].Err)
	unwanted := func(int32, meta.TopicID) bool { return false }
	for topic, want := range map[string]Progress{orders.Topic: OutOfReach, "never-here": Deleted} {
		if got := must(n.DeleteRecordedReplicas(meta.ReplicaDeletion{Topic: topic, TopicID: ordersID}, unwanted, false)); got != want {
			t.Errorf("the deletion of %s has come to %v, want %v", topic, got, want)
		}
	}
}
