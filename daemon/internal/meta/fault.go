package meta

// ReplicaFault says why a broker cannot play its full part in a partition.
// The values are sent between brokers, so never renumber them.
type ReplicaFault int8

// The faults.
const (
	NoFault ReplicaFault = iota
	// DiskFull: the replica serves reads, and takes no writes until its volume has room.
	DiskFull
	// LogFailed: the log, or its whole directory, is offline.
	LogFailed
	// LogMissing: the broker should have the log and does not, perhaps because a disk is not mounted.
	LogMissing
	// OtherTopicID: the log on disk has another topic id than the topic.
	OtherTopicID
	// LogRestored: the log holds records that the partition's state knows nothing of,
	// so the replicas must compare their logs under a later leader epoch.
	LogRestored
	// StaleEpoch: the partition's leader epoch is older than the log's, so ZooKeeper has gone back in time.
	StaleEpoch
)

var faultNames = [...]string{"none", "disk-full", "log-failed", "log-missing", "other-topic-id", "log-restored", "stale-epoch"}

func (f ReplicaFault) String() string {
	if f < 0 || int(f) >= len(faultNames) {
		return "unknown"
	}
	return faultNames[f]
}

// Offline reports whether the replica can neither lead nor follow.
func (f ReplicaFault) Offline() bool { return f == LogFailed || f == LogMissing || f == OtherTopicID }
