package reassign

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"klamm/reassign/internal/driver"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// outageMax is how long a wait, which may have lasted hours, puts up with a cluster that does not answer.
const outageMax = time.Minute

// While a job drives the moves, its status says whether they have ended, and the topics are read only to show progress:
// at most once in surveyPause, and for a twentieth of the time.
const (
	surveyPause   = time.Second
	idlePerSurvey = 19
)

// tracker compares the cluster with a plan, once or until its moves have ended.
type tracker struct {
	cluster *client.Cluster
	engine  driver.Engine
	plan    Plan
	options VerifyOptions

	moves      driver.Plan  // the plan's
	jobs       []client.Job // those that have some of them
	meter      meter
	nextSurvey time.Time
	adding     map[client.Partition][]int32            // outlasts the moves, so that what they copied still counts
	logDirs    map[client.Partition][]client.JobLogDir // likewise
}

func (t *tracker) run(ctx context.Context) (Verification, error) {
	t.moves = t.plan.moves()
	result, err := t.poll(ctx)
	if waiting, _ := t.engine.Backlog(); err != nil && len(waiting) > 0 {
		return result, fmt.Errorf("%d of the moves have not started; run the same command again to carry on: %w", len(waiting), err)
	}
	if err != nil {
		return result, fmt.Errorf("following the moves, which carry on: %w", err)
	}
	if result.Complete && t.options.Wait {
		if err := t.moves.AwaitShown(ctx, t.cluster, slices.Equal); err != nil {
			return result, err
		}
	}
	if !result.inProgress() {
		result.Cleared, err = t.finish(ctx)
	}
	faults := multierror.Append(nil, err)
	for _, job := range t.jobs {
		if !result.Complete && !result.inProgress() {
			faults = multierror.Append(faults, failureOf(job))
		}
	}
	for _, progress := range result.Partitions {
		if progress.State == Missing {
			faults = multierror.Append(faults, fmt.Errorf("%s does not exist; its topic was deleted, or the plan has a typo", progress.Partition))
		}
	}
	return result, faults.ErrorOrNil()
}

