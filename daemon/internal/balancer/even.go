package balancer

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"klamm/daemon/internal/evenout"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// It starts and stops at different distances from the mean, so that a load that hovers at one of them moves nothing. It
// aims nearer still, since the load will have changed by the time the copies are whole.
const (
	startTolerance = 0.2
	stopTolerance  = 0.1
	aimTolerance   = 0.07
)

// One job does no more than this, so that the next is planned from fresh reports.
const (
	changesMax        = 500
	copyBytesMax      = 100 << 30
	movesPerBrokerMax = 2
)

// trivial has the differences between brokers that are not worth a move.
var trivial = map[evenout.Measure]float64{evenout.Replicas: 1, evenout.Leaders: 1, evenout.Bytes: 1 << 30, evenout.Traffic: 1 << 20}

// imbalance is one broker being off the mean in one measure.
type imbalance struct {
	broker  meta.BrokerID
	measure evenout.Measure
}

// evenOut holds during unrest, and begins to count anew after it.
func (l *look) evenOut(unrest []string) (*Plan, []string) {
	problem := l.evenProblem()
	l.TooHot = meta.Map(evenout.TooHot(problem), func(i int) meta.PartitionID { return l.Partitions[i].ID })
	off := evenout.Deviations(problem, stopTolerance)
	worst, lasted := l.watchImbalances(off, len(unrest) > 0)
	l.evening = l.evening && len(off) > 0
	// Racks, or a partition that is too hot, may keep a broker off the mean for good. That alone must not start anything.
	if !l.evening && (worst == nil || len(evenout.Solve(problem, startTolerance)) == 0) {
		return nil, nil
	}

	holds := slices.Concat(unrest, l.unsettled())
	if l.evening {
		worst = &off[0]
	} else if lasted < l.Sustain && len(unrest) == 0 {
		holds = append(holds, fmt.Sprintf("the imbalance has lasted %s; it acts after %s", spell(lasted), spell(l.Sustain)))
	}
	resting := problem
	resting.Partitions = slices.Clone(problem.Partitions)
	for i := range resting.Partitions {
		resting.Partitions[i].Pinned = !l.mayChoose(i)
	}
	var moves []job.Move
	for i, replicas := range evenout.Solve(resting, aimTolerance) {
		moves = append(moves, l.move(i, replicas))
	}
	switch {
	case len(moves) > 0:
		l.evening = l.evening || len(holds) == 0 && l.allows(job.Optimise)
	case len(holds) > 0:
	case len(evenout.Solve(problem, stopTolerance)) > 0:
		holds = append(holds, describe(*worst)+", and the partitions that would help have been moved lately")
	default:
		l.evening = false
	}
	return l.plan(job.Optimise, describe(*worst), moves), holds
}

func (l *look) evenProblem() evenout.Problem {
	problem := evenout.Problem{Trivial: maps.Clone(trivial), ChangesMax: changesMax, CopyBytesMax: copyBytesMax, FirstCopyAnySize: true}
	for i := range l.Brokers {
		b := &l.Brokers[i]
		listed := evenout.Broker{ID: b.ID, Rack: b.Rack, Closed: !b.takesReplicas()}
		listed.CapacityBytes, listed.RoomBytes = l.space(b, filledPercent)
		if problem.Brokers = append(problem.Brokers, listed); !listed.Closed && b.Rates == nil { // it would look idle
			delete(problem.Trivial, evenout.Traffic)
		}
	}
	problem.Partitions = make([]evenout.Partition, len(l.places))
	for i, at := range l.places {
		problem.Partitions[i] = evenout.Partition{Replicas: at.eventual, SizeBytes: at.sizeBytes}
		if _, measured := problem.Trivial[evenout.Traffic]; measured {
			problem.Partitions[i].Flow = l.flows[l.Partitions[i].ID].Flow
		}
	}
	return problem
}

// watchImbalances returns the one that has been beyond startTolerance for longest, if any is.
func (l *look) watchImbalances(off []evenout.Deviation, anew bool) (longest *evenout.Deviation, lasted time.Duration) {
	offSince := map[imbalance]time.Time{}
	for i, deviation := range off {
		if math.Abs(deviation.Share) <= startTolerance {
			continue
		}
		key := imbalance{deviation.Broker, deviation.Measure}
		since, known := l.offSince[key]
		if !known || anew {
			since = l.now
		}
		if offSince[key] = since; longest == nil || l.now.Sub(since) > lasted {
			longest, lasted = &off[i], l.now.Sub(since)
		}
	}
	l.offSince = offSince
	return longest, lasted
}

func describe(d evenout.Deviation) string {
	side := "above"
	if d.Share < 0 {
		side = "below"
	}
	return fmt.Sprintf("broker %d is %.0f%% %s the mean in %v", d.Broker, 100*math.Abs(d.Share), side, d.Measure)
}
