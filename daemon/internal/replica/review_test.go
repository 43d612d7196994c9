package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"klamm/daemon/internal/meta"
)

func TestASettledPartitionIsReviewedAgainOnlyOnceSomethingHappens(t *testing.T) {
	for name, event := range map[string]func(*trio){
		"a write":                 func(c *trio) { c.brokers[0].write(AcksLeader, "b") },
		"a new epoch":             func(c *trio) { c.elect(0, ids(0, 1)) },
		"a follower loses it all": func(c *trio) { c.brokers[0].fetchOnce(1, FetchPosition{LastEpoch: meta.NoLeaderEpoch}, 100) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newTrio(t, nil)
				c.elect(0, ids(0, 1))
				leader := c.brokers[0]
				leader.write(AcksLeader, "a")
				c.catchUp(1)
				if leader.CheckISRs(); len(leader.toCheck) > 0 {
					t.Fatal("a settled partition is still reviewed")
				}
				event(c)
				leader.CheckISRs()
				leader.wantProposal()
				time.Sleep(lagMax + time.Second)
				leader.CheckISRs()
				leader.wantProposal(0)
			})
		})
	}
}
