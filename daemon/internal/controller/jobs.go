package controller

import (
	"context"
	"maps"
	"slices"
	"time"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

const (
	endedJobsKept = 100
	// orphanAgeMax is how long a plan may wait for the job that is being stored with it.
	orphanAgeMax = time.Hour
)

// jobNews is whatever has changed under /klamm.
type jobNews struct {
	held     map[job.Throttled]string // nil unless this is the first look
	read     []job.Job
	vanished []job.ID
}

// readJobs reads and watches the jobs that are new or have changed.
func (t *term) readJobs(ctx context.Context) (news jobNews, err error) {
	if t.jobs == nil {
		t.jobs = map[job.ID]bool{}
		if news.held, err = t.readThrottled(ctx); err != nil {
			return news, err
		}
	}
	ids := zkstore.JobIDs(t.takeDirtyUnder(zkstore.JobsPath + "/"))
	if t.takeDirty(zkstore.JobsPath) {
		names, err := t.children(ctx, zkstore.JobsPath)
		if err != nil {
			return news, err
		}
		listed := zkstore.JobIDs(names)
		// Reading a job that is gone would leave a watch for its return.
		ids = slices.DeleteFunc(slices.Clone(listed), func(id job.ID) bool { return t.jobs[id] && !slices.Contains(ids, id) })
		news.vanished = slices.DeleteFunc(slices.Sorted(maps.Keys(t.jobs)), func(id job.ID) bool { return slices.Contains(listed, id) })
	}
	if _, err := t.watcher.GetMany(ctx, meta.Map(ids, zkstore.JobPath)); err != nil {
		return news, err
	}
	if news.read, err = t.session.Jobs(ctx, ids); err != nil {
		return news, err
	}
	for i := range news.read {
		if j := &news.read[i]; !t.jobs[j.ID] && !j.Status.Ended {
			if err := t.session.ReadPlan(ctx, j); err != nil {
				return news, err
			}
		}
	}
	return news, nil
}

func (t *term) followJobs(news jobNews) {
	if news.held != nil {
		t.state.ThrottlesRead(news.held)
	}
	for _, id := range news.vanished {
		delete(t.jobs, id)
		t.state.JobVanished(id)
	}
	for _, j := range news.read {
		switch {
		case j.Fault != "":
			t.Log.Error("ignoring what a job's znodes hold", "job", j.ID, "error", j.Fault)
		case t.jobs[j.ID]:
			t.state.JobChanged(j.ID, j.Spec)
		default:
			t.jobs[j.ID] = true
			t.state.JobAdded(j)
			if !j.Status.Ended {
				t.Log.Info("driving job", "job", j.ID, "moves", len(j.Plan))
			}
		}
	}
}

func (b *batch) saveJob(ctx context.Context, write decide.SaveJob) error {
	b.push(zkstore.SaveJobStatus(write.ID, write.Status))
	if !write.Status.Ended {
		return nil
	}
	if err := b.flush(ctx); err != nil {
		return err
	}
	unfinished := slices.DeleteFunc(slices.Clone(write.Status.Moves), func(mark job.MoveState) bool { return mark == job.Done })
	b.Log.Info("job ended", "job", write.ID, "moves", len(write.Status.Moves), "unfinished", len(unfinished))
	return b.removeOrphanPlans(ctx)
}

// removeJob leaves the plan to removeOrphanPlans, so that no job is ever seen without one.
func (b *batch) removeJob(ctx context.Context, id job.ID) error {
	if err := b.flush(ctx); err != nil {
		return err
	}
	return b.session.DeleteTree(ctx, b.fence, zkstore.JobPath(id))
}

// removeOrphanPlans removes the plans of jobs that are gone, or whose command died while storing them.
func (t *term) removeOrphanPlans(ctx context.Context) error {
	plans, err := t.session.Children(ctx, zkstore.PlansPath)
	if err != nil {
		return zkclient.Ignore(err, zkclient.ErrNoNode)
	}
	names, err := t.session.Children(ctx, zkstore.JobsPath)
	if err != nil {
		return zkclient.Ignore(err, zkclient.ErrNoNode)
	}
	jobs, err := t.session.Jobs(ctx, zkstore.JobIDs(names))
	if err != nil || slices.ContainsFunc(jobs, func(j job.Job) bool { return j.Fault != "" }) {
		return err // any of the plans may be an unreadable job's
	}
	orphans := meta.Map(slices.DeleteFunc(plans, func(name string) bool {
		return slices.ContainsFunc(jobs, func(j job.Job) bool { return j.Spec.PlanName == name })
	}), zkstore.PlanPath)
	nodes, err := t.session.GetMany(ctx, orphans)
	for i, node := range nodes {
		if node.Exists && time.Since(node.CreatedAt) > orphanAgeMax {
			if err := t.session.DeleteTree(ctx, t.fence, orphans[i]); err != nil {
				return err
			}
		}
	}
	return err
}
