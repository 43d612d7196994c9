package meta

// BrokerStatus is what a broker tells an operator of its own troubles.
type BrokerStatus struct {
	ZooKeeperOutage string        `json:"zookeeper_outage,omitempty"`
	Faults          []FaultReport `json:"faults"`
}

// FaultReport is about one replica. Fault is the name of a ReplicaFault, or one of the kinds below.
type FaultReport struct {
	Topic     string     `json:"topic"`
	Partition int32      `json:"partition"`
	Fault     string     `json:"fault"`
	Detail    string     `json:"detail"`
	Offset    Offset     `json:"offset,omitempty"`
	Producer  ProducerID `json:"producer_id,omitempty"`
	SizeBytes int64      `json:"size_bytes,omitempty"`
}

// The kinds of trouble that leave a replica serving, so that the controller need not know of them.
const (
	FaultFutureTimestamp = "future-timestamp" // Offset ends the segment that has it
	FaultSettings        = "faulty-settings"
	FaultCleanerOff      = "cleaner-off"
	FaultCompaction      = "compaction-failed"
	FaultLongTransaction = "long-transaction" // Offset is its first, and Detail its age
	FaultSetAside        = "set-aside"        // Detail is the folder
)

// RecordPlace is one entry in the document of a DescribeRecordTimes request.
type RecordPlace struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    Offset `json:"offset"`
}

// RecordPlacesMax bounds the reads that one such request costs a broker.
const RecordPlacesMax = 2000

// RecordTime is about the first record at or after a RecordPlace. The zero value says that the broker cannot tell.
type RecordTime struct {
	AgeMillis *int64 `json:"age_ms,omitempty"`
	None      bool   `json:"none,omitempty"` // only transaction markers follow, if anything
}
