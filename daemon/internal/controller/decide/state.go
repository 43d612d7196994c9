// Package decide is the controller's rules: elections, in-sync sets, moves, jobs and
// deletions. It does no I/O and reads no clock, and the same events always
// give the same decisions in the same order.
//
// Each event is a method of State. Take collects what the events since the
// last Take decided: writes to commit in order, then messages to send. A
// controller may die between any two writes, so their order keeps every prefix
// safe, and Load finishes whatever a prefix left undone. State runs ahead of
// ZooKeeper until its writes are committed; if they fail it must be loaded anew.
package decide

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/balancer"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// Policy is what holds for a whole term.
type Policy struct {
	Self              meta.BrokerID
	Epoch             meta.ControllerEpoch
	DeleteTopics      bool
	TrackRecovery     bool // every broker understands Leadership.Recovering
	FetchesNameEpochs bool // leaders learn which registration of a follower has caught up
	TopicBytesMax     int  // the most that ZooKeeper takes in a topic's znode
	EndedJobsKept     int
	MinISR            func(topic string) int
}

// State is the cluster as one controller knows it. It is not safe for concurrent use.
type State struct {
	policy     Policy
	brokers    map[meta.BrokerID]*broker // the dead too, if they hold or owe anything
	registered []meta.Broker             // by id; shared with messages, so replaced and never modified
	topics     map[string]*topic
	topicsByID map[meta.TopicID]*topic
	moving     map[*partition]struct{}
	recovering []*partition // those whose replicas have begun to answer
	withELR    map[*partition]struct{}
	unsureIDs  []*topic // those whose replicas are being asked for the topic id
	states     StoredStates
	returnsDue bool            // it is time to look at every partition of the brokers that have left maintenance
	unreported balancer.Doings // since the last Survey
	plan       plan
	jobs       jobs
	pending    pending
	cause      *events.Event // of the changes being made, or nil
	actor      *events.Actor // likewise
}

type broker struct {
	meta.Broker
	live         bool
	state        meta.BrokerState
	known        string       // the last incarnation that every partition was reconciled with
	shuttingDown bool         // it has asked for a controlled shutdown
	hosted       []*partition // so that its death costs only what it holds
	faults       map[*partition]meta.ReplicaFault
	// unconfirmedDeletions is the deletions it has yet to confirm. They are repeated whenever it is told everything.
	unconfirmedDeletions map[meta.PartitionID]Stop
	// dirsBefore and dirsAfter are its news of its log directories, until its replicas' reports follow.
	dirsBefore, dirsAfter map[string]string
}

type topic struct {
	name       string
	id         meta.TopicID
	created    int64
	version    int32
	partitions []*partition
	sizeBytes  int
	unsaved    bool
	deleting   bool
	inJob      bool     // a job has named it, and sees to its throttles
	undeleted  int      // replicas whose deletion is unconfirmed
	idQuery    *idQuery // nil unless the topic's id is in question
	// dropped is the replicas that moves have dropped since the topic was last saved.
	dropped map[meta.BrokerID]map[int32]meta.LeaderEpoch
}

type partition struct {
	*PartitionState
	topic             *topic
	slots             []int32 // for each replica, this partition's place in that broker's hosted
	damaged           bool    // its state znode is unreadable, so nothing can be decided safely
	news              news
	logEndReports     map[meta.BrokerID]logEndReport // in this leader epoch
	recoveryTicksLeft int                            // ticks left to wait for the rest
	balancedFrom      []meta.BrokerID                // its replicas before its last move, if that was the balancer's
}

// PartitionState is a partition at one moment. It is shared, so never modify it.
type PartitionState struct {
	ID      meta.PartitionID
	TopicID meta.TopicID
	meta.Assignment
	meta.Leadership
	meta.ELRState
	Offline []meta.BrokerID // replicas on a dead broker or a broken disk
}

// noState is the leadership of a partition that has no state znode yet.
var noState = meta.Leadership{Leader: meta.NoBroker, LeaderEpoch: meta.NoLeaderEpoch, PartitionEpoch: -1}

func (p *partition) hasState() bool { return p.PartitionEpoch >= 0 }

// edit returns the state for changing, leaving alone the one that messages may hold.
func (p *partition) edit() *PartitionState {
	p.PartitionState = new(*p.PartitionState)
	return p.PartitionState
}

// Knows reports whether the partition has been seen.
func (s *State) Knows(id meta.PartitionID) bool { return s.partition(id) != nil }

// Topics lists the known topics in order.
func (s *State) Topics() []string { return slices.Sorted(maps.Keys(s.topics)) }

