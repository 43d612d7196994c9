package reassign

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon"
	"klamm/daemon/client"
	"klamm/daemon/planner"
	"klamm/reassign/internal/driver"
)

// These tests run each engine against real brokers. Klamm's controller takes single reassignments as Kafka's does.

func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type testCluster struct {
	*client.Cluster
	t *testing.T
}

// withEachEngine gives the test three brokers, and a topic "a" with three partitions of 2 MB on broker 0.
func withEachEngine(t *testing.T, test func(c testCluster, kafka bool)) {
	for name, kafka := range map[string]bool{"jobs": false, "kafka": true} {
		t.Run(name, func(t *testing.T) {
			if kafka {
				engineFor = func(cluster *client.Cluster, _ driver.Snapshot) driver.Engine { return &driver.Kafka{Cluster: cluster} }
				t.Cleanup(func() { engineFor = driver.For })
			}
			ready, ended := make(chan []string, 1), make(chan error, 1)
			options := daemon.SandboxOptions{Brokers: 3, Dir: t.TempDir(), Ready: func(servers []string, _ string) { ready <- servers }}
			go func() { ended <- daemon.RunSandbox(t.Context(), options); close(ready) }()
			t.Cleanup(func() { ok(0, <-ended) })
			c := testCluster{ok(client.Connect(t.Context(), client.Options{BootstrapServers: <-ready})), t}
			t.Cleanup(c.Close)
			c.fill()
			test(c, kafka)
		})
	}
}

func (c testCluster) fill() {
	ctx := c.t.Context()
	producer := ok(c.NewClient(ctx, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression())))
	defer producer.Close()
	request := &kmsg.CreateTopicsRequest{TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "a", NumPartitions: -1, ReplicationFactor: -1}}}
	for index := range int32(3) {
		request.Topics[0].ReplicaAssignment = append(request.Topics[0].ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: index, Replicas: []int32{0}})
	}
	ok(c.Request(ctx, request))
	for i := range int32(12) {
		ok(0, producer.ProduceSync(ctx, &kgo.Record{Topic: "a", Partition: i % 3, Value: make([]byte, 500_000)}).FirstErr())
	}
}

// throttle returns the topic's list of throttled followers, and broker 1's rate.
func (c testCluster) throttle() (settings string) {
	for _, resource := range []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "a", ConfigNames: []string{planner.FollowerThrottledReplicas}},
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1", ConfigNames: []string{planner.FollowerThrottledRate}},
	} {
		response := ok(c.Request(c.t.Context(), &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{resource}}))
		for _, config := range response.(*kmsg.DescribeConfigsResponse).Resources[0].Configs {
			if config.Source != kmsg.ConfigSourceDefaultConfig {
				settings += " " + *config.Value
			}
		}
	}
	return settings
}

func (c testCluster) awaitThrottle(want string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	if client.Poll(ctx, func() (bool, error) { return c.throttle() == want, nil }) != nil {
		c.t.Fatalf("the throttle is %q, want %q", c.throttle(), want)
	}
}

func (c testCluster) wantPlacement(index, leader int32, replicas ...int32) {
	c.t.Helper()
	if got := ok(ok(c.Layout(c.t.Context(), nil)).Placement(partition("a", index))); got.Leader != leader || !slices.Equal(got.Replicas, replicas) {
		c.t.Errorf("got %+v, want leader %d of %v", got, leader, replicas)
	}
}

func TestABoundedPlanEndsOnItsPreferredLeadersAndLeavesNoThrottle(t *testing.T) {
	withEachEngine(t, func(c testCluster, kafka bool) {
		plan := Plan{Partitions: []Assignment{assign("a", 0, 1, 0), assign("a", 1, 1), assign("a", 2, 2, 1)}}
		execution := ok(Execute(t.Context(), c.Cluster, plan, ExecuteOptions{Throttle: Throttle{BytesPerSecond: 50e6}, MovesPerBrokerMax: 1, Elect: true}))
		if execution.NeedsAwait != kafka || (execution.Job == "") != kafka {
			c.t.Errorf("got %+v", execution)
		}
		verification := ok(Await(t.Context(), c.Cluster, execution, func(overview Overview) {
			if len(overview.Moves) > 1 {
				c.t.Errorf("%d moves out of broker 0 at once", len(overview.Moves))
			}
		}))
		if !verification.Complete {
			c.t.Errorf("got %+v", verification)
		}
		c.wantPlacement(0, 1, 1, 0)
		c.wantPlacement(1, 1, 1)
		c.wantPlacement(2, 2, 2, 1)
		c.awaitThrottle("")
	})
}

func TestACancelledPlanIsPutBackWithItsThrottle(t *testing.T) {
	withEachEngine(t, func(c testCluster, _ bool) {
		plan := Plan{Partitions: []Assignment{assign("a", 0, 1), assign("a", 2, 1, 0)}}
		ok(Execute(t.Context(), c.Cluster, plan, ExecuteOptions{Throttle: Throttle{BytesPerSecond: 1000}}))
		c.awaitThrottle(" 0:1,2:1 1000")
		if _, err := Execute(t.Context(), c.Cluster, Plan{Partitions: []Assignment{assign("a", 1, 2)}}, ExecuteOptions{}); !errors.Is(err, ErrBusy) {
			c.t.Errorf("a second plan gave %v", err)
		}
		for _, dryRun := range []bool{true, false} {
			if got := ok(Cancel(t.Context(), c.Cluster, plan, CancelOptions{DryRun: dryRun})).Cancelled; fmt.Sprint(got) != "[a-0 a-2]" {
				c.t.Errorf("dry run %v: cancelled %v", dryRun, got)
			}
		}
		c.wantPlacement(0, 0, 0)
		c.wantPlacement(2, 0, 0)
		c.awaitThrottle("")
	})
}

func TestAFaultyPlanIsRefusedWholeWithEveryFault(t *testing.T) {
	withEachEngine(t, func(c testCluster, _ bool) {
		plan := Plan{Partitions: []Assignment{assign("a", 0, 1), assign("a", 1, 7), assign("a", 2, 1, 1), assign("a", 9, 1), assign("b", 0, 1), assign("a", 9, 0)}}
		_, err := Execute(t.Context(), c.Cluster, plan, ExecuteOptions{Throttle: Throttle{BytesPerSecond: 1000}})
		wantFaults(c.t, err, "a-1: broker 7 is down", "a-2: replicas [1 1] contain a duplicate",
			"a-9: no such partition", "a-9: no such partition", "a-9: duplicate", `b-0: topic "b" does not exist`)
		c.wantPlacement(0, 0, 0)
		c.awaitThrottle("")
	})
}
