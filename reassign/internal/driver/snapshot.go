package driver

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"klamm/daemon/client"
)

// electionWaitMax is how long a look waits to learn whose controller the next one is.
const electionWaitMax = 3 * time.Second

// Snapshot is the cluster as a command finds it, before it acts on a plan.
type Snapshot struct {
	Jobs   client.JobList
	Active []client.Job // with their moves
	Moves  map[client.Partition]client.Move
	Layout *client.Layout // of the plan's topics
}

// Look reads the jobs first, so that a move that starts in between is seen twice, not never.
func Look(ctx context.Context, cluster *client.Cluster, plan Plan) (now Snapshot, err error) {
	patience, cancel := context.WithTimeout(ctx, electionWaitMax)
	defer cancel()
	var failure error
	err = client.Poll(patience, func() (bool, error) {
		now.Jobs, failure = cluster.Jobs(ctx)
		return failure != nil || now.Jobs.Controller >= 0, nil
	})
	if failure != nil || errors.Is(err, client.ErrPending) {
		err = failure
	}
	if err != nil {
		return now, err
	}
	if now.Active, err = ActiveJobs(ctx, cluster, now.Jobs); err != nil {
		return now, err
	}
	now.Moves, now.Layout, err = Survey(ctx, cluster, plan.Topics())
	return now, err
}

// Moving reports whether the partition is being reassigned.
func (s Snapshot) Moving(partition client.Partition) bool {
	_, moving := s.Moves[partition]
	return moving
}

// Target is where a partition is, or is going.
func (s Snapshot) Target(partition client.Partition) []int32 {
	if s.Moving(partition) {
		return s.Moves[partition].Target()
	}
	placement, _ := s.Layout.Placement(partition) // one that does not exist is nowhere
	return placement.Replicas
}

// JobMoving finds the job that a partition is moving for, and its record of the move. The id is empty if there is none.
func (s Snapshot) JobMoving(partition client.Partition) (id string, move client.JobMove) {
	for _, job := range s.Active {
		if move, found := Plan(job.Moves).Find(partition); found && IsOpen(move) && s.Moving(partition) && slices.Equal(move.To, s.Target(partition)) {
			return job.ID, move
		}
	}
	return "", client.JobMove{}
}

// JobMovesLogDirs reports whether a job has yet to put one of the partition's replicas in its directory.
func (s Snapshot) JobMovesLogDirs(partition client.Partition) bool {
	return slices.ContainsFunc(s.Active, func(job client.Job) bool {
		move, _ := Plan(job.Moves).Find(partition)
		return IsOpen(move) && NamesLogDirs(move)
	})
}

// BusyBeyond reports whether any move is under way, or waits its turn, that is not excused.
// The balancer's always are, since Klamm's controller takes them back.
func (s Snapshot) BusyBeyond(excused func(partition client.Partition, target []int32) bool) bool {
	yields := func(job client.Job) bool { return job.ByBalancer() && s.Jobs.Driven }
	obstructs := func(p client.Partition) bool {
		return !excused(p, s.Target(p)) && !slices.ContainsFunc(s.Active, func(job client.Job) bool { return yields(job) && Plan(job.Moves).Wants(p, s.Target(p)) })
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.Moves)), obstructs) ||
		slices.ContainsFunc(s.Active, func(job client.Job) bool {
			return !yields(job) && slices.ContainsFunc(job.Moves, func(move client.JobMove) bool {
				return (move.State == client.MoveWaiting || IsOpen(move) && NamesLogDirs(move)) && !excused(move.Partition, move.To)
			})
		})
}

// Locate adds to each move of a sound plan where its partition is now.
func (s Snapshot) Locate(plan Plan) Plan {
	located := append(Plan{}, plan...)
	for i := range located {
		move := &located[i]
		topic, _ := s.Layout.Topic(move.Topic)
		placement, _ := s.Layout.Placement(move.Partition)
		move.TopicID, move.From = topic.ID, Origin(move.Partition, placement, s.Moves)
		if s.Moving(move.Partition) {
			move.Replaces = s.Target(move.Partition)
		}
		// A move loses the order of the replicas that it started from, but its job has not.
		if _, recorded := s.JobMoving(move.Partition); slices.Equal(Distinct(recorded.From), Distinct(move.From)) {
			move.From = recorded.From
		}
	}
	return located
}

// Stoppable picks the plan's moves that are under way, or wait their turn in a job.
func (s Snapshot) Stoppable(plan Plan) Plan {
	return plan.Where(func(move client.JobMove) bool {
		return s.Moving(move.Partition) || s.JobMovesLogDirs(move.Partition) || slices.ContainsFunc(s.Active, func(job client.Job) bool {
			recorded, _ := Plan(job.Moves).Find(move.Partition)
			return recorded.State == client.MoveWaiting
		})
	})
}

// Survey reads the moves under way and then the topics, so that a move that ends in between
// is seen as running, never as having ended somewhere else.
func Survey(ctx context.Context, cluster *client.Cluster, topics []string) (map[client.Partition]client.Move, *client.Layout, error) {
	moves, err := cluster.Moves(ctx)
	if err != nil {
		return nil, nil, err
	}
	layout, err := cluster.Layout(ctx, topics)
	return moves, layout, err
}

// Origin is where a partition is, not counting copies that a move is still filling.
func Origin(partition client.Partition, placement client.Placement, moves map[client.Partition]client.Move) []int32 {
	if move, moving := moves[partition]; moving {
		return move.Origin()
	}
	return placement.Replicas
}

// jobFor returns the job that is running all that is left of the plan, or else a new one.
func (s Snapshot) jobFor(plan Plan) (job client.Job, running bool) {
	for _, job := range slices.Backward(s.Active) {
		open, foreign := false, false
		for _, planned := range plan {
			if move, found := Plan(job.Moves).Find(planned.Partition); found && IsOpen(move) {
				open, foreign = true, foreign || !includes(move, planned)
			} else {
				foreign = foreign || s.Moving(planned.Partition) || !slices.Equal(s.Target(planned.Partition), planned.To) ||
					slices.ContainsFunc(planned.LogDirs, ChangesDisk)
			}
		}
		if open && !foreign && job.State != "cancelling" && !job.ByBalancer() {
			return job, true
		}
	}
	var last int64
	if jobs := s.Jobs.Jobs; len(jobs) > 0 {
		last, _ = strconv.ParseInt(jobs[len(jobs)-1].ID, 10, 64) // ids are numbers
	}
	return client.Job{ID: strconv.FormatInt(last+1, 10)}, false
}
