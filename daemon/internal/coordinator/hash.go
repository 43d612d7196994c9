package coordinator

// PartitionAmong is the partition that would hold a key in an internal topic that does not exist yet.
func PartitionAmong(partitions int32, key string) int32 { return hash(key) % partitions }
