package reassign

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// outageMax is how long a wait, which may have lasted hours, puts up with a cluster that does not answer.
const outageMax = time.Minute

// follower follows a plan's moves. Where no controller drives them, it starts them too.
type follower struct {
	cluster *client.Cluster
	plan    Plan
	options VerifyOptions

	waiting           []client.JobMove // its own to start
	movesPerBrokerMax int
	elect             bool

	jobs   []client.Job // those that have some of the plan's moves
	meter  meter
	adding map[client.Partition][]int32 // outlasts the moves, so that what they copied still counts
}

func (f *follower) run(ctx context.Context) (Verification, error) {
	result, err := f.follow(ctx)
	if err != nil && len(f.waiting) > 0 {
		return result, fmt.Errorf("%d of the moves have not started; run the same command again to carry on: %w", len(f.waiting), err)
	}
	if err != nil {
		return result, fmt.Errorf("following the moves, which carry on: %w", err)
	}
	if result.Complete && f.options.Wait {
		if err := f.plan.awaitShown(ctx, f.cluster, slices.Equal); err != nil {
			return result, err
		}
	}
	if !result.inProgress() {
		result.Cleared, err = f.finish(ctx)
	}
	faults := multierror.Append(nil, err)
	for _, progress := range result.Partitions {
		if progress.State == Missing {
			faults = multierror.Append(faults, fmt.Errorf("%s does not exist; its topic was deleted, or the plan has a typo", progress.Partition))
		}
	}
	return result, faults.ErrorOrNil()
}

