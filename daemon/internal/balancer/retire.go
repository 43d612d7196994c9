package balancer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// retire plans for whatever is left on the brokers that are retiring. An operator has asked for that, so it depends on no
// mode and no hold.
func (l *look) retire() {
	retiring := func(id meta.BrokerID) bool { return l.brokers[id].State == meta.Retiring }
	if !slices.ContainsFunc(l.Brokers, func(b Broker) bool { return retiring(b.ID) }) {
		return
	}
	l.Obstacles = map[meta.BrokerID]string{}
	obstruct := func(i int, format string, args ...any) {
		for _, id := range meta.Keep(l.places[i].eventual, retiring) {
			l.Obstacles[id] = cmp.Or(l.Obstacles[id], l.Partitions[i].ID.String()+" "+fmt.Sprintf(format, args...))
		}
	}

	var moves []job.Move
	leaving, room := map[int][]meta.BrokerID{}, l.newRoom(100)
	for i, at := range l.places {
		if !slices.ContainsFunc(at.eventual, retiring) {
			continue
		}
		switch to, unavailable := l.withReplacements(at.eventual); {
		case at.operators:
			obstruct(i, "is being moved by an operator; klamm reassign --list shows that")
		case l.Partitions[i].Leader == meta.NoBroker:
			obstruct(i, "has no leader to copy from; klamm health says what to do")
		case unavailable != meta.NoBroker:
			obstruct(i, "waits for the replacement, broker %d, to be running and active", unavailable)
		case to == nil:
			leaving[i] = meta.Keep(at.eventual, retiring)
		case !room.take(i, to):
			obstruct(i, "does not fit on the replacement; give it more room")
		default:
			moves = append(moves, l.move(i, to))
		}
	}
	if len(moves) == 0 { // or else the next look does, which counts their room
		result := l.vacate(leaving, 100)
		moves = result.moves
		for _, i := range result.noBroker {
			obstruct(i, "has no other broker to go to; add one, or lower its replication factor")
		}
		for _, i := range result.noRoom {
			obstruct(i, "does not fit on another broker; add one, or free some space")
		}
	}

	emptied := map[meta.BrokerID]bool{}
	for _, move := range moves {
		for _, id := range meta.Keep(meta.Without(l.placeOf(move.Partition).eventual, move.To...), retiring) {
			emptied[id] = true
		}
	}
	brokers := slices.Sorted(maps.Keys(emptied))
	if l.Retirement = l.plan(job.Retire, "retiring "+meta.NameBrokers(brokers), moves); l.Retirement != nil {
		l.Retirement.Brokers = brokers
		l.Retirement.BytesPerSecond, l.Retirement.MovesPerBrokerMax = l.retirementLimits(brokers)
	}
}

// withReplacements puts each replacement in its broker's position. It returns nil if there is none to put, as when the
// replacement has a replica already, and names a replacement that cannot take one now.
func (l *look) withReplacements(replicas []meta.BrokerID) (replaced []meta.BrokerID, unavailable meta.BrokerID) {
	replaced = slices.Clone(replicas)
	for position, id := range replicas {
		b := l.brokers[id]
		if b.State != meta.Retiring || b.Replacement == nil || slices.Contains(replaced, *b.Replacement) {
			continue
		}
		if next := l.brokers[*b.Replacement]; next == nil || !next.takesReplicas() {
			return nil, *b.Replacement
		}
		replaced[position] = *b.Replacement
	}
	if slices.Equal(replaced, replicas) {
		return nil, meta.NoBroker
	}
	return replaced, meta.NoBroker
}

// retirementLimits are the strictest that any of the brokers was given.
func (l *look) retirementLimits(brokers []meta.BrokerID) (bytesPerSecond int64, movesPerBrokerMax int) {
	for _, id := range brokers {
		if b := l.brokers[id]; b != nil {
			bytesPerSecond, movesPerBrokerMax = stricter(bytesPerSecond, b.BytesPerSecond), stricter(movesPerBrokerMax, b.MovesPerBrokerMax)
		}
	}
	return bytesPerSecond, movesPerBrokerMax
}

// stricter takes zero for no limit.
func stricter[T int | int64](a, b T) T { return cmp.Or(min(a, b), a, b) }
