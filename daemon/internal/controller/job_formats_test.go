package controller

import (
	"testing"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkstore"
)

func TestOnlyAJobThatNamesLogDirsIsStoredAsVersion2(t *testing.T) {
	c := newCluster(t)
	c.must(c.operator.EnsureJobFolders(c.Context()))
	const spec = `"revision":1,"created":"0001-01-01T00:00:00Z","plan":"p","plan_chunks":1,"throttle":0,"max_moves_per_broker":0,"elect":false,"preserve_throttles":false,"paused":false`
	plan := job.Plan{{Partition: meta.PartitionID{Topic: "a"}, From: on(0), To: on(1)}}
	c.must(c.operator.StoreJob(c.Context(), 1, job.Spec{Revision: 1, PlanName: "p"}, plan))
	equal(c, "spec", string(c.read(zkstore.JobPath(1)).Data), `{"version":1,`+spec+`}`)
	equal(c, "status", string(c.read(zkstore.JobPath(1)+"/status").Data), `{"version":1,"revision":0,"moves":"w","ended":false,"updated":"0001-01-01T00:00:00Z"}`)
	equal(c, "plan", string(c.read(zkstore.PlanPath("p")+"/0").Data), `{"version":1,"topics":[{"topic":"a","moves":[{"partition":0,"from":[0],"to":[1]}]}]}`)

	plan[0].LogDirs = []job.LogDir{{Broker: 1, To: "/b"}}
	c.must(c.operator.StoreJob(c.Context(), 2, job.Spec{Revision: 1, PlanName: "q", NamesLogDirs: true}, plan))
	equal(c, "plan", string(c.read(zkstore.PlanPath("q")+"/0").Data),
		`{"version":2,"topics":[{"topic":"a","moves":[{"partition":0,"from":[0],"to":[1],"log_dirs":[{"broker":1,"to":"/b"}]}]}]}`)
	equal(c, "spec", string(c.read(zkstore.JobPath(2)).Data[:13]), `{"version":2,`)
}
