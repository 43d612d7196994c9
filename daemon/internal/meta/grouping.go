package meta

import (
	"maps"
	"slices"
)

// GroupBy keeps the order of the items, and of the keys' first appearances.
func GroupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	places := map[K]int{}
	for _, item := range items {
		k := key(item)
		place, seen := places[k]
		if !seen {
			place = len(groups)
			places[k], groups = place, append(groups, nil)
		}
		groups[place] = append(groups[place], item)
	}
	return groups
}

// ByTopic lists the partitions in order, one slice for each topic, as requests and responses name them.
func ByTopic[V any](partitions map[PartitionID]V) [][]PartitionID {
	return GroupBy(slices.SortedFunc(maps.Keys(partitions), PartitionID.Compare), func(id PartitionID) string { return id.Topic })
}
