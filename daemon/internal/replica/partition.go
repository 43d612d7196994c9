package replica

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
)

// Partition is this broker's replica of one partition.
type Partition struct {
	manager *Manager
	log     *storage.Log
	load    load.PartitionHandle

	// appending spans every change to the log, and every change of role, so
	// that nothing is written under an epoch that has ended.
	appending sync.Mutex

	mu            sync.Mutex // never held across I/O
	assignment    meta.Assignment
	state         meta.Leadership // the latest that the controller is known to have committed
	elr           []meta.BrokerID // as of state; while there is one, nothing is committed
	keepTruncated bool            // Role.KeepTruncated
	// restored marks a log that came back from being set aside, or outlived its partition's state in ZooKeeper. Its epochs
	// may be above the state's, so it takes no role until the controller sends one above epochFloor.
	restored    bool
	epochFloor  meta.LeaderEpoch // NoLeaderEpoch unless the log has been restored in this run
	leader      *leaderState     // nil unless leading
	following   bool
	isrCheckDue bool // it is among the manager's toCheck
	retired     bool // the log is gone; a successor may have taken the name
	cursors     []*cursor
}

func newPartition(manager *Manager, log *storage.Log) *Partition {
	return &Partition{
		manager:    manager,
		log:        log,
		epochFloor: meta.NoLeaderEpoch,
		state:      meta.Leadership{Leader: meta.NoBroker, LeaderEpoch: meta.NoLeaderEpoch},
	}
}

// ID names the partition.
func (p *Partition) ID() meta.PartitionID { return p.log.ID() }

// TopicID is zero in a cluster whose controller assigns none.
func (p *Partition) TopicID() meta.TopicID { return p.log.TopicID() }

func (p *Partition) settings() *config.Topic { return p.log.Settings() }

func (p *Partition) counters() *load.Counters { return p.manager.Load.Partition(&p.load, p.ID()) }

func (p *Partition) applyRole(role Role) error {
	state := role.Leadership
	p.appending.Lock()
	defer p.appending.Unlock()
	if settled, err := p.applyWithinEpoch(role); settled {
		return err
	}

	p.log.AllowCleanup(true)
	leads := state.Leader == p.manager.Self
	var epochStart meta.Offset
	var err error
	if leads {
		epochStart, err = p.log.BeginEpoch(state.LeaderEpoch)
	} else if state.Leader != meta.NoBroker {
		err = p.truncateRecordsWithoutEpoch()
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.assignment, p.state, p.elr, p.keepTruncated = role.Assignment, state, role.ELR, role.KeepTruncated
	p.following = !leads && state.Leader != meta.NoBroker && err == nil
	if leads && err == nil {
		p.makeLeader(epochStart, time.Now())
	} else {
		p.stepDown()
	}
	p.markCursorsDirty(wakeAll)
	return err
}

// applyWithinEpoch deals with a Role that does not begin a new role: a stale one, or news within the current epoch.
func (p *Partition) applyWithinEpoch(role Role) (settled bool, err error) {
	assignment, state := role.Assignment, role.Leadership
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.leader == nil && !p.following
	if role.isFirst() && idle && (p.log.LogEndOffset() > 0 || p.state.LeaderEpoch > 0) {
		p.markRestored(state.LeaderEpoch) // the topic's znode has been put back, without its partitions' states
	}
	if p.restored = p.restored && state.LeaderEpoch <= p.epochFloor; p.restored {
		return true, &FaultError{Fault: meta.LogRestored, Epoch: p.epochFloor, cause: meta.Refuse(kerr.StaleControllerEpoch,
			"The log is older than the partition's state, and waits for the controller to compare it with the other replicas'.")}
	}
	if state.LeaderEpoch < p.state.LeaderEpoch {
		return true, &FaultError{Fault: meta.StaleEpoch, Epoch: p.state.LeaderEpoch, cause: meta.Refuse(kerr.StaleControllerEpoch,
			"Leader epoch %d is older than %d, which this broker has been given before.", state.LeaderEpoch, p.state.LeaderEpoch)}
	}
	if written := p.log.LatestEpoch(); state.LeaderEpoch < written {
		return true, olderThanLog(state.LeaderEpoch, written)
	}
	if state.LeaderEpoch > p.state.LeaderEpoch || state.Leader != p.state.Leader || idle {
		return false, nil
	}
	p.assignment = assignment
	if p.leader != nil {
		p.leader.track(assignment.Replicas, p.manager.Self)
		if state.PartitionEpoch > p.state.PartitionEpoch {
			p.forgetDropped(state.ISR)
		}
	}
	if state.PartitionEpoch == p.state.PartitionEpoch {
		p.elr = role.ELR // Kafka's controller, if it has taken over, keeps none
	}
	p.learnISR(state.ISR, role.ELR, state.PartitionEpoch)
	return true, nil
}

// markRestored has the partition refuse roles up to the given epoch, and up to any that its log has seen. The caller holds mu.
func (p *Partition) markRestored(epoch meta.LeaderEpoch) {
	p.restored, p.epochFloor = true, max(epoch, p.state.LeaderEpoch, p.log.LatestEpoch())
}

// stop leaves the partition with no role, unless the order is older than the one that gave it one.
func (p *Partition) stop(epoch meta.LeaderEpoch, forGood bool) error {
	p.appending.Lock()
	defer p.appending.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if epoch >= 0 && epoch < p.state.LeaderEpoch {
		return meta.Refuse(kerr.FencedLeaderEpoch, "Leader epoch %d is older than %d.", epoch, p.state.LeaderEpoch)
	}
	p.log.AllowCleanup(false)
	p.following, p.retired = false, p.retired || forGood
	p.stepDown()
	p.markCursorsDirty(wakeAll)
	return nil
}

// checkLeads refuses a request unless this broker leads, in the epoch that the request names if it names one.
// The caller holds mu.
func (p *Partition) checkLeads(epoch meta.LeaderEpoch) error {
	switch {
	case p.retired:
		return kerr.NotLeaderForPartition
	case epoch != meta.NoLeaderEpoch && epoch < p.state.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	case epoch > p.state.LeaderEpoch:
		return kerr.UnknownLeaderEpoch
	case p.leader == nil:
		return kerr.NotLeaderForPartition
	}
	return nil
}
