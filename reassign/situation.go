package reassign

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"klamm/daemon/client"
)

// electionPatience is how long a look waits to learn whose controller the next one is.
const electionPatience = 3 * time.Second

// situation is the cluster as a command finds it, before it acts on a plan.
type situation struct {
	jobs   client.JobList
	active []client.Job // with their moves
	moves  map[client.Partition]client.Move
	layout *client.Layout // of the plan's topics
}

// look reads the jobs first, so that a move that starts in between is seen twice, not never.
func look(ctx context.Context, cluster *client.Cluster, plan Plan) (now situation, err error) {
	patience, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	var failure error
	err = client.Poll(patience, func() (bool, error) {
		now.jobs, failure = cluster.Jobs(ctx)
		return failure != nil || now.jobs.Controller >= 0, nil
	})
	if failure != nil || errors.Is(err, client.ErrPending) {
		err = failure
	}
	if err != nil {
		return now, err
	}
	if now.active, err = activeJobs(ctx, cluster, now.jobs); err != nil {
		return now, err
	}
	now.moves, now.layout, err = survey(ctx, cluster, plan.topics())
	return now, err
}

func (s situation) kafkaControls() bool { return !s.jobs.Driven && s.jobs.Controller >= 0 }

func (s situation) moving(partition client.Partition) bool {
	_, moving := s.moves[partition]
	return moving
}

// target is where a partition is, or is going.
func (s situation) target(partition client.Partition) []int32 {
	if s.moving(partition) {
		return s.moves[partition].Target()
	}
	placement, _ := s.layout.Placement(partition) // one that does not exist is nowhere
	return placement.Replicas
}

// jobMoving finds the job that a partition is moving for, and its record of the move. The id is empty if there is none.
func (s situation) jobMoving(partition client.Partition) (id string, move client.JobMove) {
	for _, job := range s.active {
		if move, found := moveIn(job, partition); found && isOpen(move) && s.moving(partition) && slices.Equal(move.To, s.target(partition)) {
			return job.ID, move
		}
	}
	return "", client.JobMove{}
}

// busyBeyond reports whether any move is under way, or waits its turn, that is not excused.
func (s situation) busyBeyond(excused func(partition client.Partition, target []int32) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.moves)), func(p client.Partition) bool { return !excused(p, s.target(p)) }) ||
		slices.ContainsFunc(s.active, func(job client.Job) bool {
			return slices.ContainsFunc(job.Moves, func(move client.JobMove) bool {
				return move.State == client.MoveWaiting && !excused(move.Partition, move.To)
			})
		})
}

// steps pairs each target of a sound plan with where its partition is.
func (s situation) steps(plan Plan) []client.JobMove {
	steps := make([]client.JobMove, len(plan.Partitions))
	for i, assignment := range plan.Partitions {
		topic, _ := s.layout.Topic(assignment.Topic)
		placement, _ := s.layout.Placement(assignment.Partition)
		steps[i] = client.JobMove{Partition: assignment.Partition, TopicID: topic.ID, From: settledReplicas(assignment.Partition, placement, s.moves), To: assignment.Replicas}
		if s.moving(assignment.Partition) {
			steps[i].Replaces = s.target(assignment.Partition)
		}
		// A move loses the order of the replicas that it started from, but its job has not.
		if _, move := s.jobMoving(assignment.Partition); slices.Equal(distinct(move.From), distinct(steps[i].From)) {
			steps[i].From = move.From
		}
	}
	return steps
}

// jobFor returns the job that is running all that is left of the plan, or else a new one.
func (s situation) jobFor(plan Plan) (job client.Job, running bool) {
	for _, job := range slices.Backward(s.active) {
		open, foreign := false, false
		for _, assignment := range plan.Partitions {
			if move, found := moveIn(job, assignment.Partition); found && isOpen(move) {
				open, foreign = true, foreign || !slices.Equal(move.To, assignment.Replicas)
			} else {
				foreign = foreign || s.moving(assignment.Partition) || !slices.Equal(s.target(assignment.Partition), assignment.Replicas)
			}
		}
		if open && !foreign && job.State != "cancelling" {
			return job, true
		}
	}
	var last int64
	if jobs := s.jobs.Jobs; len(jobs) > 0 {
		last, _ = strconv.ParseInt(jobs[len(jobs)-1].ID, 10, 64) // ids are numbers
	}
	return client.Job{ID: strconv.FormatInt(last+1, 10)}, false
}

func topicsOf(partitions []client.Partition) []string {
	topics := make([]string, len(partitions))
	for i, partition := range partitions {
		topics[i] = partition.Topic
	}
	return distinct(topics)
}
