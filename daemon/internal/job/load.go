package job

import (
	"slices"

	"klamm/daemon/internal/meta"
)

// Load counts the moves into or out of each broker. It is the scheduling rule, for the controller
// and for a command that feeds Apache Kafka's: count what is under way, whoever started it, then
// go through the waiting moves in order and start each one that fits.
type Load map[meta.BrokerID]int

// Involved lists the brokers that a move keeps busy: those that gain a replica, those that lose
// one, and the leader, which does the sending. A move that copies nothing involves nobody.
func Involved(from, to []meta.BrokerID, leader meta.BrokerID) []meta.BrokerID {
	adding := meta.Without(to, from...)
	if len(adding) == 0 {
		return nil
	}
	involved := slices.Concat(adding, meta.Without(from, to...))
	if leader != meta.NoBroker && !slices.Contains(involved, leader) {
		involved = append(involved, leader)
	}
	return involved
}

// Add counts a move, or with a negative count takes it out again.
func (l Load) Add(involved []meta.BrokerID, count int) {
	for _, id := range involved {
		l[id] += count
	}
}

// Admits reports whether a move may start: it could make progress, and takes no broker beyond
// the bound. A bound of zero is none.
func (l Load) Admits(from, to []meta.BrokerID, leader meta.BrokerID, bound int, available func(meta.BrokerID) bool) bool {
	copies := false
	for _, id := range to {
		if slices.Contains(from, id) {
			continue
		}
		if copies = true; leader == meta.NoBroker || !available(id) || bound > 0 && l[id] >= bound {
			return false
		}
	}
	return !copies || bound == 0 || !slices.ContainsFunc(Involved(from, to, leader), func(id meta.BrokerID) bool { return l[id] >= bound })
}

// HasNoRoom is a quick part of Admits: the move copies, and a broker that gains or loses a replica is at the bound.
func (l Load) HasNoRoom(from, to []meta.BrokerID, bound int) bool {
	copies, full := false, false
	for _, id := range to {
		if bound > 0 && !slices.Contains(from, id) {
			if copies = true; l[id] >= bound {
				return true
			}
		}
	}
	for _, id := range from {
		full = full || copies && !slices.Contains(to, id) && l[id] >= bound
	}
	return full
}
