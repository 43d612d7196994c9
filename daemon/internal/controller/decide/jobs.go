package decide

import (
	"slices"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// jobs is the reassignment jobs under /klamm.
//
// A job's status is written after the topic znodes. If the controller dies between the two, the status is stale, so
// reviewJob derives each move's state from the partition's assignment.
type jobs struct {
	active []*activeJob // oldest first
	ended  []job.ID     // oldest first
	// endedBalancing is kept apart, so that the balancer's jobs never push an operator's out of the history.
	endedBalancing []job.ID
	due            bool // a job has changed since they were last driven
	loadChanged    bool // so has a partition's assignment, which may make room for a waiting move

	held           map[job.Throttled]string   // to the digest of what is set
	throttles      map[job.Throttled]Throttle // as the jobs last wanted them
	throttlesStale bool

	logDirsDue bool // it is time to ask brokers about the moves between their disks
}

type activeJob struct {
	job.Job
	open    []int // the places in the plan of the moves that have not ended
	unsaved bool
	logDirs map[replicaOf]logDirState // what this controller has heard; the next one asks again

	yields yielding
}

// JobAdded takes in a job that the state does not know, with its plan unless it has ended.
// Jobs must come oldest first, and after ThrottlesRead.
func (s *State) JobAdded(read job.Job) {
	s.jobs.due, s.jobs.logDirsDue = true, true
	if read.Status.Ended {
		s.noteEnded(read)
		return
	}
	j := &activeJob{Job: read, logDirs: map[replicaOf]logDirState{}}
	j.Status.Moves = slices.Clone(read.Status.Moves)
	for i, mark := range j.Status.Moves {
		if mark.Open() {
			j.open = append(j.open, i)
		}
		if t := s.topics[j.Plan[i].Partition.Topic]; t != nil {
			t.inJob = true
		}
	}
	// The later job has the last word. A move that is under way stays with the earlier one, and
	// so stays throttled, until the later one's turn comes to replace it.
	for _, earlier := range s.jobs.active {
		for _, i := range earlier.open {
			move := earlier.Plan[i]
			if _, claimed := j.Plan.Find(move.Partition); claimed && earlier.Status.Moves[i] == job.Waiting && (!s.headsForTarget(move) || len(move.LogDirs) > 0) {
				earlier.mark(i, job.Superseded)
			}
		}
	}
	s.jobs.active = append(s.jobs.active, j)
	s.specRead(j)
	s.jobs.throttlesStale = true
}

// JobChanged takes in what operators now want of a job.
func (s *State) JobChanged(id job.ID, spec job.Spec) {
	for _, j := range s.jobs.active {
		if j.ID == id {
			j.Spec, s.jobs.due, s.jobs.throttlesStale, s.jobs.logDirsDue = spec, true, true, true
			s.specRead(j)
		}
	}
}

// JobVanished forgets a job whose znode is gone. Its moves under way carry on, unthrottled.
func (s *State) JobVanished(id job.ID) {
	s.jobs.active = slices.DeleteFunc(s.jobs.active, func(j *activeJob) bool { return j.ID == id })
	for _, ended := range []*[]job.ID{&s.jobs.ended, &s.jobs.endedBalancing} {
		*ended = slices.DeleteFunc(*ended, func(other job.ID) bool { return other == id })
	}
	s.jobs.due, s.jobs.throttlesStale = true, true
}

func (j *activeJob) mark(index int, mark job.MoveState) {
	if j.Status.Moves[index] != mark {
		j.Status.Moves[index], j.unsaved = mark, true
	}
}

// driveJobs takes every job as far as it can go. Unless a job or a broker has changed, only the moves of partitions that have
// changed need another look, so that a large job costs the loop nothing when the news is of other partitions.
func (s *State) driveJobs() {
	everything := s.jobs.due || len(s.jobs.active) > 0 && (len(s.pending.tombstones) > 0 || s.pending.brokersChanged)
	if !everything && (len(s.jobs.active) == 0 || !s.jobs.loadChanged && !slices.ContainsFunc(s.pending.changed, s.concernsJobs)) {
		return
	}
	defer func() { s.jobs.loadChanged = false }()
	s.jobs.due = false
	for again := true; again; {
		for _, j := range s.jobs.active {
			s.reviewJob(j, everything)
		}
		s.saveTopics()
		s.saveThrottles() // after the end of a move is saved, and before the start of one is
		again = s.startMoves()
	}
	s.saveJobs()
	s.listJobsInPlan()
}

// partitionOf finds the partition that a move is about, unless its topic is deleted.
func (s *State) partitionOf(move job.Move) *partition {
	p := s.partition(move.Partition)
	if p == nil || p.topic.deleting || p.TopicID.Conflicts(move.TopicID) {
		return nil
	}
	return p
}

func (s *State) headsForTarget(move job.Move) bool {
	p := s.partitionOf(move)
	return p != nil && p.hasTarget(move.To)
}

// hasTarget reports whether the partition is on these replicas, or on its way to them.
func (p *partition) hasTarget(target []meta.BrokerID) bool {
	if !p.Moving() {
		return slices.Equal(p.Replicas, target)
	}
	return slices.Equal(p.Target(), target)
}

func (s *State) concernsJobs(p *partition) bool {
	return p.Moving() || slices.ContainsFunc(s.jobs.active, func(j *activeJob) bool {
		i, found := j.Plan.Find(p.ID)
		return found && j.Status.Moves[i].Open()
	})
}

// changedMoves lists, in order, the places in the plan of the partitions that this decision has changed.
func (s *State) changedMoves(j *activeJob) (places []int) {
	for _, p := range s.pending.changed {
		if i, found := j.Plan.Find(p.ID); found {
			places = append(places, i)
		}
	}
	slices.Sort(places)
	return places
}

func (s *State) reviewJob(j *activeJob, everything bool) {
	var undone []*partition
	places := j.open
	if !everything {
		places = s.changedMoves(j)
	}
	for _, i := range places {
		if !j.Status.Moves[i].Open() {
			continue
		}
		p := s.partitionOf(j.Plan[i])
		if p != nil && s.withdraws(j, i, p) && s.undo(p, j.Plan[i], j.Status.Moves[i]) {
			undone = append(undone, p)
		}
		j.mark(i, s.withLogDirs(j, i, p, s.moveState(j, i, p)))
		s.jobs.throttlesStale = s.jobs.throttlesStale || p == nil
	}
	j.open = slices.DeleteFunc(j.open, func(i int) bool { return !j.Status.Moves[i].Open() })
	s.jobs.throttlesStale = s.jobs.throttlesStale || len(j.open) == 0
	s.reconcileRetargeted(undone)
}

// undo takes back a move that is no longer wanted, unless that would leave no leader.
func (s *State) undo(p *partition, move job.Move, mark job.MoveState) bool {
	switch {
	case p.damaged:
		return false
	case p.Moving():
		return p.hasTarget(move.To) && s.cancel(p) == nil
	default: // Kafka's controller has cancelled it, and knew no better than to reorder the replicas
		reordered := mark == job.Started && sameMembers(p.Replicas, move.From) && !p.hasTarget(move.From) && !p.hasTarget(move.To)
		return reordered && s.retarget(p, move.From) == nil
	}
}

// moveState judges an open move by its partition, and holds the election that the job asks for.
func (s *State) moveState(j *activeJob, index int, p *partition) job.MoveState {
	move, withdrawn := j.Plan[index], s.withdraws(j, index, p)
	switch started := j.Status.Moves[index] == job.Started; {
	case p == nil:
		return job.Deleted
	case p.hasTarget(move.To):
		if p.Moving() || j.Spec.Elect && !withdrawn && p.Leader != move.To[0] && s.ElectPreferred(p.ID) != nil && s.awaitsLeader(j, p) {
			return job.Started
		}
		return job.Done
	case !started && withdrawn, started && !p.Moving() && sameMembers(p.Replicas, move.From):
		return job.Cancelled
	case !started && (p.hasTarget(move.From) || p.hasTarget(move.Replaces) || len(move.Replaces) > 0 && sameMembers(p.Replicas, move.From)):
		return job.Waiting
	case !started && j.Spec.Automatic == nil && slices.Equal(p.balancedFrom, move.From): // the balancer came between the plan and its job
		return job.Waiting
	default:
		return job.Superseded
	}
}

// awaitsLeader reports whether a move that has arrived should stay open until its preferred replica leads. A broker
// in maintenance is given its leaderships when that ends.
func (s *State) awaitsLeader(j *activeJob, p *partition) bool {
	return j.Spec.Automatic == nil && s.stateOf(p.Replicas[0]) != meta.Maintenance
}

// startMoves starts the waiting moves that fit, and reports whether there were any.
func (s *State) startMoves() bool {
	load := job.Load{}
	for p := range s.moving {
		load.Add(p.involved(), 1)
	}
	s.addLogDirLoad(load)
	var started []*partition
	for _, j := range s.jobs.active {
		replaces := map[int]bool{} // A move that is replaced gives up its place.
		for p := range s.moving {
			if i, found := j.Plan.Find(p.ID); found && j.Status.Moves[i] == job.Waiting {
				replaces[i] = true
			}
		}
		for _, i := range j.open {
			if j.Spec.Paused || j.Status.Moves[i] != job.Waiting {
				continue
			}
			move, bound := j.Plan[i], j.Spec.MovesPerBrokerMax
			if load.HasNoRoom(move.From, move.To, bound) && !replaces[i] {
				continue
			}
			if p := s.partitionOf(move); s.logDirsFit(move, bound, load) && s.startMove(p, move.To, bound, load) {
				j.mark(i, job.Started)
				s.startLogDirs(j, i, load)
				s.moveStarted(j, p, move)
				started = append(started, p)
			}
		}
	}
	s.reconcileRetargeted(started)
	return len(started) > 0
}

func (s *State) startMove(p *partition, target []meta.BrokerID, bound int, load job.Load) bool {
	origin := p.Replicas
	if p.Moving() {
		origin = p.Origin()
	}
	load.Add(p.involved(), -1) // a move that is replaced gives up its place
	defer func() { load.Add(p.involved(), 1) }()
	fits := !p.hasState() || load.Admits(origin, target, p.Leader, bound, func(id meta.BrokerID) bool { return s.eligible(id, p) })
	return fits && !p.damaged && s.outline(p).CheckStates(target) == nil && s.retarget(p, target) == nil
}

func (p *partition) involved() []meta.BrokerID {
	if !p.Moving() {
		return nil
	}
	return job.Involved(p.Origin(), p.Target(), p.Leader)
}

// orderBeforeMove is the partition's original replicas: in their exact order if a job recorded it.
func (s *State) orderBeforeMove(p *partition) []meta.BrokerID {
	origin := p.Origin()
	for _, j := range s.jobs.active {
		if i, found := j.Plan.Find(p.ID); found && j.Status.Moves[i].Open() && p.hasTarget(j.Plan[i].To) && sameMembers(origin, j.Plan[i].From) {
			return j.Plan[i].From
		}
	}
	return origin
}

// saveJobs goes oldest first, so that no job ends before those that it superseded are saved.
func (s *State) saveJobs() {
	s.jobs.active = slices.DeleteFunc(s.jobs.active, func(j *activeJob) bool {
		j.Status.Ended = len(j.open) == 0
		if j.unsaved || j.Status.Ended || j.Status.Revision != j.Spec.Revision {
			j.unsaved, j.Status.Revision = false, j.Spec.Revision
			status := j.Status
			status.Moves = slices.Clone(status.Moves)
			s.write(SaveJob{ID: j.ID, Status: status})
		}
		if j.Status.Ended {
			s.noteEnded(j.Job)
			s.pending.WakeBalancer = true
		}
		return j.Status.Ended
	})
	for _, ended := range []*[]job.ID{&s.jobs.ended, &s.jobs.endedBalancing} {
		slices.Sort(*ended)
		for ; len(*ended) > s.policy.EndedJobsKept; *ended = (*ended)[1:] {
			s.write(RemoveJob{(*ended)[0]})
		}
	}
}

func (s *State) noteEnded(j job.Job) {
	if j.Spec.Balances() {
		s.jobs.endedBalancing = append(s.jobs.endedBalancing, j.ID)
	} else {
		s.jobs.ended = append(s.jobs.ended, j.ID)
	}
	if j.Spec.Balances() && len(j.Spec.Withdrawn) > 0 {
		s.unreported.Cancelled = max(s.unreported.Cancelled, j.ID)
	}
}

func sameMembers(a, b []meta.BrokerID) bool { return len(a) == len(b) && meta.ContainsAll(a, b) }
