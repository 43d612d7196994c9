package inspect

import (
	"cmp"
	"slices"
	"strconv"
)

// Total adds up the replicas of a topic or on a broker.
type Total struct {
	Name         string `json:"name"`
	ReplicaCount int    `json:"replicaCount"`
	SizeBytes    int64  `json:"size"`
}

func (r *LogDirsReport) total(options LogDirsOptions) {
	if options.TotalsBy == "" {
		return
	}
	r.Totals = []Total{}
	places := map[string]int{}
	add := func(name string, replicaCount int, sizeBytes int64) {
		if _, known := places[name]; !known {
			places[name], r.Totals = len(r.Totals), append(r.Totals, Total{Name: name})
		}
		r.Totals[places[name]].ReplicaCount += replicaCount
		r.Totals[places[name]].SizeBytes += sizeBytes
	}
	for _, broker := range r.Brokers {
		for _, dir := range broker.LogDirs {
			if options.TotalsBy == "broker" {
				add(strconv.Itoa(int(broker.Broker)), dir.ReplicaCount, dir.SizeBytes)
				continue
			}
			for _, replica := range dir.Replicas {
				add(replica.Partition.Topic, 1, replica.SizeBytes)
			}
		}
	}
	if options.TotalsBy == "topic" {
		slices.SortFunc(r.Totals, func(a, b Total) int { return cmp.Compare(a.Name, b.Name) })
	}
	sizeOf := func(total Total) int64 { return total.SizeBytes }
	arrange([]*[]Total{&r.Totals}, sizeOf, options)
}

func (r *LogDirsReport) rank(options LogDirsOptions) {
	var lists []*[]Replica
	for _, broker := range r.Brokers {
		for i := range broker.LogDirs {
			lists = append(lists, &broker.LogDirs[i].Replicas)
		}
	}
	arrange(lists, func(replica Replica) int64 { return replica.SizeBytes }, options)
}

// arrange keeps the largest items of all the lists together, the earlier of equals first, and sorts each list.
func arrange[T comparable](lists []*[]T, sizeOf func(T) int64, options LogDirsOptions) {
	largestFirst := func(a, b T) int { return cmp.Compare(sizeOf(b), sizeOf(a)) }
	var all []T
	for _, list := range lists {
		all = append(all, *list...)
	}
	if options.Top > 0 && options.Top < len(all) {
		slices.SortStableFunc(all, largestFirst)
		quota := map[T]int{} // Replicas on two brokers can be equal.
		for _, item := range all[:options.Top] {
			quota[item]++
		}
		for _, list := range lists {
			*list = slices.DeleteFunc(*list, func(item T) bool {
				quota[item]--
				return quota[item] < 0
			})
		}
	}
	if options.BySize {
		for _, list := range lists {
			slices.SortStableFunc(*list, largestFirst)
		}
	}
}
