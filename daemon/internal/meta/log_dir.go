package meta

// LogDir is what a broker says of one of its log directories.
type LogDir struct {
	Path     string
	Failed   bool
	Cordoned bool // it is in cordoned.log.dirs
	// Volume is the same for those of a broker's directories that share their space.
	Volume string
	// TotalBytes and UsableBytes are the volume's. Kafka before 3.3 does not tell: -1.
	TotalBytes, UsableBytes int64
	SizeBytes               map[PartitionID]int64 // of each replica in it
	HasFuture               bool                  // a replica is being copied to it from another of the broker's disks
}
