package planner

import (
	"errors"
	"fmt"
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// These are the rules that brokers apply too, for programs that check or carry out a plan themselves.

// The settings of a throttle. The rates are a broker's, and the lists of replicas a topic's.
const (
	LeaderThrottledRate       = rules.LeaderThrottledRate
	FollowerThrottledRate     = rules.FollowerThrottledRate
	LogDirThrottledRate       = rules.LogDirThrottledRate
	LeaderThrottledReplicas   = rules.LeaderThrottledReplicas
	FollowerThrottledReplicas = rules.FollowerThrottledReplicas
)

// Assign places the partitions of a new topic as a broker would, with ties broken at random.
// Brokers that are Down, Cordoned or in Maintenance get none. It needs a count and a factor of at least 1.
func Assign(brokers []Broker, count, factor int) ([][]int32, error) {
	if count < 1 || factor < 1 {
		return nil, fmt.Errorf("cannot place %d partitions of %d replicas", count, factor)
	}
	var up []meta.Broker
	for _, b := range brokers {
		if b.takesReplicas() {
			up = append(up, meta.Broker{ID: meta.BrokerID(b.ID), Rack: b.Rack})
		}
	}
	assignments, err := rules.Assign(up, nil, nil, count, factor)
	replicas := meta.Map(assignments, func(assignment meta.Assignment) []int32 { return meta.Int32s(assignment.Replicas) })
	return replicas, err
}

// CheckReplicas refuses a list that no partition could have as its replicas.
func CheckReplicas(replicas []int32) error {
	if err := rules.CheckReplicas(meta.BrokerIDs(replicas)); err != nil {
		return errors.New(rules.Brief(err))
	}
	return nil
}

// Move takes one partition from one list of replicas to another.
type Move struct {
	Topic     string
	Partition int32
	From, To  []int32
}

// Throttled returns the settings, by topic, that throttle the moves, and the brokers that need a rate.
func Throttled(moves []Move) (topics map[string]map[string]string, brokers []int32) {
	topics = map[string]map[string]string{}
	for _, moves := range meta.GroupBy(moves, func(move Move) string { return move.Topic }) {
		var lists rules.ThrottledReplicas
		for _, move := range moves {
			brokers = append(brokers, meta.Int32s(lists.Add(move.Partition, meta.BrokerIDs(move.From), meta.BrokerIDs(move.To)))...)
		}
		if len(lists.Followers) > 0 {
			topics[moves[0].Topic] = map[string]string{
				LeaderThrottledReplicas: rules.JoinThrottled(lists.Leaders), FollowerThrottledReplicas: rules.JoinThrottled(lists.Followers),
			}
		}
	}
	slices.Sort(brokers)
	return topics, slices.Compact(brokers)
}

// CrowdsRack returns a test of whether a partition's replicas share a rack although a broker in another could take one.
// A broker whose rack is unknown may be in a rack of its own.
func CrowdsRack(brokers []Broker) func(replicas []int32) bool {
	rackOf, open := map[int32]string{}, map[string]bool{}
	for _, b := range brokers {
		if rackOf[b.ID] = b.Rack; b.Rack != "" && b.takesReplicas() {
			open[b.Rack] = true
		}
	}
	return func(replicas []int32) bool {
		shares, free := false, len(open)
		for i, id := range replicas {
			if rack := rackOf[id]; rack != "" && slices.ContainsFunc(replicas[:i], func(other int32) bool { return rackOf[other] == rack }) {
				shares = true
			} else if open[rack] {
				free--
			}
		}
		return shares && free > 0
	}
}
