package reassign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// AlterOptions are the options of AlterJob. A limit of zero stays as it is, and a negative one is lifted.
type AlterOptions struct {
	BytesPerSecond    int64
	MovesPerBrokerMax int
	Paused            *bool // a paused job starts no more moves; those under way finish
	DryRun            bool
}

// AlterJob changes a job that has not ended, and returns once the controller has acted on that.
// Under Apache Kafka's controller the change is only stored, and the job's Waits says so.
func AlterJob(ctx context.Context, cluster *client.Cluster, id string, options AlterOptions) (client.Job, error) {
	job := client.Job{ID: id}
	err := readJob(ctx, cluster, &job)
	if err == nil && !job.Ended && !options.DryRun {
		err = cluster.OrderJob(ctx, &job, client.JobOrder{
			BytesPerSecond: limitOrder(options.BytesPerSecond), MovesPerBrokerMax: limitOrder(options.MovesPerBrokerMax), Paused: options.Paused,
		})
		if err == nil {
			return job, awaitJob(ctx, cluster, &job, func(job client.Job) bool { return job.InForce || job.Waits != "" })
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
	err := readJob(ctx, cluster, &job)
	return planOf(job.Moves, func(client.JobMove) bool { return true }), err
}

// Rollback cancels what is left of a job, and starts another that puts each partition back on its
// earlier replicas, in their order. It is refused if something else has changed one of them
// since; Force leaves those alone instead.
func Rollback(ctx context.Context, cluster *client.Cluster, id string, options ExecuteOptions) (Execution, error) {
	job := client.Job{ID: id}
	if err := readJob(ctx, cluster, &job); err != nil {
		return Execution{}, err
	}
	options.Throttle.BytesPerSecond = cmp.Or(options.Throttle.BytesPerSecond, job.BytesPerSecond)
	options.MovesPerBrokerMax, options.Elect = cmp.Or(options.MovesPerBrokerMax, job.MovesPerBrokerMax), options.Elect || job.Elect

	forward := planOf(job.Moves, func(client.JobMove) bool { return true })
	now, err := look(ctx, cluster, forward)
	if err != nil {
		return Execution{}, err
	}
	back, err := now.wayBack(job, options.Force)
	if err != nil {
		return Execution{}, err
	}
	if !job.Ended {
		// Everything is checked before the job is cancelled, so that a refusal changes nothing.
		own := func(p client.Partition, target []int32) bool {
			return forward.wants(p, target) || back.wants(p, target)
		}
		if !options.Additional && now.busyBeyond(own) {
			return Execution{}, errBusy()
		}
		options.Additional = true
		if err := now.admit(ctx, cluster, back, options); err != nil {
			return Execution{}, err
		}
		if _, err := CancelJob(ctx, cluster, id, CancelOptions{DryRun: options.DryRun}); err != nil {
			return Execution{}, err
		}
	}
	return execute(ctx, cluster, back, options, id)
}

func (s situation) wayBack(job client.Job, force bool) (Plan, error) {
	back := newPlan()
	var faults *multierror.Error
	for _, move := range job.Moves {
		topic, missing := s.layout.Topic(move.Topic)
		target := s.target(move.Partition)
		switch {
		case missing != nil || move.State == client.MoveDeleted:
		case move.TopicID != "" && topic.ID != "" && move.TopicID != topic.ID:
			faults = multierror.Append(faults, fmt.Errorf("%s: the topic has been deleted and created again since job %s", move.Partition, job.ID))
		case slices.Equal(target, move.To) && move.State != client.MoveCancelled || slices.Equal(target, move.From):
			back.add(move.Partition, move.From)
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

func readJob(ctx context.Context, cluster *client.Cluster, job *client.Job) error {
	err := cluster.ReadJob(ctx, job)
	if err == nil && len(job.Moves) == 0 {
		err = fmt.Errorf("job %s is unreadable: %s", job.ID, job.Waits)
	}
	return err
}

func activeJobs(ctx context.Context, cluster *client.Cluster, list client.JobList) ([]client.Job, error) {
	var active []client.Job
	for _, job := range list.Jobs {
		if job.Ended {
			continue
		}
		if err := cluster.ReadJob(ctx, &job); err != nil {
			return nil, err
		}
		if !job.Ended {
			active = append(active, job)
		}
	}
	return active, nil
}

// lastJobOf finds the latest job that shares a move with a sorted plan, or nil.
func lastJobOf(ctx context.Context, cluster *client.Cluster, plan Plan) (*client.Job, error) {
	list, err := cluster.Jobs(ctx)
	for _, job := range slices.Backward(list.Jobs) {
		if err := cluster.ReadJob(ctx, &job); err != nil {
			return nil, err
		}
		if plan.sharesAMove(job) {
			return &job, nil
		}
	}
	return nil, err
}

func (p Plan) sharesAMove(job client.Job) bool {
	return slices.ContainsFunc(job.Moves, func(move client.JobMove) bool {
		return !slices.Equal(move.From, move.To) && p.wants(move.Partition, move.To)
	})
}

func inForce(job client.Job) bool { return job.InForce }

// awaitJob keeps a job up to date until it is as wanted.
func awaitJob(ctx context.Context, cluster *client.Cluster, job *client.Job, wanted func(client.Job) bool) error {
	err := client.Poll(ctx, func() (bool, error) {
		if wanted(*job) {
			return true, nil
		}
		err := readJob(ctx, cluster, job)
		return wanted(*job), err
	})
	if errors.Is(err, client.ErrPending) {
		return fmt.Errorf("%w: job %s is stored and will be acted on, but %s", err, job.ID, cmp.Or(job.Waits, "the controller has yet to do so"))
	}
	return err
}

// awaitJobShown returns once every live broker knows of the moves that the job has started.
func awaitJobShown(ctx context.Context, cluster *client.Cluster, job client.Job) error {
	started := planOf(job.Moves, func(move client.JobMove) bool {
		return move.State == client.MoveStarted || move.State == client.MoveDone
	})
	return started.awaitShown(ctx, cluster, startsWith)
}

func planOf(moves []client.JobMove, included func(client.JobMove) bool) Plan {
	plan := newPlan()
	for _, move := range moves {
		if included(move) {
			plan.add(move.Partition, move.To)
		}
	}
	return plan
}

func isOpen(move client.JobMove) bool {
	return move.State == client.MoveWaiting || move.State == client.MoveStarted
}

func moveIn(job client.Job, partition client.Partition) (client.JobMove, bool) {
	if i, found := slices.BinarySearchFunc(job.Moves, partition, client.JobMove.Compare); found {
		return job.Moves[i], true
	}
	return client.JobMove{}, false
}

// limitOrder turns a limit as options give it into one as orders do.
func limitOrder[T int | int64](limit T) *T {
	if limit == 0 {
		return nil
	}
	return new(max(limit, 0))
}

// switchOrder turns something on, or else leaves it as it is.
func switchOrder(on bool) *bool {
	if !on {
		return nil
	}
	return &on
}
