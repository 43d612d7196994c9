package decide

import (
	"fmt"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// Decision is what some events came to.
type Decision struct {
	Writes   []Write   // to commit first, in order
	Messages []Message // to send once every write is committed, in order
	// UncleanCandidates names topics with a partition that only an unclean election can
	// give a leader. Answer with AllowUnclean where the topic's settings say so.
	UncleanCandidates []string
	Warnings          []string
	// Causes are the failures and the like that the decision answers, whether or not they changed a partition.
	Causes []*events.Event
	// WakeBalancer says that something has happened that should not wait for the balancer's next look.
	WakeBalancer bool
}

// Write is one atomic change to ZooKeeper. A Version is the one that the znode must still have.
type Write interface{ isWrite() }

type (
	// SaveLeadership writes a state znode, creating it if PartitionEpoch is zero, and the ELR state with it.
	SaveLeadership struct {
		*PartitionState
		Former     *PartitionState
		Reason     Reason
		PassedOver []rules.PassedOver // if the leader has changed
		Cause      *events.Event      // one of the Decision's, or nil if Reason says it all
		Actor      *events.Actor      // who asked for it, if anyone
		Job        job.ID             // that it is a move of, if any
	}
	// SaveIncarnation records that a broker's incarnation has been acted on.
	SaveIncarnation struct {
		Broker      meta.BrokerID
		Incarnation string
	}
	// SaveStates replaces the znode of the brokers' states.
	SaveStates struct {
		Brokers, Former intent.Brokers
		Version         int32
		Create          bool          // the znode must not exist
		Actor           *events.Actor // nil if the controller acted by itself
	}
	// SaveTopic replaces a topic's znode.
	SaveTopic struct {
		Name        string
		ID          meta.TopicID
		Assignments []meta.Assignment
		Version     int32
		Deletions   []meta.ReplicaDeletion // of the replicas that it no longer has
	}
	// RemoveELRStates removes what is stored under an id that a topic no longer has.
	RemoveELRStates struct{ ID meta.TopicID }
	// RemoveTopic removes a topic's znodes, with its settings and the request to delete it last.
	RemoveTopic struct {
		Name string
		ID   meta.TopicID
		// Idle is the brokers whose only moves were this topic's, and which need a throttle no longer.
		Idle       []meta.BrokerID
		Deletions  []meta.ReplicaDeletion
		Partitions []*PartitionState // as they last were
	}
	// DropDeletionRequest removes a request to delete a topic, and nothing else.
	DropDeletionRequest struct{ Name string }
	// SavePlan replaces /admin/reassign_partitions, or removes it if no move is left.
	SavePlan struct {
		Targets map[meta.PartitionID][]meta.BrokerID
		Version int32
		Create  bool // the znode must not exist
	}
	// SaveJob replaces a job's status.
	SaveJob struct {
		ID     job.ID
		Status job.Status
	}
	// RemoveJob removes a job that ended long ago.
	RemoveJob struct{ ID job.ID }
	// SaveThrottles changes the settings of brokers and topics. Each is an atomic change of its own.
	SaveThrottles struct {
		Lift []Lift
		Set  []Throttle
	}
)

func (SaveLeadership) isWrite()      {}
func (SaveIncarnation) isWrite()     {}
func (SaveStates) isWrite()          {}
func (SaveTopic) isWrite()           {}
func (RemoveELRStates) isWrite()     {}
func (RemoveTopic) isWrite()         {}
func (DropDeletionRequest) isWrite() {}
func (SavePlan) isWrite()            {}
func (SaveJob) isWrite()             {}
func (RemoveJob) isWrite()           {}
func (SaveThrottles) isWrite()       {}

// Reason says why a partition's state changed.
type Reason string

const (
	ReasonNew          Reason = "new partition"
	ReasonLeaderLost   Reason = "leader lost"
	ReasonRestart      Reason = "leader restarted"
	ReasonReturn       Reason = "in-sync replica returned"
	ReasonShutdown     Reason = "controlled shutdown"
	ReasonFollowerLost Reason = "follower lost"
	ReasonBestLog      Reason = "best log after a crash"
	ReasonELR          Reason = "eligible leader replica"
	ReasonRestored     Reason = "log restored"
	ReasonTopicID      Reason = "topic id settled"
	ReasonDiskFull     Reason = "disk full"
	ReasonMinISR       Reason = "min ISR lowered"
	ReasonUnclean      Reason = "unclean election"
	ReasonPreferred    Reason = "preferred election"
	ReasonRebalance    Reason = "automatic preferred election"
	ReasonMaintenance  Reason = "maintenance"
	ReasonActivated    Reason = "maintenance ended"
	ReasonMove         Reason = "reassignment"
	ReasonProposal     Reason = "leader's proposal"
)

// Message is what one broker is told. Its slices are shared, so never modify them.
type Message struct {
	To             meta.Broker
	Full           bool // Roles and Metadata are all there is
	Brokers        []meta.Broker
	BrokersChanged bool
	Roles          []Role
	Metadata       []*PartitionState
	Stops          []Stop
	IDQueries      []meta.PartitionID // by topic; answer with LogsIdentified
	LogDirs        []LogDirOrder      // answer with LogDirsReported
}

// Role tells a replica to lead or to follow.
type Role struct {
	*PartitionState
	New bool // the broker is not expected to have the log yet
}

// Stop tells a replica to stop following, and perhaps to delete its log.
type Stop struct {
	Partition   meta.PartitionID
	TopicID     meta.TopicID
	LeaderEpoch meta.LeaderEpoch
	Delete      bool
}

// Take returns what has been decided since it was last called.
func (s *State) Take() Decision {
	s.saveTopics()
	s.savePlan() // after the topics: an entry goes only once its move is saved as finished
	s.driveJobs()
	s.savePlan()
	s.returnLeaderships()
	s.settleRetirements()
	s.saveIncarnations()
	s.announce()
	s.orderLogDirs()
	decision := s.pending.Decision
	s.pending = pending{}
	return decision
}

// pending is the decision being made.
type pending struct {
	Decision
	unsavedTopics     []*topic
	uncleanCandidates map[*topic]struct{}
	unannounced
}

func (s *State) write(write Write) { s.pending.Writes = append(s.pending.Writes, write) }

func (s *State) warn(format string, args ...any) {
	s.pending.Warnings = append(s.pending.Warnings, fmt.Sprintf(format, args...))
}
