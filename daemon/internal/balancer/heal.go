package balancer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/planner"
)

// restoreCopies replaces the replicas of brokers that have been dead too long, and those whose logs have failed. If there
// are none yet, it shows the plan for the brokers that are dead now.
func (l *look) restoreCopies() (*Plan, []string) {
	holders := l.holders(func(i int) []meta.BrokerID { return l.places[i].eventual })
	var lost, awaited []meta.BrokerID
	var holds []string
	for _, b := range l.Brokers {
		switch deadFor := l.now.Sub(l.deadSince[b.ID]); {
		case b.Live || !holders[b.ID] || b.State.Leaving():
		case l.excused(b):
			l.notes = append(l.notes, fmt.Sprintf("broker %d is down for maintenance, so its copies are not restored", b.ID))
		case deadFor >= l.DeadBroker:
			lost = append(lost, b.ID)
		default:
			awaited = append(awaited, b.ID)
			holds = append(holds, fmt.Sprintf("broker %d has been down for %s; its copies are restored after %s", b.ID, spell(deadFor), spell(l.DeadBroker)))
		}
	}
	if plan := l.replace(lost, true); plan != nil {
		l.notes = append(l.notes, holds...)
		return plan, nil
	}
	return l.replace(awaited, false), holds
}

// replace plans without the dead brokers' replicas. If they are lost, so are the failed logs, and it says what must stay.
func (l *look) replace(dead []meta.BrokerID, lost bool) *Plan {
	leaving, failedOn, leaderless := map[int][]meta.BrokerID{}, map[meta.BrokerID]bool{}, 0
	for i, p := range l.Partitions {
		if len(dead)+len(p.Failed) == 0 {
			continue
		}
		gone := meta.Keep(l.places[i].eventual, func(id meta.BrokerID) bool { return slices.Contains(dead, id) || lost && slices.Contains(p.Failed, id) })
		switch {
		case len(gone) == 0 || l.places[i].operators:
		case p.Leader == meta.NoBroker:
			leaderless++
		default:
			leaving[i] = gone
			for _, id := range meta.Without(gone, dead...) {
				failedOn[id] = true
			}
		}
	}
	result := l.vacate(leaving, 100)
	for cause, partitions := range []int{leaderless, len(result.noBroker), len(result.noRoom)} {
		if why := []string{"no leader to copy from", "no other broker to go to; add one", "no room elsewhere; add a broker or disks"}[cause]; lost && partitions > 0 {
			l.notes = append(l.notes, english.Plural(partitions, "partition lacks a copy, and has ", "partitions lack a copy, and have ")+why)
		}
	}
	var reasons []string
	if len(dead) > 0 {
		reasons = append(reasons, "copies were lost with "+meta.NameBrokers(dead))
	}
	if len(failedOn) > 0 {
		reasons = append(reasons, "logs have failed on "+meta.NameBrokers(slices.Sorted(maps.Keys(failedOn))))
	}
	return l.plan(job.Restore, strings.Join(reasons, ", and "), result.moves)
}

// mayChoose reports whether a partition may be moved for another reason than a lost copy.
func (l *look) mayChoose(i int) bool {
	p := l.Partitions[i]
	return !l.rests(p.ID) && !l.places[i].moving && p.Leader != meta.NoBroker && len(p.ISR) == len(p.Replicas) &&
		!slices.ContainsFunc(p.Replicas, func(id meta.BrokerID) bool { return l.brokers[id].State == meta.Maintenance })
}

// mendRacks takes the last replica that shares a rack to another. One is moved at a time, and the preferred leader stays.
func (l *look) mendRacks() (*Plan, []string) {
	// A broker without a rack would be taken for another rack, and mend nothing.
	if slices.ContainsFunc(l.Brokers, func(b Broker) bool { return b.Rack == "" && b.takesReplicas() }) {
		return nil, nil
	}
	crowds, leaving, resting := planner.CrowdsRack(l.plannerBrokers(filledPercent)), map[int][]meta.BrokerID{}, 0
	for i, at := range l.places {
		if len(leaving) == changesMax || !crowds(meta.Int32s(at.eventual)) {
			continue
		}
		if !l.mayChoose(i) {
			resting++
			continue
		}
		for position, id := range at.eventual {
			if slices.ContainsFunc(at.eventual[:position], func(other meta.BrokerID) bool { return l.brokers[other].Rack == l.brokers[id].Rack }) {
				leaving[i] = []meta.BrokerID{id}
			}
		}
	}
	result := l.vacate(leaving, filledPercent)
	if resting > 0 {
		l.notes = append(l.notes, english.Plural(resting, "partition that shares a rack is", "partitions that share a rack are")+" left alone: moved lately, or not in sync")
	}
	if len(result.noRoom) > 0 {
		l.notes = append(l.notes, english.Plural(len(result.noRoom), "partition shares", "partitions share")+" a rack, and the others have no room")
	}
	if len(result.moves) == 0 {
		return nil, nil
	}
	return l.plan(job.MendRack, "replicas share a rack although another is free", result.moves), l.unsettled()
}
