// Package balancer decides which jobs the controller starts by itself: those that empty retiring brokers, those that heal,
// and those that even out the load. At each look it is shown the cluster and the time, and answers with the next
// job, or with the reasons to hold.
//
// Invariants:
//   - A move keeps its partition's replication factor, and adds only brokers that are active and have just answered.
//   - A partition that an operator is moving is never touched. Plans are made for where running moves will leave things.
//   - It elects nobody and changes no broker's state. Its jobs are driven like any other.
//
// It does no I/O, reads no clock and takes no lock.
package balancer

import (
	"fmt"
	"slices"
	"time"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// Settings are the klamm.balancer settings.
type Settings struct {
	Interval, Sustain, DeadBroker time.Duration
	BytesPerSecond                int64 // the most that its jobs copy at, unless writes need more
}

// Balancer is what is remembered from one look to the next, during one controller's term.
type Balancer struct {
	Memory

	began     time.Time
	lastLook  time.Time
	deadSince map[meta.BrokerID]time.Time
	flows     map[meta.PartitionID]averageFlow
	offSince  map[imbalance]time.Time
	evening   bool // it has started, and not every broker is near the mean yet
	throttled time.Time
}

// New begins a term.
func New(now time.Time, remembered Memory) *Balancer {
	return &Balancer{Memory: remembered, began: now, lastLook: now, deadSince: map[meta.BrokerID]time.Time{}, offSince: map[imbalance]time.Time{}}
}

// State sums up a look.
type State string

// The states.
const (
	Balanced State = "balanced" // there is nothing that it could improve
	Advising State = "advising" // there is, and its mode does not allow it
	Moving   State = "moving"   // one of its jobs is running
	Holding  State = "holding"  // something else holds it back
)

// Verdict is what a look came to.
type Verdict struct {
	State State
	// Holds say what keeps it from acting, or from judging.
	Holds []string
	// Next is what it would do next, or nil. With Start it is to be stored now, as the job after Cluster.LastJob.
	Next  *Plan
	Start bool

	// Retirement is to be stored now, in place of Next. Obstacles say what keeps each retiring broker from being emptied.
	Retirement *Plan
	Obstacles  map[meta.BrokerID]string

	Stop    []job.ID // these are to start no more moves
	Limits  []Limits
	TooHot  []meta.PartitionID
	Changed bool // the Memory has, and is to be stored
}

// Plan is a job to be.
type Plan struct {
	job.Automatic
	Moves     job.Plan
	CopyBytes int64
}

// Limits are new ones for a job that is running.
type Limits struct {
	Job               job.ID
	BytesPerSecond    int64
	MovesPerBrokerMax int
	Why               string
}

// Apply returns the next revision of the job's Spec. An operator who has just overruled the balancer still wins.
func (l Limits) Apply(spec job.Spec) job.Spec {
	if spec.Automatic == nil || overruled(spec) {
		return spec
	}
	set := *spec.Automatic
	set.BytesPerSecond, set.MovesPerBrokerMax = l.BytesPerSecond, l.MovesPerBrokerMax
	spec.Automatic, spec.BytesPerSecond, spec.MovesPerBrokerMax = &set, l.BytesPerSecond, l.MovesPerBrokerMax
	if spec.Revision++; spec.NamesLogDirs {
		spec.LogDirBytesPerSecond = l.BytesPerSecond
	}
	return spec
}

// Look decides what to do now.
func (b *Balancer) Look(now time.Time, settings Settings, cluster Cluster) Verdict {
	l := newLook(b, now, settings, cluster)
	l.remember()
	l.watchBrokers()
	l.averageFlows()
	b.lastLook = now

	l.retire()
	l.adjustLimits()
	if cluster.Wanted.Mode == intent.Off {
		l.holdAll("its mode is off")
	} else {
		l.decide()
	}
	l.conclude()
	return l.Verdict
}

// decide takes the first kind of plan that may start or, if none may, the first that there is.
func (l *look) decide() {
	if l.PausedBy > l.Wanted.LastJob {
		l.holdAll(fmt.Sprintf("an operator cancelled its job %v; it carries on after: klamm balancer --mode %s", l.PausedBy, l.Wanted.Mode))
	}
	if loss := l.massLoss(); loss != "" {
		l.holdAll(loss + ", which copying may make worse; start them, or retire those that are lost for good")
	}
	unrest := l.unrest()
	for _, kind := range []func() (*Plan, []string){l.restoreCopies, l.relieveDisks, l.mendRacks, func() (*Plan, []string) { return l.evenOut(unrest) }} {
		plan, holds := kind()
		for _, hold := range holds {
			if !slices.Contains(l.Holds, hold) {
				l.Holds = append(l.Holds, hold)
			}
		}
		if plan == nil {
			continue
		}
		if free := len(holds) == 0 && !l.held; l.Next == nil || free {
			l.Next, l.unhindered = plan, free
		}
		if l.unhindered {
			break
		}
	}
	l.Start = l.unhindered && l.allows(l.Next.Purpose) && l.Retirement == nil
	for _, j := range l.Jobs {
		if j.Spec.Balances() && (!l.allows(j.Spec.Automatic.Purpose) || j.Spec.Automatic.Purpose == job.Optimise && len(unrest) > 0) {
			l.Stop = append(l.Stop, j.ID)
		}
	}
}

func (l *look) allows(purpose job.Purpose) bool {
	return !l.held && (l.Wanted.Mode == intent.Full || l.Wanted.Mode == intent.Heal && purpose != job.Optimise)
}

func (l *look) holdAll(why string) { l.held, l.Holds = true, append(l.Holds, why) }

func (l *look) conclude() {
	running := false
	for _, j := range l.Jobs {
		if running = running || j.Spec.Balances(); j.Spec.Balances() && l.Wanted.Mode == intent.Off {
			l.Stop = append(l.Stop, j.ID)
		}
	}
	l.Holds = append(l.Holds, l.notes...)
	switch {
	case running || l.Start:
		l.State = Moving
	case l.unhindered:
		l.State = Advising
	case len(l.Holds) > 0:
		l.State = Holding
	default:
		l.State = Balanced
	}
}
