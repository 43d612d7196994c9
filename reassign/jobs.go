package reassign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"klamm/reassign/internal/driver"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// AlterOptions are the options of AlterJob. A limit of zero stays as it is, and a negative one is lifted.
type AlterOptions struct {
	BytesPerSecond    int64
	MovesPerBrokerMax int
	Paused            *bool // a paused job starts no more moves; those under way finish
	DryRun            bool

	LogDirBytesPerSecond int64 // only for a job whose plan names log directories
}

// AlterJob changes a job that has not ended, and returns once the controller has acted on that.
// Under Apache Kafka's controller the change is only stored, and the job's Waits says so.
func AlterJob(ctx context.Context, cluster *client.Cluster, id string, options AlterOptions) (client.Job, error) {
	job := client.Job{ID: id}
	err := driver.ReadJob(ctx, cluster, &job)
	if err == nil && options.LogDirBytesPerSecond != 0 && !job.NamesLogDirs {
		err = fmt.Errorf("job %s moves nothing between log dirs; leave out --replica-alter-log-dirs-throttle", id)
	}
	if err == nil && !job.Ended && !options.DryRun {
		err = cluster.OrderJob(ctx, &job, client.JobOrder{
			BytesPerSecond: driver.LimitOrder(options.BytesPerSecond), MovesPerBrokerMax: driver.LimitOrder(options.MovesPerBrokerMax), Paused: options.Paused,
			LogDirBytesPerSecond: driver.LimitOrder(options.LogDirBytesPerSecond),
		})
		if err == nil {
			return job, driver.AwaitJob(ctx, cluster, &job, func(job client.Job) bool { return job.InForce || job.Waits != "" })
		}
	}
	if err == nil && job.Ended {
		err = fmt.Errorf("job %s has ended (%s), so there is nothing to change", id, job.State)
	}
	return job, err
}

// JobPlan returns the plan that a job was started with.
func JobPlan(ctx context.Context, cluster *client.Cluster, id string) (Plan, error) {
	job := client.Job{ID: id}
	err := driver.ReadJob(ctx, cluster, &job)
	return PlanOf(job.Moves), err
}

// Rollback cancels what is left of a job, and starts another that puts each partition back on its
// earlier replicas, in their order. It is refused if something else has changed one of them
// since; Force leaves those alone instead.
func Rollback(ctx context.Context, cluster *client.Cluster, id string, options ExecuteOptions) (Execution, error) {
	job := client.Job{ID: id}
	if err := driver.ReadJob(ctx, cluster, &job); err != nil {
		return Execution{}, err
	}
	options.Throttle.BytesPerSecond = cmp.Or(options.Throttle.BytesPerSecond, job.BytesPerSecond)
	options.Throttle.LogDirBytesPerSecond = cmp.Or(options.Throttle.LogDirBytesPerSecond, job.LogDirBytesPerSecond)
	options.MovesPerBrokerMax, options.Elect = cmp.Or(options.MovesPerBrokerMax, job.MovesPerBrokerMax), options.Elect || job.Elect

	forward := driver.Plan(job.Moves)
	now, err := driver.Look(ctx, cluster, forward)
	if err != nil {
		return Execution{}, err
	}
	located, err := locatedMoves(ctx, cluster, now, PlanOf(forward))
	if err != nil {
		return Execution{}, err
	}
	back, err := wayBack(now, job, located, options.Force)
	if err != nil {
		return Execution{}, err
	}
	if !job.Ended {
		// Everything is checked before the job is cancelled, so that a refusal changes nothing.
		backward := back.moves()
		own := func(p client.Partition, target []int32) bool {
			return forward.Wants(p, target) || backward.Wants(p, target)
		}
		if !options.Additional && now.BusyBeyond(own) {
			return Execution{}, errBusy()
		}
		options.Additional = true
		if err := admit(ctx, cluster, now, back, options); err != nil {
			return Execution{}, err
		}
		if _, err := CancelJob(ctx, cluster, id, CancelOptions{DryRun: options.DryRun}); err != nil {
			return Execution{}, err
		}
	}
	return execute(ctx, cluster, back, options, id)
}

// strayedLogDir finds a replica that a job was to move between disks, and that is now on neither. Its From is where it is.
func strayedLogDir(move, located client.JobMove) (client.JobLogDir, bool) {
	for _, now := range located.LogDirs {
		if driver.ChangesDisk(now) && slices.ContainsFunc(move.LogDirs, func(then client.JobLogDir) bool {
			return then.Broker == now.Broker && driver.ChangesDisk(then) && then.From != now.From
		}) {
			return now, true
		}
	}
	return client.JobLogDir{}, false
}

// wayBack is given the job's moves a second time, as they would be planned now.
func wayBack(now driver.Snapshot, job client.Job, located driver.Plan, force bool) (Plan, error) {
	back := newPlan()
	var faults *multierror.Error
	for i, move := range job.Moves {
		dir, strayed := strayedLogDir(move, located[i])
		topic, missing := now.Layout.Topic(move.Topic)
		target := now.Target(move.Partition)
		switch {
		case missing != nil || move.State == client.MoveDeleted:
		case move.TopicID != "" && topic.ID != "" && move.TopicID != topic.ID:
			faults = multierror.Append(faults, fmt.Errorf("%s: the topic has been deleted and created again since job %s", move.Partition, job.ID))
		case strayed:
			faults = multierror.Append(faults, fmt.Errorf("%s: something else has moved it to %s on broker %d since job %s, whose target was %s", move.Partition, dir.From, dir.Broker, job.ID, dir.To))
		// A move can be cancelled after its replicas have arrived, if one had yet to change disks.
		case slices.Equal(target, move.To) && (move.State != client.MoveCancelled || driver.NamesLogDirs(move)) || slices.Equal(target, move.From):
			back.addWayBack(move)
		case move.State != client.MoveCancelled && !slices.Equal(move.From, move.To):
			faults = multierror.Append(faults, fmt.Errorf("%s: something else has moved it to %v since job %s, whose target was %v", move.Partition, target, job.ID, move.To))
		}
	}
	if faults != nil && !force {
		return back, multierror.Append(faults, errors.New("nothing was rolled back; roll back the later change first, or add --force to leave those partitions alone"))
	}
	if len(back.Partitions) == 0 {
		return back, fmt.Errorf("job %s has nothing to roll back: its partitions are deleted, or have been changed since", job.ID)
	}
	return back, nil
}
