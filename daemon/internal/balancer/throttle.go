package balancer

import (
	"slices"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// A throttle stays this far above the writes that count against it, or the copies would never catch up.
const (
	writesMargin        = 1.25
	spareBytesPerSecond = 1 << 20
	recoveryPerLook     = 1.25
	backOffDivisor      = 2
)

// rateAboveWrites is the least throttle under which the moves gain on their partitions' writes. A broker's throttle also
// counts what it sends to, and takes as, replicas that are in sync.
func (l *look) rateAboveWrites(moves []job.Move) int64 {
	sends, takes, most := map[meta.BrokerID]float64{}, map[meta.BrokerID]float64{}, 0.0
	for _, move := range moves {
		writes, adding := l.placeOf(move.Partition).flow.In, meta.Without(move.To, move.From...)
		if len(adding) > 0 {
			sends[move.From[0]] += writes * float64(len(move.From)+len(adding)-1)
		}
		for _, dir := range move.LogDirs {
			adding = append(adding, dir.Broker)
		}
		for _, id := range adding {
			takes[id] += writes
			most = max(most, takes[id], sends[move.From[0]])
		}
	}
	return int64(most*writesMargin) + spareBytesPerSecond
}

// adjustLimits follows a retirement that is asked for again with other limits, and has the balancer's throttle back off.
func (l *look) adjustLimits() {
	due := l.now.Sub(l.throttled) >= l.Interval
	for _, j := range l.Jobs {
		set := j.Spec.Automatic
		if set == nil {
			continue
		}
		next := Limits{Job: j.ID, BytesPerSecond: set.BytesPerSecond, MovesPerBrokerMax: set.MovesPerBrokerMax}
		switch least := l.rateAboveWrites(j.Plan); {
		case j.Spec.Retires() && slices.ContainsFunc(set.Brokers, func(id meta.BrokerID) bool { return l.brokers[id] == nil || !l.brokers[id].State.Leaving() }):
		case j.Spec.Retires():
			next.BytesPerSecond, next.MovesPerBrokerMax = l.retirementLimits(set.Brokers)
			next.Why = "the retirement was given other limits"
		case overruled(j.Spec):
		case l.ISRShrank && set.BytesPerSecond > least:
			next.BytesPerSecond, next.Why = max(set.BytesPerSecond/backOffDivisor, least), "replicas fell out of sync"
		case float64(least) > float64(set.BytesPerSecond)*(1+(writesMargin-1)/2): // half of the margin is gone
			next.BytesPerSecond, next.Why = least, "writes have grown"
		case due && !l.ISRShrank && set.BytesPerSecond < l.BytesPerSecond:
			next.BytesPerSecond, next.Why = min(int64(float64(set.BytesPerSecond)*recoveryPerLook), l.BytesPerSecond), "replicas have stayed in sync"
		}
		if next.BytesPerSecond != set.BytesPerSecond || next.MovesPerBrokerMax != set.MovesPerBrokerMax {
			l.Limits, l.throttled = append(l.Limits, next), l.now
		}
	}
}

// overruled reports whether an operator has set the limits of one of the balancer's jobs.
func overruled(spec job.Spec) bool {
	set := spec.Automatic
	return spec.Balances() && (spec.BytesPerSecond != set.BytesPerSecond || spec.MovesPerBrokerMax != set.MovesPerBrokerMax ||
		spec.NamesLogDirs && spec.LogDirBytesPerSecond != set.BytesPerSecond)
}
