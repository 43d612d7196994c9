package replica

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
)

// Partition is this broker's replica of one partition.
type Partition struct {
	manager  *Manager
	log      *storage.Log
	settings func() *config.Topic

	// appending spans every change to the log, and every change of role, so
	// that nothing is written under an epoch that has ended.
	appending sync.Mutex

	mu         sync.Mutex // never held across I/O
	assignment meta.Assignment
	state      meta.Leadership // the latest that the controller is known to have committed
	tenure     *tenure         // nil unless leading
	following  bool
	reviewDue  bool // it is among the manager's unsettled
	retired    bool // the log is gone; a successor may have taken the name
	cursors    []*cursor
}

func newPartition(manager *Manager, log *storage.Log) *Partition {
	return &Partition{
		manager:  manager,
		log:      log,
		settings: manager.Settings.TopicHandle(log.ID().Topic),
		state:    meta.Leadership{Leader: meta.NoBroker, LeaderEpoch: meta.NoLeaderEpoch},
	}
}

// ID names the partition.
func (p *Partition) ID() meta.PartitionID { return p.log.ID() }

// TopicID is zero in a cluster whose controller assigns none.
func (p *Partition) TopicID() meta.TopicID { return p.log.TopicID() }

func (p *Partition) assume(assignment meta.Assignment, state meta.Leadership) error {
	p.appending.Lock()
	defer p.appending.Unlock()
	if settled, err := p.amend(assignment, state); settled {
		return err
	}

	p.log.AllowUpkeep(true)
	leads := state.Leader == p.manager.Self
	var epochStart meta.Offset
	var err error
	if leads {
		epochStart, err = p.log.BeginEpoch(state.LeaderEpoch)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.assignment, p.state = assignment, state
	p.following = !leads && state.Leader != meta.NoBroker
	if leads && err == nil {
		p.lead(epochStart, time.Now())
	} else {
		p.stepDown()
	}
	p.stirCursors(wakeAll)
	return err
}

// amend settles a directive that does not begin a new role: a stale one, or news within the current epoch.
func (p *Partition) amend(assignment meta.Assignment, state meta.Leadership) (settled bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if state.LeaderEpoch < p.state.LeaderEpoch {
		return true, meta.Refuse(kerr.StaleControllerEpoch, "Leader epoch %d is older than %d.", state.LeaderEpoch, p.state.LeaderEpoch)
	}
	if written := p.log.LatestEpoch(); state.LeaderEpoch < written {
		return true, meta.Refuse(kerr.StaleControllerEpoch, "Leader epoch %d is older than the log's %d. If ZooKeeper was restored from a backup, "+
			"raise leader_epoch in the partition's state znode above that and delete /controller.", state.LeaderEpoch, written)
	}
	idle := p.tenure == nil && !p.following
	if state.LeaderEpoch > p.state.LeaderEpoch || state.Leader != p.state.Leader || idle {
		return false, nil
	}
	p.assignment = assignment
	if p.tenure != nil {
		p.tenure.track(assignment.Replicas, p.manager.Self)
	}
	p.learnISR(state.ISR, state.PartitionEpoch)
	return true, nil
}

// stop leaves the partition with no role, unless the order is older than the one that gave it one.
func (p *Partition) stop(epoch meta.LeaderEpoch) error {
	p.appending.Lock()
	defer p.appending.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if epoch >= 0 && epoch < p.state.LeaderEpoch {
		return meta.Refuse(kerr.FencedLeaderEpoch, "Leader epoch %d is older than %d.", epoch, p.state.LeaderEpoch)
	}
	p.idle()
	return nil
}

func (p *Partition) retire() {
	p.appending.Lock()
	defer p.appending.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retired = true
	p.idle()
}

func (p *Partition) idle() {
	p.log.AllowUpkeep(false)
	p.following = false
	p.stepDown()
	p.stirCursors(wakeAll)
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
	case p.tenure == nil:
		return kerr.NotLeaderForPartition
	}
	return nil
}
