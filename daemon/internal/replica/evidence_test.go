package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"klamm/daemon/internal/meta"
)

func TestAFetchThatDivergesProvesNothing(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	c.brokers[0].write(AcksLeader, "lost")
	c.elect(1, ids(0, 1))
	receipt := c.brokers[1].write(AcksAll, "kept")
	c.pull(0) // from offset 1, as if it held the write
	wantPending(t, receipt)
	c.catchUp(0)
	wantOutcome(t, receipt, nil)
}

func TestAFetchThatStillWaitsProvesNothingNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTrio(t, nil)
		c.elect(0, ids(0, 1, 2))
		leader := c.brokers[0]
		receipt := leader.write(AcksAll, "a")
		abandoned := leader.NewReader(1)
		abandoned.Seek(Target{Partition: orders}, Position{FetchPosition: FetchPosition{Offset: 1}, BytesMax: 1 << 20})
		go abandoned.Fetch(t.Context(), FetchParams{BytesMin: 1 << 20, BytesMax: 1 << 20, WaitMax: time.Second, BrokerEpoch: meta.NoBrokerEpoch})
		synctest.Wait()
		leader.fetchOnce(1, FetchPosition{LastEpoch: meta.NoLeaderEpoch}, meta.NoBrokerEpoch) // It has lost the record.
		leader.write(AcksLeader, "b")
		synctest.Wait()
		c.catchUp(2)
		wantPending(t, receipt)
	})
}

func TestAFetchInAnEarlierEpochProvesNothing(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1, 2))
	receipt := c.brokers[0].write(AcksAll, "a")
	c.catchUp(1)
	c.elect(0, ids(0, 1, 2))
	c.catchUp(2)
	wantPending(t, receipt)
	c.catchUp(1)
	wantOutcome(t, receipt, nil)
}

func TestALateOrderDoesNotBringBackASmallerISR(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0))
	leader := c.brokers[0]
	c.catchUp(1)
	leader.answerProposals(nil)
	wantError(t, leader.direct(ordersID, c.state), nil)
	receipt := leader.write(AcksAll, "a")
	leader.reviewAfter(2 * lagMax)
	wantPending(t, receipt)
}

func TestAnAnswerAppliesOnlyWhereItWasAskedFor(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(0, ids(0, 1))
	follower := c.brokers[1].partition()
	asked := follower.FetchPosition(0)
	c.brokers[0].write(AcksLeader, "a")
	c.catchUp(1)
	wantError(t, follower.HandleOffsetOutOfRange(asked, 5, 9), ErrStale)
}
