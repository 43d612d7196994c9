package controller

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

func TestEachElectionRaisesTheEpochByOne(t *testing.T) {
	c := newCluster(t)
	nodes := []*node{c.start(0), c.start(1), c.start(2)}
	for epoch := 1; epoch < 10; epoch++ {
		winner := c.serving(nodes...)
		equal(c, "the epoch", c.epoch(), strconv.Itoa(epoch))
		for _, n := range nodes {
			response := n.ListPartitionReassignments(t.Context(), kmsg.NewPtrListPartitionReassignmentsRequest())
			equal(c, "being refused", response.ErrorCode == kerr.NotController.Code, n != winner)
			active, _ := n.Active()
			equal(c, "the controller's endpoint", active.Endpoints[0], winner.Endpoints[0])
		}
		c.remove(zkstore.ControllerPath)
		c.until("brokers hear from the next controller", func() bool { return nodes[0].knowledge().controllerEpoch > int32(epoch) })
	}
	equal(c, "/feature existing", c.read("/feature").Exists, true)
}

func TestExpiryEndsTheTermAndMovesLeaders(t *testing.T) {
	c := newCluster(t)
	first := c.serving(c.start(0))
	second := c.start(1)
	c.until("the second broker is known", func() bool { return second.knowledge().fullRoles == 1 })
	c.create("a", on(0, 1))

	c.store.ExpireSession(first.session.ID())
	if err := <-first.result; !errors.Is(err, zkclient.ErrExpired) {
		t.Fatalf("Run returned %v", err)
	}
	c.untilLeader("a", 1)
	equal(c, "the epoch", c.epoch(), "2")
	c.untilLogged(`partition=a-0 from=0 to=1 reason="leader lost"`)
	c.until("the second term starts with everything", func() bool { return second.knowledge().fullRoles == 2 && second.knowledge().fullMetadata == 2 })
}

func TestAFailoverOfSeveralStepsReachesEveryPartition(t *testing.T) {
	const partitions = 2*stepWritesMax + 1
	c := newCluster(t)
	survivor := c.serving(c.start(0))
	victim := c.start(1)
	c.until("the second broker is known", func() bool { return victim.knowledge().fullRoles == 1 })
	c.create("a", slices.Repeat([][]meta.BrokerID{on(1, 0)}, partitions)...)
	allLedBy := func(leader meta.BrokerID) func() bool {
		return func() bool {
			heard := survivor.knowledge()
			return len(heard.roles) == partitions && maps.Equal(heard.roles, heard.leaders) &&
				!slices.ContainsFunc(slices.Collect(maps.Values(heard.roles)), func(id meta.BrokerID) bool { return id != leader })
		}
	}
	c.until("broker 1 leads", allLedBy(1))

	c.store.ExpireSession(victim.session.ID())
	c.until("broker 0 leads", allLedBy(0))
	equal(c, "how often it was told everything", survivor.knowledge().fullRoles, 1)
}

func TestOverwritingTheSeatStartsAnElection(t *testing.T) {
	c := newCluster(t)
	nodes := []*node{c.start(0), c.start(1)}
	forgeries := []func(holder meta.BrokerID) string{
		func(holder meta.BrokerID) string {
			return fmt.Sprintf(`{"version":1,"brokerid":%d,"timestamp":"0"}`, 1-holder)
		},
		func(meta.BrokerID) string { return `{"version":1,"brokerid":77,"timestamp":"0"}` },
		func(meta.BrokerID) string { return "garbage" },
	}
	for i, forge := range forgeries {
		c.write(zkstore.ControllerPath, forge(c.serving(nodes...).ID))
		c.until("there is an election", func() bool { return c.epoch() == strconv.Itoa(i+2) })
	}
	c.serving(nodes...)
	c.create("after", on(0, 1))
	equal(c, "the epoch", c.epoch(), "4")
}

func TestAPermanentSeatIsCleared(t *testing.T) {
	c := newCluster(t)
	c.write(zkstore.ControllerPath, `{"version":1,"brokerid":0,"timestamp":"0"}`)
	c.serving(c.start(0))
}

func TestADeposedControllerCannotWrite(t *testing.T) {
	c := newCluster(t)
	follower := c.join(1)
	controller := c.serving(c.start(0))
	c.create("a", on(0, 1))
	c.until("the topic is announced", func() bool { return len(follower.knowledge().leaders) == 1 })

	// A successor has raised the epoch, and the news of it has yet to arrive.
	c.write(zkstore.ControllerEpochPath, "7")
	equal(c, "the answer", c.propose(controller, controller, "a", 0), kerr.NotController.Code)
	c.until("it stands again", func() bool { return c.epoch() == "8" })
	c.serving(controller)
	equal(c, "the ISR", fmt.Sprint(c.state("a").ISR), "[0 1]")
}

func TestASecondTermRemembersNothing(t *testing.T) {
	c := newCluster(t)
	leaving := c.join(1)
	controller := c.serving(c.start(0))
	c.create("a", on(0, 1))
	controller.ControlledShutdown(t.Context(), &kmsg.ControlledShutdownRequest{BrokerID: 1, BrokerEpoch: int64(leaving.Epoch)})
	equal(c, "the answer", c.propose(controller, controller, "a", 0, 1), kerr.IneligibleReplica.Code)

	c.remove(zkstore.ControllerPath)
	c.until("the second term begins", func() bool { return leaving.knowledge().controllerEpoch == 2 })
	equal(c, "the answer", c.propose(controller, controller, "a", 0, 1), 0)
}

func TestALostConnectionDoesNotEndTheTerm(t *testing.T) {
	c := newCluster(t)
	c.serving(c.start(0))
	c.store.DropConnections()
	c.create("a", on(0))
	equal(c, "the epoch", c.epoch(), "1")
}
