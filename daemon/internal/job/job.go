// Package job is the vocabulary of reassignment jobs, shared by the commands that store them and
// the controller that drives them. The JSON form of its types is what ZooKeeper holds.
//
// A job has three parts with one writer each. Its plan never changes. Its Spec is what operators
// want, and its Status is what the controller has made of that.
package job

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// MovesMax keeps a job's move states, at a byte for each move, within one znode.
const MovesMax = 900_000

// ID numbers the jobs of a cluster from 1, in the order they were stored.
type ID int64

// ParseID reads the form that String writes.
func ParseID(text string) (ID, bool) {
	id, err := strconv.ParseInt(text, 10, 64)
	return ID(id), err == nil && id > 0 && ID(id).String() == text
}

func (id ID) String() string { return strconv.FormatInt(int64(id), 10) }

// Job is a job as read.
type Job struct {
	ID     ID     `json:"id"`
	Spec   Spec   `json:"spec"`
	Status Status `json:"status"`
	Plan   Plan   `json:"plan,omitempty"`  // nil unless it was asked for
	Fault  string `json:"fault,omitempty"` // why the job is unreadable, if it is
}

// Spec is what operators want of a job.
type Spec struct {
	Revision   int           `json:"revision"` // from 1; rises with every change
	Created    time.Time     `json:"created"`
	PlanName   string        `json:"plan"` // random, so that a repeated submission is recognised
	PlanChunks int           `json:"plan_chunks"`
	RollbackOf ID            `json:"rollback_of,omitempty"`
	Author     *events.Actor `json:"author,omitempty"`    // nil if an earlier release stored it
	Automatic  *Automatic    `json:"automatic,omitempty"` // nil if an operator gave the plan

	BytesPerSecond    int64 `json:"throttle"`             // zero for none
	MovesPerBrokerMax int   `json:"max_moves_per_broker"` // zero for no bound
	Elect             bool  `json:"elect"`
	PreserveThrottles bool  `json:"preserve_throttles"`
	Paused            bool  `json:"paused"`
	// Withdrawn is empty, or has a mark for each move: Cancelled for those no longer wanted.
	Withdrawn MoveStates `json:"withdrawn,omitempty"`

	NamesLogDirs         bool  `json:"log_dirs,omitempty"` // the plan does
	LogDirBytesPerSecond int64 `json:"log_dir_throttle,omitempty"`
}

// Purpose is why the controller made a job. Purposes are stored, so never respell them.
type Purpose string

// The purposes. All but Retire are the balancer's own.
const (
	Retire   Purpose = "retire"
	Restore  Purpose = "restore-copies"
	MendRack Purpose = "mend-racks"
	Relieve  Purpose = "relieve-disks"
	Optimise Purpose = "even-out"
)

// Automatic is about a job that the controller planned itself.
type Automatic struct {
	Purpose Purpose         `json:"purpose"`
	Reason  string          `json:"reason"`            // names no topic, since it goes into an event's summary
	Brokers []meta.BrokerID `json:"brokers,omitempty"` // those that it retires

	// The limits as the controller last set them. Where the Spec differs an operator has overruled it.
	BytesPerSecond    int64 `json:"throttle"`
	MovesPerBrokerMax int   `json:"max_moves_per_broker"`
}

// Retires reports whether the job empties brokers that are retiring.
func (s Spec) Retires() bool { return s.Automatic != nil && s.Automatic.Purpose == Retire }

// Balances reports whether nobody asked for the job but the balancer.
func (s Spec) Balances() bool { return s.Automatic != nil && !s.Retires() }

// Withdraws reports whether the move at that place in the plan is no longer wanted.
func (s Spec) Withdraws(index int) bool {
	return index < len(s.Withdrawn) && s.Withdrawn[index] == Cancelled
}

// Status is how far the controller has taken a job.
type Status struct {
	Revision int        `json:"revision"` // of the Spec that is in force; zero until a controller takes the job up
	Moves    MoveStates `json:"moves"`    // one for each move of the plan
	Ended    bool       `json:"ended"`    // every move has, and the throttles are gone
	Updated  time.Time  `json:"updated"`
	// Failure says why the first move that is Failed did.
	Failure string `json:"failure,omitempty"`
}

// Plan is a job's moves, in the order they start.
type Plan []Move

// Move takes one partition from one list of replicas to another.
type Move struct {
	Partition meta.PartitionID
	TopicID   meta.TopicID // zero if the topic had none
	From, To  []meta.BrokerID
	// Replaces is the target of a move that was under way when this one was planned.
	Replaces []meta.BrokerID
	LogDirs  []LogDir // for those of To that must be in a certain directory
}

// LogDir puts one broker's replica in a certain directory.
type LogDir struct {
	Broker meta.BrokerID `json:"broker"`
	From   string        `json:"from,omitempty"` // empty if the broker had no replica
	To     string        `json:"to"`
}

// Copies reports whether the broker has to copy the replica from one of its disks to another.
func (d LogDir) Copies() bool { return d.From != "" && d.From != d.To }

// NamesLogDirs reports whether any move does.
func (p Plan) NamesLogDirs() bool {
	return slices.ContainsFunc(p, func(move Move) bool { return len(move.LogDirs) > 0 })
}

func (m Move) checkLogDirs() error {
	unnamed := m.To
	for _, dir := range m.LogDirs {
		if !slices.Contains(unnamed, dir.Broker) || !path.IsAbs(dir.To) {
			return fmt.Errorf("log dir %q on broker %d must be an absolute path, and the only one of a replica of the target", dir.To, dir.Broker)
		}
		unnamed = meta.Without(unnamed, dir.Broker)
	}
	return nil
}

// Check refuses a plan that no cluster could follow.
func (p Plan) Check() error {
	if len(p) == 0 || len(p) > MovesMax {
		return fmt.Errorf("a job takes 1 to %d moves, not %d", MovesMax, len(p))
	}
	for i, move := range p {
		if i > 0 && p[i-1].Partition.Compare(move.Partition) >= 0 {
			return fmt.Errorf("%v is repeated or out of order", move.Partition)
		}
		if err := errors.Join(meta.CheckTopicName(move.Partition.Topic), rules.CheckReplicas(move.From), rules.CheckReplicas(move.To), move.checkLogDirs()); err != nil {
			return fmt.Errorf("%v: %w", move.Partition, err)
		}
	}
	return nil
}

// Find returns the place of a partition's move in a plan that has passed Check.
func (p Plan) Find(id meta.PartitionID) (index int, found bool) {
	return slices.BinarySearchFunc(p, id, func(m Move, id meta.PartitionID) int { return m.Partition.Compare(id) })
}

// Throttled is something that jobs have throttled: a topic, or else a broker.
type Throttled struct {
	Topic   string
	TopicID meta.TopicID
	Broker  meta.BrokerID
	LogDirs bool // the copying between the broker's own disks, which has a rate of its own
}

// String is a name that no other Hold has, even after a topic's name is used again.
func (h Throttled) String() string {
	if h.Topic != "" {
		return "topic-" + h.TopicID.String()
	}
	if h.LogDirs {
		return "log-dirs-" + strconv.Itoa(int(h.Broker))
	}
	return "broker-" + strconv.Itoa(int(h.Broker))
}
