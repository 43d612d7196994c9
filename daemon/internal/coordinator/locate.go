package coordinator

import (
	"math"
	"unicode/utf16"

	"klamm/daemon/internal/meta"
)

// Locate finds the partition of an internal topic that holds a key, unless the topic is not all there yet.
func Locate(cluster *meta.Cluster, topic, key string) (meta.Partition, bool) {
	found := cluster.Topic(topic)
	if found == nil || int(found.Partitions[len(found.Partitions)-1].Index) != len(found.Partitions)-1 {
		return meta.Partition{}, false
	}
	return found.Partitions[int(hash(key))%len(found.Partitions)], true
}

// hash is the magnitude of Java's String.hashCode, or 0 where that does not fit.
func hash(key string) int32 {
	var sum int32
	for _, unit := range utf16.Encode([]rune(key)) {
		sum = 31*sum + int32(unit)
	}
	if sum == math.MinInt32 {
		return 0
	}
	return max(sum, -sum)
}

// PartitionAmong is the partition that would hold a key in an internal topic that does not exist yet.
func PartitionAmong(partitions int32, key string) int32 { return hash(key) % partitions }