func (t *tracker) poll(ctx context.Context) (result Verification, err error) {
	list, err := t.cluster.Jobs(ctx)
	if err != nil {
		return result, err
	}
	if t.jobs, err = driver.ActiveJobs(ctx, t.cluster, list); err != nil {
		return result, err
	}
	t.jobs = slices.DeleteFunc(t.jobs, func(job client.Job) bool {
		return !slices.ContainsFunc(job.Moves, func(move client.JobMove) bool { return t.moves.Wants(move.Partition, move.To) })
	})
	t.adding, t.logDirs = map[client.Partition][]int32{}, map[client.Partition][]client.JobLogDir{}
	var answered time.Time
	err = client.Poll(ctx, func() (bool, error) {
		latest, err := result, t.readJobs(ctx)
		if began := time.Now(); err == nil && (!began.Before(t.nextSurvey) || !t.jobsAreBusy()) {
			latest, err = t.round(ctx)
			t.nextSurvey = time.Now().Add(max(surveyPause, idlePerSurvey*time.Since(began)))
		}
		if errors.Is(err, client.ErrUnreachable) && time.Since(answered) < outageMax {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		result, answered = latest, time.Now()
		return !t.options.Wait || !result.inProgress(), nil
	})
	return result, err
}

// finish lets the jobs whose last move has just ended lift their throttles, and clears any others.
func (t *tracker) finish(ctx context.Context) (*ClearedThrottles, error) {
	for _, job := range t.jobs {
		if slices.ContainsFunc(job.Moves, func(move client.JobMove) bool { return driver.IsOpen(move) && !t.moves.Covers(move) }) {
			continue
		}
		if err := driver.AwaitJob(ctx, t.cluster, &job, func(job client.Job) bool { return job.Ended || job.Waits != "" }); err != nil {
			return nil, err
		}
	}
	if t.options.PreserveThrottles {
		return nil, nil //nolint:nilnil // nothing was cleared
	}
	return releaseThrottles(ctx, t.cluster, t.plan, t.options.DryRun)
}

// readJobs comes before a round, so that a move that starts in between is seen twice, not never.
func (t *tracker) readJobs(ctx context.Context) error {
	for i := range t.jobs {
		if err := driver.ReadJob(ctx, t.cluster, &t.jobs[i]); err != nil {
			return err
		}
	}
	return nil
}

// jobsAreBusy reports whether a controller is at work on some move of the plan.
func (t *tracker) jobsAreBusy() bool {
	return slices.ContainsFunc(t.jobs, func(job client.Job) bool {
		return job.Waits == "" && slices.ContainsFunc(job.Moves, func(move client.JobMove) bool { return driver.IsOpen(move) && t.moves.Covers(move) })
	})
}

// round looks at the plan once, and does whatever is due.
func (t *tracker) round(ctx context.Context) (result Verification, err error) {
	moves, layout, err := driver.Survey(ctx, t.cluster, t.moves.Topics())
	if err != nil {
		return result, err
	}
	result.Partitions = t.withQueued(compare(t.plan, layout, moves), layout)
	if slices.ContainsFunc(result.Partitions, Progress.looksStale) {
		if result.Partitions, err = compareWhenFresh(ctx, t.cluster, t.plan, result.Partitions); err != nil {
			return result, err
		}
		result.Partitions = t.withQueued(result.Partitions, layout)
	}
	if result.LogDirMoves, err = logDirProgress(ctx, t.cluster, layout, t.plan); err != nil {
		return result, err
	}
	t.markQueuedLogDirs(result.LogDirMoves)
	result.Complete = !slices.ContainsFunc(result.Partitions, func(p Progress) bool { return p.State != Complete }) &&
		!slices.ContainsFunc(result.LogDirMoves, func(p LogDirProgress) bool { return p.State != Complete })
	overruled := slices.ContainsFunc(result.Partitions, func(p Progress) bool { return p.State == Differs })
	if err := t.engine.Advance(ctx, moves, layout, overruled); err != nil {
		return result, err
	}
	if t.options.Wait && t.options.Report != nil && result.inProgress() && t.meter.due() {
		t.options.Report(t.overview(ctx, moves, layout, result))
	}
	return result, nil
}

// withQueued counts as in progress the moves that wait their turn, or for their preferred leader.
func (t *tracker) withQueued(all []Progress, layout *client.Layout) []Progress {
	waiting, electsAll := t.engine.Backlog()
	for i, progress := range all {
		_, queued := waiting.Find(progress.Partition)
		elect := electsAll
		for _, job := range t.jobs {
			if move, found := driver.Plan(job.Moves).Find(progress.Partition); found && driver.IsOpen(move) && slices.Equal(move.To, progress.Target) {
				// Under Kafka's controller nobody marks a started move as ended.
				queued, elect = queued || move.State == client.MoveWaiting || job.Waits == "", elect || job.Elect
			}
		}
		placement, _ := layout.Placement(progress.Partition) // it exists unless the state is Missing
		if progress.State == Differs && queued || progress.State == Complete && elect && placement.Leader != progress.Target[0] {
			all[i].State = InProgress
		}
	}
	return all
}

// markQueuedLogDirs counts as in progress the moves between disks that a job has yet to start, or to see the end of.
func (t *tracker) markQueuedLogDirs(all []LogDirProgress) {
	for i, progress := range all {
		for _, job := range t.jobs {
			move, _ := driver.Plan(job.Moves).Find(progress.Partition)
			open := move.State == client.MoveWaiting || move.State == client.MoveStarted && progress.State != Complete && job.Waits == ""
			if open && driver.WantsLogDir(move, progress.Broker, progress.LogDir) {
				all[i].State = InProgress
			}
		}
	}
}

// noteLogDirs remembers which replicas have to change disks, and returns the partitions that are not there yet.
func (t *tracker) noteLogDirs(all []LogDirProgress) (unfinished map[client.Partition]bool) {
	unfinished = map[client.Partition]bool{}
	for _, progress := range all {
		dir := client.JobLogDir{Broker: progress.Broker, From: progress.CurrentLogDir, To: progress.LogDir}
		if progress.State != InProgress {
			continue
		}
		if unfinished[progress.Partition] = true; driver.ChangesDisk(dir) && !slices.Contains(t.logDirs[progress.Partition], dir) {
			t.logDirs[progress.Partition] = append(t.logDirs[progress.Partition], dir)
		}
	}
	return unfinished
}

func (t *tracker) overview(ctx context.Context, moves map[client.Partition]client.Move, layout *client.Layout, now Verification) Overview {
	overview := Overview{Planned: len(now.Partitions)}
	changingDisks := t.noteLogDirs(now.LogDirMoves)
	var transfers []transfer
	for _, progress := range now.Partitions {
		move, moving := moves[progress.Partition]
		t.noteAdding(progress, move, moving)
		finished := progress.State == Complete && !changingDisks[progress.Partition]
		if finished {
			overview.Finished++
		}
		if progress.State == Complete || progress.State == InProgress {
			transfers = append(transfers, transfer{progress.Partition, progress.Target, t.adding[progress.Partition], finished, t.logDirs[progress.Partition]})
		}
	}
	gauge := t.meter.read(ctx, t.cluster, layout, transfers)
	overview.Headway, overview.LogDirMoves = gauge.total(transfers), gauge.logDirCopies(transfers)
	for _, each := range transfers {
		if move, moving := moves[each.Partition]; moving {
			overview.Moves = append(overview.Moves, PartitionMove{Partition: each.Partition, Move: move, Headway: gauge.of(each)})
		}
	}
	for _, job := range t.jobs {
		if reason := jobObstacle(job); reason != "" {
			overview.Stuck = fmt.Sprintf("job %s: %s", job.ID, reason)
		}
	}
	return overview
}

func (t *tracker) noteAdding(progress Progress, move client.Move, moving bool) {
	if _, noted := t.adding[progress.Partition]; noted {
		return
	}
	from := progress.Replicas
	if moving {
		from = move.Origin()
	}
	for _, job := range t.jobs {
		if planned, found := driver.Plan(job.Moves).Find(progress.Partition); found && slices.Equal(planned.To, progress.Target) {
			from = planned.From
		}
	}
	t.adding[progress.Partition] = except(progress.Target, from)
}

func except(ids, excluded []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(excluded, id) })
}
