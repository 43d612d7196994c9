package rules

import (
	"fmt"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
)

// The settings of a replication throttle (KIP-73). The rates are a broker's, and the lists of replicas a topic's.
const (
	LeaderThrottledRate       = "leader.replication.throttled.rate"
	FollowerThrottledRate     = "follower.replication.throttled.rate"
	LogDirThrottledRate       = "replica.alter.log.dirs.io.max.bytes.per.second"
	LeaderThrottledReplicas   = "leader.replication.throttled.replicas"
	FollowerThrottledReplicas = "follower.replication.throttled.replicas"
)

// ThrottledReplicas is a topic's two lists, each entry as partition:broker.
type ThrottledReplicas struct{ Leaders, Followers []string }

// Add throttles one partition's reassignment, and returns the brokers that need a rate. Every original replica is throttled as a
// leader, since any may come to lead. A reassignment that copies nothing is left alone: a throttle would only slow its recovery.
func (t *ThrottledReplicas) Add(index int32, from, to []meta.BrokerID) (brokers []meta.BrokerID) {
	adding := meta.Without(to, from...)
	if len(adding) == 0 {
		return nil
	}
	add := func(list *[]string, ids []meta.BrokerID) {
		for _, id := range slices.Sorted(slices.Values(ids)) {
			*list = append(*list, fmt.Sprintf("%d:%d", index, id))
		}
	}
	add(&t.Leaders, from)
	add(&t.Followers, adding)
	return slices.Concat(from, adding)
}

// throttledListBytesMax leaves room for two lists, and the two that they replace, in one write to ZooKeeper.
const throttledListBytesMax = 200 << 10

// JoinThrottled spells a list as the value of its setting, without repeats. A list that is too long to
// store becomes the wildcard, which does no harm: replicas that are in sync are never throttled.
func JoinThrottled(replicas []string) string {
	listed := map[string]bool{}
	list := strings.Join(slices.DeleteFunc(slices.Clone(replicas), func(replica string) bool {
		repeated := listed[replica]
		listed[replica] = true
		return repeated
	}), ",")
	if listed["*"] || len(list) > throttledListBytesMax {
		return "*"
	}
	return list
}

// IsThrottle reports whether a setting of a topic or a broker is one that moves set and lift.
func IsThrottle(name string) bool {
	return slices.Contains([]string{LeaderThrottledRate, FollowerThrottledRate, LogDirThrottledRate, LeaderThrottledReplicas, FollowerThrottledReplicas}, name)
}
