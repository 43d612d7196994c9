package daemon

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/admin"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// deleteTopics does what kafka-topics --delete does, and returns the topics that are unfinished.
func (b *testBroker) deleteTopics(pattern string) []string {
	return must(admin.DeleteTopics(b.t.Context(), b.client(), admin.Selection{Topic: pattern}, admin.DeleteOptions{})).Unfinished
}

// stopFirstBroker leaves the cluster to a new broker 1, which it returns.
func (c *testCluster) stopFirstBroker() *testBroker {
	c.brokers = append(c.brokers, nil)
	c.start(1, c.t.TempDir())
	c.brokers[0].stop()
	survivor := c.brokers[1]
	until(c.t, "broker 0 is known to be down", func() bool {
		_, live := survivor.view.Cluster().Broker(0)
		return !live
	})
	return survivor
}

func TestOffsetsOfATopicDeletedWithoutACoordinatorAreRemoved(t *testing.T) {
	c, first := startGroupCoordinator(t)
	commit := &kmsg.OffsetCommitRequest{Version: 9, Group: "team", Generation: -1}
	wantCode(t, first.commitJobs(commit, 2, "")[0].ErrorCode, nil)
	if unfinished := c.stopFirstBroker().deleteTopics("jobs"); len(unfinished) > 0 {
		t.Fatalf("the deletion of %v is unfinished", unfinished)
	}
	c.start(0, first.dir)
	until(t, "the group has gone with its only offset", func() bool {
		group := ask[*kmsg.DescribeGroupsResponse](c.brokers[0], &kmsg.DescribeGroupsRequest{Groups: []string{"team"}}).Groups[0]
		return group.ErrorCode == 0 && group.State == "Dead"
	})
}

func TestOnlyADeletionThatStallsIsUnfinished(t *testing.T) {
	c := startCluster(t, 1, nil)
	c.create("ends", nil, []int32{0})
	b := c.stopFirstBroker()
	// Broker 7 has never been seen, so it may run Kafka.
	stalls := zkclient.Create(zkstore.TopicPath("stalls"), []byte(`{"version":1,"partitions":{"0":[1,7]}}`))
	if err := b.membership.session.Load().Commit(t.Context(), stalls); err != nil {
		t.Fatal(err)
	}
	until(t, "the topic is known", func() bool { return b.view.Cluster().Topic("stalls") != nil })
	if unfinished := b.deleteTopics("ends,stalls"); !slices.Equal(unfinished, []string{"stalls"}) {
		t.Errorf("the unfinished topics are %v", unfinished)
	}
}