func (s *State) partition(id meta.PartitionID) *partition {
	t := s.topics[id.Topic]
	if t == nil || id.Index < 0 || int(id.Index) >= len(t.partitions) {
		return nil
	}
	return t.partitions[id.Index]
}

// changeable finds a partition that a request may act on.
func (s *State) changeable(id meta.PartitionID) (*partition, error) {
	switch p := s.partition(id); {
	case p == nil:
		return nil, meta.Refuse(kerr.UnknownTopicOrPartition, "Partition %v does not exist.", id)
	case p.topic.deleting:
		return nil, meta.Refuse(kerr.UnknownTopicOrPartition, "Topic %s is being deleted.", id.Topic)
	case p.damaged:
		return nil, meta.Refuse(kerr.UnknownServerError, "The state znode of %v is unreadable; repair it, then delete /controller.", id)
	case p.topic.idQuery != nil:
		return nil, meta.Refuse(kerr.InconsistentTopicID, "The id of topic %s is not settled; klamm health says why.", id.Topic)
	default:
		return p, nil
	}
}

func (s *State) broker(id meta.BrokerID) *broker {
	b := s.brokers[id]
	if b == nil {
		b = &broker{Broker: meta.Broker{ID: id}, faults: map[*partition]meta.ReplicaFault{}, unconfirmedDeletions: map[meta.PartitionID]Stop{}}
		s.brokers[id] = b
	}
	return b
}

// replica is how a broker stands towards the partition. What it said of its replica holds only while it is alive.
func (s *State) replica(id meta.BrokerID, p *partition) rules.Replica {
	if b := s.brokers[id]; b != nil && b.live {
		return rules.Replica{Alive: true, ShuttingDown: b.shuttingDown, Fault: b.faults[p], State: b.state}
	}
	return rules.Replica{State: s.stateOf(id)}
}

func (s *State) online(id meta.BrokerID, p *partition) bool   { return s.replica(id, p).Online() }
func (s *State) eligible(id meta.BrokerID, p *partition) bool { return s.replica(id, p).Eligible() }
func (s *State) fault(id meta.BrokerID, p *partition) meta.ReplicaFault {
	return s.replica(id, p).Fault
}

// outline describes the partition's replicas to package rules. It is cheap enough for a failover.
func (s *State) outline(p *partition) rules.Partition {
	return rules.Partition{
		ID: p.ID, Assignment: p.Assignment, Leader: p.Leader, ISR: p.ISR,
		Replica: func(id meta.BrokerID) rules.Replica { return s.replica(id, p) },
	}
}

// describe is outline with all that only the controller knows.
func (s *State) describe(p *partition) rules.Partition {
	described := s.outline(p)
	described.New, described.MinISR, described.LastKnownELR, described.Doubted = !p.hasState(), s.minISR(p), p.LastKnownELR, s.doubted(p)
	described.Recovering, described.AwaitsLogEnds, described.LogEnds = p.InDoubt(), s.awaitsLogEnds(p), s.logEnds(p)
	// A broker that may have lost records is doubted until this decision is saved, so an election now would not give it the lead.
	described.AwaitsLogEnds = described.AwaitsLogEnds || slices.ContainsFunc(p.Replicas, s.mayHaveLost)
	return described
}

// place gives the partition an assignment and keeps the indexes true.
func (s *State) place(p *partition, assignment meta.Assignment) {
	s.unindex(p)
	s.jobs.loadChanged = s.jobs.loadChanged || p.Moving()
	p.topic.sizeBytes += assignmentBytes(p.ID.Index, assignment) - assignmentBytes(p.ID.Index, p.Assignment)
	p.edit().Assignment = assignment
	p.slots = make([]int32, len(assignment.Replicas))
	for i, id := range assignment.Replicas {
		b := s.broker(id)
		p.slots[i] = int32(len(b.hosted))
		b.hosted = append(b.hosted, p)
		delete(b.unconfirmedDeletions, p.ID)
		s.pending.WakeBalancer = s.pending.WakeBalancer || b.state.Leaving() && !assignment.Moving()
	}
	if assignment.Moving() {
		s.moving[p] = struct{}{}
	}
}

func (s *State) unindex(p *partition) {
	for i, slot := range p.slots {
		b := s.brokers[p.Replicas[i]]
		end := len(b.hosted) - 1
		last := b.hosted[end]
		b.hosted[slot] = last
		last.slots[slices.Index(last.Replicas, b.ID)] = slot
		b.hosted[end] = nil
		b.hosted = b.hosted[:end]
	}
	p.slots = nil
	delete(s.moving, p)
}
