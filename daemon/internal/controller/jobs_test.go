package controller

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

func (c *cluster) job(id job.ID) job.Job {
	found, err := c.operator.Jobs(c.Context(), []job.ID{id})
	c.must(err)
	return found[0]
}

func (c *cluster) untilMarked(id job.ID, marks string) {
	c.Helper()
	c.until("the job's moves are "+marks, func() bool { return string(c.job(id).Status.Moves) == marks })
}

func (c *cluster) overrides(entity zkstore.Entity) string {
	overrides, err := c.operator.EntityConfig(c.Context(), entity)
	c.must(err)
	return fmt.Sprint(overrides)
}

// The sample must never change: it stands for what clusters out there hold.
func TestAJobOfVersion1IsCarriedOn(t *testing.T) {
	c := newCluster(t)
	sample, err := os.ReadFile("testdata/jobs-version-1.txt")
	c.must(err)
	for line := range strings.Lines(string(sample)) {
		path, data, _ := strings.Cut(strings.TrimSpace(line), " ")
		c.write(path, data)
	}
	equal(c, "spec", fmt.Sprint(c.job(7).Spec), fmt.Sprint(job.Spec{
		Revision: 3, Created: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), PlanName: "SAMPLE", PlanChunks: 2, RollbackOf: 6,
		BytesPerSecond: 1000, MovesPerBrokerMax: 1, Elect: true, PreserveThrottles: true, Paused: true, Withdrawn: job.MoveStates("wwwc"),
	}))

	c.join(1)
	controller := c.serving(c.start(0))
	c.untilMarked(7, "ddwc")
	c.must(c.operator.UpdateJob(c.Context(), 7, func(spec job.Spec) (job.Spec, error) {
		return job.Order{Paused: new(false), PreserveThrottles: new(false), BytesPerSecond: new(int64(5))}.Apply(spec, 4)
	}))
	c.untilMarked(7, "ddsc")
	equal(c, "broker 1", c.overrides(zkstore.BrokerEntity(1)), "map[follower.replication.throttled.rate:5 leader.replication.throttled.rate:5]")
	equal(c, "topic", c.overrides(zkstore.TopicEntity("a")),
		"map[follower.replication.throttled.replicas:0:1,1:1,2:1,3:1 leader.replication.throttled.replicas:3:7,0:0,1:0,2:0,3:0 retention.ms:5]")

	c.must(c.operator.UpdateJob(c.Context(), 7, func(spec job.Spec) (job.Spec, error) {
		return job.Order{Withdraw: job.MoveStates("wwcw")}.Apply(spec, 4)
	}))
	c.untilMarked(7, "ddcc")
	equal(c, "ended", c.job(7).Status.Ended, true)
	equal(c, "broker 0", c.overrides(zkstore.BrokerEntity(0)), "map[leader.replication.throttled.rate:77]")
	equal(c, "broker 1", c.overrides(zkstore.BrokerEntity(1)), "map[]")
	equal(c, "topic", c.overrides(zkstore.TopicEntity("a")), "map[leader.replication.throttled.replicas:3:7 retention.ms:5]")
	equal(c, "controller", c.serving(controller), controller)
}

func TestAPlanLargerThanAZnodeIsActedOnOnlyWhole(t *testing.T) {
	c := newCluster(t)
	c.join(1)
	c.serving(c.start(0))
	c.create("a", on(0, 1))
	c.untilLeader("a", 0)
	plan := job.Plan{{Partition: meta.PartitionID{Topic: "a"}, From: on(0, 1), To: on(1, 0)}}
	for i := range 5000 {
		plan = append(plan, job.Move{Partition: meta.PartitionID{Topic: fmt.Sprintf("gone-%0200d", i)}, From: on(0), To: on(1)})
	}

	c.must(c.operator.StoreJob(c.Context(), 1, job.Spec{Revision: 1, PlanName: "first"}, plan))
	c.untilMarked(1, "d"+strings.Repeat("g", 5000))
	equal(c, "chunks", c.job(1).Spec.PlanChunks, 4)
	c.must(c.operator.StoreJob(c.Context(), 1, job.Spec{Revision: 1, PlanName: "first"}, plan))

	// A plan whose job was never stored, and a job that has lost part of its plan.
	plan[0].From, plan[0].To = plan[0].To, plan[0].From
	err := c.operator.StoreJob(c.Context(), 1, job.Spec{Revision: 1, PlanName: "second"}, plan)
	equal(c, "the id is taken", errors.Is(err, zkclient.ErrExists), true)
	c.remove(zkstore.PlanPath("second") + "/2")
	c.must(c.operator.Commit(c.Context(),
		zkclient.Create(zkstore.JobPath(2), []byte(`{"version":1,"revision":1,"plan":"second","plan_chunks":4}`)),
		zkclient.Create(zkstore.JobPath(2)+"/status", []byte(`{"version":1,"moves":"5001w"}`))))
	c.untilLogged("chunk 2 is missing")
	c.write(zkstore.JobPath(3), `{"version":3}`)
	c.untilLogged("its format is version 3")
	equal(c, "moved once", slices.Equal(c.topic("a").Partitions[0].Replicas, on(1, 0)), true)
}

func TestOnlyKlammsControllerIsTakenToDriveJobs(t *testing.T) {
	c := newCluster(t)
	driver := func() string {
		controller, drives, err := c.operator.JobDriver(c.Context())
		c.must(err)
		return fmt.Sprint(controller, drives)
	}
	equal(c, "with no controller", driver(), "-1 false")
	foreign := c.connect()
	_, err := foreign.ClaimController(c.Context(), 9) // all that Kafka's does
	c.must(err)
	klamm := c.start(0)
	equal(c, "with Kafka's", driver(), "9 false")
	foreign.Close()
	c.serving(klamm)
	equal(c, "with Klamm's", driver(), "0 true")
}
