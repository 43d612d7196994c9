package e2e

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const offsetsTopic = "__consumer_offsets"

// groupMember returns a member of the group "team" that commits only when told to.
func (c cluster) groupMember(topic string, options ...kgo.Opt) *kgo.Client {
	return c.client(append([]kgo.Opt{kgo.ConsumerGroup("team"), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit()}, options...)...)
}

// awaitTeam waits until "team" is stable, with a member for each number, who holds that many partitions.
func (c cluster) awaitTeam(holdings ...int32) (described kadm.DescribedGroup) {
	c.t.Helper()
	admin, ctx := c.admin(), patiently(c.t)
	eventually(c.t, func() error {
		groups, err := admin.DescribeGroups(ctx, "team")
		described = groups["team"]
		var held ids
		for _, member := range described.Members {
			count := 0
			if assignment, ok := member.Assigned.AsConsumer(); ok {
				for _, topic := range assignment.Topics {
					count += len(topic.Partitions)
				}
			}
			held = append(held, int32(count))
		}
		return errors.Join(err, described.Err, differs("state", described.State, "Stable"), differs("holdings", sorted(held), holdings))
	})
	return described
}

func TestGroupOutlivesItsCoordinatorAndAMoveOfItsPartition(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, settings{"offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "2", "group.initial.rebalance.delay.ms": "0"})
	topic := c.createTopic(ids{0, 1, 2})
	var assignments atomic.Int32
	member := c.groupMember(topic, kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { assignments.Add(1) }))
	round := 0
	work := func() {
		t.Helper()
		round++
		sent := c.produce(topic, numbered("round"+strconv.Itoa(round), 10, 0))
		sameValues(t, valuesOf(c.poll(member, len(sent))), sent)
		eventually(t, func() error { return member.CommitUncommittedOffsets(patiently(t)) })
	}
	work()
	before := c.awaitTeam(1)
	survives := func(coordinator int32) {
		t.Helper()
		after := c.awaitTeam(1)
		equal(t, "the coordinator", after.Coordinator.NodeID, coordinator)
		equal(t, "the member", after.Members[0].MemberID, before.Members[0].MemberID)
		offsets, err := c.admin().FetchOffsets(patiently(t), "team")
		must(t, err)
		equal(t, "the committed offset", offsets[topic][0].At, int64(10*round))
		work()
	}

	replicas := c.assignment(offsetsTopic)[0]
	spare := 0 + 1 + 2 - replicas[0] - replicas[1]
	c.kill(replicas[0])
	c.awaitLeader(offsetsTopic, replicas[1])
	survives(replicas[1])

	c.reassign(planFile(t, offsetsTopic, spare), "--execute").exits(0)
	c.awaitLeader(offsetsTopic, spare)
	survives(spare)
	equal(t, "how often the member was given partitions", assignments.Load(), int32(1))
}

func TestMembersShareOutPartitions(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, settings{"offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "1", "group.initial.rebalance.delay.ms": "0"})
	topic := c.createTopic(ids{0}, ids{0})
	for _, balancer := range []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.CooperativeStickyBalancer()} {
		join := func() *kgo.Client {
			return c.groupMember(topic, kgo.Balancers(balancer), kgo.HeartbeatInterval(100*time.Millisecond))
		}
		first := join()
		c.awaitTeam(2)
		second, third := join(), join()
		c.awaitTeam(0, 1, 1)
		first.LeaveGroup()
		second.LeaveGroup()
		c.awaitTeam(2)
		third.LeaveGroup()
	}
}
