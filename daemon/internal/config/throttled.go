package config

import (
	"fmt"
	"strconv"
	"strings"

	"klamm/daemon/internal/meta"
)

// ThrottledReplicas is the replicas of one topic whose replication counts against a throttle.
type ThrottledReplicas struct {
	all    bool
	listed map[replica]struct{}
}

type replica struct {
	index  int32
	broker meta.BrokerID
}

// Contains reports whether the broker's replica of the partition is throttled.
func (t ThrottledReplicas) Contains(index int32, broker meta.BrokerID) bool {
	_, listed := t.listed[replica{index, broker}]
	return t.all || listed
}

func parseThrottledReplicas(text string) (ThrottledReplicas, error) {
	if text == "*" {
		return ThrottledReplicas{all: true}, nil
	}
	var throttled ThrottledReplicas
	for _, item := range SplitList(text) {
		indexText, brokerText, _ := strings.Cut(item, ":")
		index, indexErr := strconv.ParseUint(indexText, 10, 31)
		broker, brokerErr := strconv.ParseUint(brokerText, 10, 31)
		if indexErr != nil || brokerErr != nil {
			return ThrottledReplicas{}, fmt.Errorf("%q is not PARTITION:BROKER; use a list such as 0:1,0:2, or * alone", item)
		}
		if throttled.listed == nil {
			throttled.listed = map[replica]struct{}{}
		}
		throttled.listed[replica{int32(index), meta.BrokerID(broker)}] = struct{}{}
	}
	return throttled, nil
}

// SplitList returns the items of a setting that is a list, without the empty ones.
func SplitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
