package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// JobList is the reassignment jobs that a cluster keeps, and who would drive them.
type JobList struct {
	Controller int32 // -1 during an election
	Driven     bool  // the controller is Klamm's
	Jobs       []Job // oldest first
}

// Job is a reassignment that is stored in ZooKeeper and driven by Klamm's controller.
type Job struct {
	ID string `json:"id"`
	// State is pending, running, paused or cancelling, then completed, cancelled or incomplete.
	// It is unreadable if the job's znodes are.
	State      string    `json:"state"`
	Ended      bool      `json:"ended"`
	Waits      string    `json:"waits,omitempty"` // why nobody drives it
	Created    time.Time `json:"created"`
	Updated    time.Time `json:"updated"`
	RollbackOf string    `json:"rollback_of,omitempty"`
	Author     *Actor    `json:"author,omitempty"` // nil if the balancer or an earlier release stored it
	// Purpose is empty if an operator gave the plan. Otherwise it is retire, or one of the balancer's: restore-copies,
	// mend-racks, relieve-disks or even-out.
	Purpose string  `json:"purpose,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Retires []int32 `json:"retires,omitempty"` // the brokers that it empties

	BytesPerSecond    int64 `json:"throttle"`             // zero for none
	MovesPerBrokerMax int   `json:"max_moves_per_broker"` // zero for no bound
	Elect             bool  `json:"elect"`
	PreserveThrottles bool  `json:"preserve_throttles"`

	NamesLogDirs         bool   `json:"names_log_dirs,omitempty"`   // its plan does
	LogDirBytesPerSecond int64  `json:"log_dir_throttle,omitempty"` // between one broker's disks; zero for none
	Failure              string `json:"failure,omitempty"`          // why the first move that failed did

	Counts map[MoveState]int `json:"move_counts"`
	Moves  []JobMove         `json:"-"` // by partition; nil until ReadJob has read them
	// InForce is false until the controller has acted on the last order.
	InForce bool `json:"-"`
}

// ByBalancer reports whether nobody asked for the job. It gives way to any other.
func (j Job) ByBalancer() bool { return j.Purpose != "" && j.Purpose != string(job.Retire) }

// JobMove is one partition's part in a job.
type JobMove struct {
	Partition
	TopicID  string
	From, To []int32
	Replaces []int32 // the target of a move that was under way when this one was planned
	State    MoveState
	LogDirs  []JobLogDir // for those of To that must be in a certain directory
}

// JobLogDir puts one broker's replica in a certain directory.
type JobLogDir struct {
	Broker   int32
	From, To string // From is empty if the broker had no replica
}

// MoveState says how a JobMove stands.
type MoveState string

// A move is waiting, then started, and ends in one of the other states.
const (
	MoveWaiting    MoveState = "waiting"
	MoveStarted    MoveState = "started"
	MoveDone       MoveState = "done"
	MoveCancelled  MoveState = "cancelled"
	MoveSuperseded MoveState = "superseded" // something else has moved the partition
	MoveDeleted    MoveState = "deleted"
	MoveFailed     MoveState = "failed" // a broker has refused or given up a move between its disks
)

var moveStates = map[job.MoveState]MoveState{
	job.Waiting: MoveWaiting, job.Started: MoveStarted, job.Done: MoveDone,
	job.Cancelled: MoveCancelled, job.Superseded: MoveSuperseded, job.Deleted: MoveDeleted, job.Failed: MoveFailed,
}

// JobOrder stores a job, if it has Moves, or else changes one. What is nil stays as it is.
type JobOrder struct {
	Moves      []JobMove // by partition
	RollbackOf string

	BytesPerSecond    *int64
	MovesPerBrokerMax *int
	Elect             *bool
	PreserveThrottles *bool
	Paused            *bool
	Cancel            []bool // for each of the job's moves

	LogDirBytesPerSecond *int64
}

// Jobs lists the jobs, without their moves. A cluster of Apache Kafka alone has none.
func (c *Cluster) Jobs(ctx context.Context) (JobList, error) {
	listing, err := c.askAboutJobs(ctx, wire.DescribeJobs, job.Query{})
	if err != nil {
		return JobList{}, fmt.Errorf("listing jobs: %w", err)
	}
	list := JobList{Controller: int32(listing.Controller), Driven: listing.Driven}
	for _, stored := range listing.Jobs {
		list.Jobs = append(list.Jobs, jobOf(stored, listing, nil))
	}
	return list, nil
}

// ReadJob brings a job up to date by its ID. Its plan is read only if it has no Moves yet.
func (c *Cluster) ReadJob(ctx context.Context, j *Job) error {
	id, ok := job.ParseID(j.ID)
	if !ok {
		return unknownJob(j.ID)
	}
	listing, err := c.askAboutJobs(ctx, wire.DescribeJobs, job.Query{ID: id, Plan: j.Moves == nil})
	return j.update(listing, err)
}

// OrderJob gives an order for a job, and brings the job up to date. It does not wait for the
// controller. A new job needs the id after the last; if another has taken that meanwhile, the
// error matches kerr.ReassignmentInProgress.
func (c *Cluster) OrderJob(ctx context.Context, j *Job, order JobOrder) error {
	id, ok := job.ParseID(j.ID)
	if !ok {
		return unknownJob(j.ID)
	}
	sent := job.Order{
		ID: id, BytesPerSecond: order.BytesPerSecond, MovesPerBrokerMax: order.MovesPerBrokerMax,
		Elect: order.Elect, PreserveThrottles: order.PreserveThrottles, Paused: order.Paused,
		Withdraw: job.AllWaiting(len(order.Cancel)), LogDirBytesPerSecond: order.LogDirBytesPerSecond,
	}
	for i, cancel := range order.Cancel {
		if cancel {
			sent.Withdraw[i] = job.Cancelled
		}
	}
	if order.Moves != nil {
		j.Moves, sent.PlanName = order.Moves, rand.Text()
		sent.RollbackOf, _ = job.ParseID(order.RollbackOf) // zero if there is none
	}
	for _, move := range order.Moves {
		topicID, _ := meta.ParseTopicID(move.TopicID) // zero if the topic has none
		sent.Plan = append(sent.Plan, job.Move{
			Partition: meta.PartitionID(move.Partition), TopicID: topicID,
			From: meta.BrokerIDs(move.From), To: meta.BrokerIDs(move.To), Replaces: meta.BrokerIDs(move.Replaces),
			LogDirs: meta.Map(move.LogDirs, func(dir JobLogDir) job.LogDir {
				return job.LogDir{Broker: meta.BrokerID(dir.Broker), From: dir.From, To: dir.To}
			}),
		})
	}
	return j.update(c.askAboutJobs(ctx, wire.AlterJobs, sent))
}

func (c *Cluster) askAboutJobs(ctx context.Context, key kmsg.Key, question any) (listing job.Listing, err error) {
	taken, err := c.askZooKeeper(ctx, key, question, &listing)
	if err == nil && !taken {
		listing.Controller, err = c.route.Controller(ctx)
	}
	return listing, err
}

func unknownJob(id string) error {
	return meta.Refuse(kerr.NoReassignmentInProgress, "there is no job %q; --list --output json shows those that are kept, and Apache Kafka keeps none", id)
}

func (j *Job) update(listing job.Listing, err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("job %s: %w", j.ID, err)
	case len(listing.Jobs) == 0:
		return unknownJob(j.ID)
	}
	*j = jobOf(listing.Jobs[0], listing, j.Moves)
	return nil
}

func jobOf(stored job.Job, listing job.Listing, known []JobMove) Job {
	spec, status := stored.Spec, stored.Status
	j := Job{
		ID: stored.ID.String(), Ended: status.Ended, Created: spec.Created, Updated: status.Updated, Author: (*Actor)(spec.Author),
		BytesPerSecond: spec.BytesPerSecond, MovesPerBrokerMax: spec.MovesPerBrokerMax, Elect: spec.Elect, PreserveThrottles: spec.PreserveThrottles,
		NamesLogDirs: spec.NamesLogDirs, LogDirBytesPerSecond: spec.LogDirBytesPerSecond, Failure: status.Failure,
		Counts: map[MoveState]int{}, InForce: status.Ended || status.Revision >= spec.Revision,
	}
	if stored.Fault != "" { // nothing will come of it, so it stands in nobody's way
		j.State, j.Waits, j.Ended, j.Moves = "unreadable", stored.Fault, true, []JobMove{}
		return j
	}
	if automatic := spec.Automatic; automatic != nil {
		j.Purpose, j.Reason, j.Retires = string(automatic.Purpose), automatic.Reason, meta.Int32s(automatic.Brokers)
	}
	if spec.RollbackOf != 0 {
		j.RollbackOf = spec.RollbackOf.String()
	}
	if len(known) == len(status.Moves) {
		j.Moves = slices.Clone(known)
	}
	j.Moves = append(j.Moves, meta.Map(stored.Plan, jobMoveOf)...)
	wanted := false
	for i, mark := range status.Moves {
		j.Counts[moveStates[mark]]++
		wanted = wanted || mark.Open() && !spec.Withdraws(i)
		if i < len(j.Moves) {
			j.Moves[i].State = moveStates[mark]
		}
	}
	j.State = stateOf(stored, j.Counts, wanted)
	switch {
	case j.Ended || listing.Driven:
	case listing.Controller == meta.NoBroker:
		j.Waits = "the cluster has no controller"
	default:
		j.Waits = fmt.Sprintf("the controller is broker %d, which runs Apache Kafka and drives no jobs; "+
			"moves under way finish, and the job carries on once a Klamm broker is the controller", listing.Controller)
	}
	return j
}

func jobMoveOf(move job.Move) JobMove {
	described := JobMove{Partition: Partition(move.Partition), From: meta.Int32s(move.From), To: meta.Int32s(move.To), Replaces: meta.Int32s(move.Replaces)}
	if !move.TopicID.IsZero() {
		described.TopicID = move.TopicID.String()
	}
	for _, dir := range move.LogDirs {
		described.LogDirs = append(described.LogDirs, JobLogDir{Broker: int32(dir.Broker), From: dir.From, To: dir.To})
	}
	return described
}

func stateOf(stored job.Job, counts map[MoveState]int, wanted bool) string {
	switch ended := stored.Status.Ended; {
	case ended && counts[MoveDone] == len(stored.Status.Moves):
		return "completed"
	case ended && counts[MoveCancelled] > 0:
		return "cancelled"
	case ended:
		return "incomplete"
	case !wanted:
		return "cancelling"
	case stored.Spec.Paused:
		return "paused"
	case stored.Status.Revision == 0:
		return "pending"
	default:
		return "running"
	}
}
