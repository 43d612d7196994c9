package decide

import (
	"slices"

	"klamm/daemon/internal/balancer"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// The jobs that the controller plans itself, for a retirement or for the balancer, are driven like any other. What sets
// them apart is that they give way. None of that is stored: the next controller derives it again.

// yielding is how far an automatic job has given way.
type yielding int8

const (
	yieldsNothing yielding = iota
	yieldsWaiting          // it starts no more moves
	yieldsAll              // and takes back those under way
)

// withdraws reports whether a move is no longer wanted. An automatic job does not wait for a destination that is
// gone or closed, since it can be planned again without it.
func (s *State) withdraws(j *activeJob, index int, p *partition) bool {
	switch {
	case j.Spec.Automatic == nil || j.Spec.Withdraws(index):
		return j.Spec.Withdraws(index)
	case j.yields == yieldsAll || slices.ContainsFunc(j.Spec.Automatic.Brokers, func(id meta.BrokerID) bool { return !s.stateOf(id).Leaving() }):
		return true
	case j.Status.Moves[index] != job.Waiting || p == nil || p.Moving() && p.hasTarget(j.Plan[index].To):
		return false
	}
	return j.yields == yieldsWaiting || s.outline(p).CheckTarget(j.Plan[index].To) != nil
}

// StopJob has one of the balancer's jobs start no more moves, and reports whether that is new.
func (s *State) StopJob(id job.ID) bool {
	for _, j := range s.jobs.active {
		if j.ID == id && j.Spec.Balances() && j.yields == yieldsNothing {
			j.yields, s.jobs.due = yieldsWaiting, true
			return true
		}
	}
	return false
}

// specRead acts on a job that is new or has been changed.
func (s *State) specRead(j *activeJob) {
	switch unseen := j.Status.Revision < j.Spec.Revision; {
	case j.Spec.Automatic != nil && len(j.Spec.Withdrawn) > 0 && (unseen || j.Spec.Balances()):
		s.operatorCancelled(j)
	case !j.Spec.Balances():
		s.preemptBalancer(j.ID)
	}
}

// preemptBalancer takes back the balancer's jobs from before the given one, or all of them if it is zero. Copies that
// are being restored give way only to an operator's own plan.
func (s *State) preemptBalancer(by job.ID) {
	retirement := slices.ContainsFunc(s.jobs.active, func(j *activeJob) bool { return j.ID == by && j.Spec.Retires() })
	for _, j := range s.jobs.active {
		if j.Spec.Balances() && (by == 0 || j.ID < by) && (!retirement || j.Spec.Automatic.Purpose != job.Restore) {
			j.yields, s.jobs.due = yieldsAll, true
		}
	}
}

// operatorCancelled follows the cancellation of any move of an automatic job, which stops the whole of it.
func (s *State) operatorCancelled(j *activeJob) {
	j.yields, s.jobs.due, s.pending.WakeBalancer = yieldsAll, true, true
	if j.Spec.Retires() {
		s.stopRetiring(j)
	} else {
		s.unreported.Cancelled = max(s.unreported.Cancelled, j.ID)
	}
}

// operatorMoved follows a request that is part of no job.
func (s *State) operatorMoved(p *partition, cancelled bool) {
	s.unreported.NoteMove(p.ID, balancer.Operator)
	p.balancedFrom = nil
	if !cancelled {
		s.preemptBalancer(0)
		return
	}
	for _, j := range s.jobs.active {
		if i, found := j.Plan.Find(p.ID); found && j.Spec.Automatic != nil && j.Status.Moves[i] == job.Started {
			s.operatorCancelled(j)
		}
	}
}

func (s *State) moveStarted(j *activeJob, p *partition, move job.Move) {
	if p.balancedFrom = nil; j.Spec.Balances() {
		p.balancedFrom = move.From
	}
	if j.Spec.Automatic == nil {
		s.unreported.NoteMove(p.ID, balancer.Operator)
	} else {
		s.unreported.NoteMove(p.ID, balancer.Controller)
	}
}