func (f *follower) follow(ctx context.Context) (result Verification, err error) {
	list, err := f.cluster.Jobs(ctx)
	if err != nil {
		return result, err
	}
	if f.jobs, err = activeJobs(ctx, f.cluster, list); err != nil {
		return result, err
	}
	f.jobs = slices.DeleteFunc(f.jobs, func(job client.Job) bool {
		return !slices.ContainsFunc(job.Moves, func(move client.JobMove) bool { return f.plan.wants(move.Partition, move.To) })
	})
	f.adding = map[client.Partition][]int32{}
	var answered time.Time
	err = client.Poll(ctx, func() (bool, error) {
		latest, err := f.round(ctx)
		if errors.Is(err, client.ErrUnreachable) && time.Since(answered) < outageMax {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		result, answered = latest, time.Now()
		return !f.options.Wait || !result.inProgress(), nil
	})
	return result, err
}

// finish lets the jobs whose last move has just ended lift their throttles, and clears any others.
func (f *follower) finish(ctx context.Context) (*ClearedThrottles, error) {
	for _, job := range f.jobs {
		if slices.ContainsFunc(job.Moves, func(move client.JobMove) bool { return isOpen(move) && !f.plan.wants(move.Partition, move.To) }) {
			continue
		}
		if err := awaitJob(ctx, f.cluster, &job, func(job client.Job) bool { return job.Ended || job.Waits != "" }); err != nil {
			return nil, err
		}
	}
	if f.options.PreserveThrottles {
		return nil, nil //nolint:nilnil // nothing was cleared
	}
	job, err := lastJobOf(ctx, f.cluster, f.plan)
	if err != nil {
		return nil, err
	}
	return releaseThrottles(ctx, f.cluster, f.plan, job, f.options.DryRun)
}

// round looks at the plan once, and does whatever is due. Jobs are read first, so that a move
// that starts in between is seen twice, not never.
func (f *follower) round(ctx context.Context) (result Verification, err error) {
	for i := range f.jobs {
		if err := readJob(ctx, f.cluster, &f.jobs[i]); err != nil {
			return result, err
		}
	}
	moves, layout, err := survey(ctx, f.cluster, f.plan.topics())
	if err != nil {
		return result, err
	}
	result.Partitions = f.withQueued(compare(f.plan, layout, moves), layout)
	if slices.ContainsFunc(result.Partitions, Progress.looksStale) {
		if result.Partitions, err = compareWhenFresh(ctx, f.cluster, f.plan, result.Partitions); err != nil {
			return result, err
		}
		result.Partitions = f.withQueued(result.Partitions, layout)
	}
	if result.LogDirMoves, err = logDirProgress(ctx, f.cluster, layout, f.plan); err != nil {
		return result, err
	}
	result.Complete = !slices.ContainsFunc(result.Partitions, func(p Progress) bool { return p.State != Complete }) &&
		!slices.ContainsFunc(result.LogDirMoves, func(p LogDirProgress) bool { return p.State != Complete })
	if err := f.startNext(ctx, moves, result.Partitions); err != nil {
		return result, err
	}
	if err := f.electArrived(ctx, moves, layout); err != nil {
		return result, err
	}
	if f.options.Wait && f.options.Report != nil && result.inProgress() && f.meter.due() {
		f.options.Report(f.overview(ctx, moves, layout, result.Partitions))
	}
	return result, nil
}

// withQueued counts as in progress the moves that wait their turn, or for their preferred leader.
func (f *follower) withQueued(all []Progress, layout *client.Layout) []Progress {
	own := client.Job{Moves: f.waiting}
	for i, progress := range all {
		_, queued := moveIn(own, progress.Partition)
		elect := f.elect
		for _, job := range f.jobs {
			if move, found := moveIn(job, progress.Partition); found && isOpen(move) && slices.Equal(move.To, progress.Target) {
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

// startNext starts the waiting moves that fit. If someone has cancelled or replaced one that it
// started, they want the plan stopped, and it starts no more.
func (f *follower) startNext(ctx context.Context, moves map[client.Partition]client.Move, all []Progress) error {
	if len(f.waiting) == 0 {
		return nil
	}
	if slices.ContainsFunc(all, func(p Progress) bool { return p.State == Differs }) {
		f.waiting = nil
		return nil
	}
	layout, err := f.cluster.Layout(ctx, append(f.plan.topics(), topicsOf(slices.Collect(maps.Keys(moves)))...))
	if err != nil {
		return err
	}
	f.waiting = slices.DeleteFunc(f.waiting, func(move client.JobMove) bool {
		_, deleted := layout.Placement(move.Partition)
		return deleted != nil
	})
	next := planOf(client.NextMoves(layout, moves, f.waiting, f.movesPerBrokerMax), func(client.JobMove) bool { return true })
	if len(next.Partitions) == 0 {
		return nil
	}
	started, refusals := submit(ctx, f.cluster, next.Partitions)
	next.Partitions = started
	f.waiting = slices.DeleteFunc(f.waiting, func(move client.JobMove) bool { return next.wants(move.Partition, move.To) })
	if refusals != nil {
		return refusals
	}
	return next.awaitShown(ctx, f.cluster, startsWith)
}

// electArrived asks for the preferred leader of each partition that has arrived without it.
func (f *follower) electArrived(ctx context.Context, moves map[client.Partition]client.Move, layout *client.Layout) error {
	if !f.elect {
		return nil
	}
	request := kmsg.NewPtrElectLeadersRequest()
	request.TimeoutMillis = client.TimeoutMillis(ctx)
	for _, assignment := range f.plan.Partitions {
		placement, _ := layout.Placement(assignment.Partition) // one that does not exist has not arrived
		_, moving := moves[assignment.Partition]
		if preferred := assignment.Replicas[0]; moving || !slices.Equal(placement.Replicas, assignment.Replicas) ||
			placement.Leader == preferred || !slices.Contains(placement.ISR, preferred) {
			continue
		}
		if len(request.Topics) == 0 || request.Topics[len(request.Topics)-1].Topic != assignment.Topic {
			request.Topics = append(request.Topics, kmsg.NewElectLeadersRequestTopic())
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Topic, topic.Partitions = assignment.Topic, append(topic.Partitions, assignment.Index)
	}
	if len(request.Topics) == 0 {
		return nil
	}
	answer, err := f.cluster.Request(ctx, request)
	if err != nil {
		return err
	}
	response := answer.(*kmsg.ElectLeadersResponse)
	faults := multierror.Append(nil, client.Refusal(response.ErrorCode, nil))
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			// The next round sees how these turned out.
			if err := client.Refusal(p.ErrorCode, p.ErrorMessage); err != nil && !kerr.IsRetriable(err) {
				faults = multierror.Append(faults, fmt.Errorf("electing the leader of %s-%d: %w", topic.Topic, p.Partition, err))
			}
		}
	}
	return faults.ErrorOrNil()
}

func (f *follower) overview(ctx context.Context, moves map[client.Partition]client.Move, layout *client.Layout, all []Progress) Overview {
	overview := Overview{Planned: len(all)}
	var transfers []transfer
	for _, progress := range all {
		move, moving := moves[progress.Partition]
		f.noteAdding(progress, move, moving)
		if progress.State == Complete {
			overview.Finished++
		}
		if progress.State == Complete || progress.State == InProgress {
			transfers = append(transfers, transfer{progress.Partition, progress.Target, f.adding[progress.Partition], progress.State == Complete})
		}
	}
	gauge := f.meter.read(ctx, f.cluster, layout, transfers)
	overview.Headway = gauge.total(transfers)
	for _, t := range transfers {
		if move, moving := moves[t.Partition]; moving {
			overview.Moves = append(overview.Moves, PartitionMove{Partition: t.Partition, Move: move, Headway: gauge.of(t)})
		}
	}
	for _, job := range f.jobs {
		if reason := jobObstacle(job); reason != "" {
			overview.Stuck = fmt.Sprintf("job %s: %s", job.ID, reason)
		}
	}
	return overview
}

func (f *follower) noteAdding(progress Progress, move client.Move, moving bool) {
	if _, noted := f.adding[progress.Partition]; noted {
		return
	}
	from := progress.Replicas
	if moving {
		from = move.Origin()
	}
	for _, job := range f.jobs {
		if planned, found := moveIn(job, progress.Partition); found && slices.Equal(planned.To, progress.Target) {
			from = planned.From
		}
	}
	f.adding[progress.Partition] = except(progress.Target, from)
}

func except(ids, excluded []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(excluded, id) })
}
