// Package config knows Kafka's settings. One table drives parsing, validation, DescribeConfigs and the settings page of
// the manual.
//
// Live holds the settings in force as immutable snapshots, so reading takes no lock and never sees half of a change.
// Its one lock serialises the writers.
package config

import (
	"cmp"
	"fmt"
	"math"
	"syscall"
	"time"

	"klamm/daemon/internal/meta"
)

// Broker is a broker's settings. It is never modified once it is shared.
// A duration too long for time.Duration is Forever.
type Broker struct {
	ID            meta.BrokerID // NoBroker: take it from the disk, or generate one
	GenerateID    bool
	ReservedIDMax int32
	Rack          string

	Listeners            []meta.Endpoint // an empty host is every interface; port 0 is any free port
	AdvertisedListeners  []meta.Endpoint // Endpoints fills in an empty host; port 0 stands for the port that the listener was given
	InterBrokerListener  string
	ControlPlaneListener string // empty if the controller uses InterBrokerListener
	InterBrokerProtocol  Release

	ZooKeeperConnect        string
	ZooKeeperSessionTimeout time.Duration
	ZooKeeperConnectTimeout time.Duration

	RequestBytesMax       int
	QueuedRequestBytesMax int64 // not positive: no limit was asked for
	ConnectionIdleMax     time.Duration
	ConnectionsMax        int

	ConnectionsPerAddressMax int
	ConnectionsPerHostMax    map[string]int // overrides it

	Descriptors Descriptors // no setting: it follows from the limit on open files

	RequestTimeout          time.Duration
	ControllerSocketTimeout time.Duration
	FetchBytesMax           int
	FetchSessionsMax        int

	HTTPAddress  string // empty if there is no HTTP listener
	HTTPProfiles bool

	LogDirs                         []string // absolute and distinct
	CordonedLogDirs                 []string // likewise
	RecoveryThreadsPerDir           int
	RecoveryPointCheckpointInterval time.Duration
	StartOffsetCheckpointInterval   time.Duration
	HighWatermarkCheckpointInterval time.Duration
	RetentionCheckInterval          time.Duration
	DiskMoveRate                    int64 // bytes a second, or Unthrottled
	ProducerIDExpiration            time.Duration

	DefaultPartitions        int32
	DefaultReplicationFactor int16
	AutoCreateTopics         bool
	DeleteTopics             bool

	deletedTopicRetention *time.Duration // nil unless it is set

	BalancerInterval, BalancerSustain, BalancerDeadBroker time.Duration
	BalancerRate                                          int64 // bytes a second

	AutoLeaderRebalance          bool
	LeaderImbalanceCheckInterval time.Duration
	LeaderImbalancePercent       int

	FastFailover     bool
	SilenceMax       time.Duration
	DiskStallTimeout time.Duration

	EventsRetention      time.Duration
	EventsRetentionBytes int64

	ControlledShutdown           bool
	ControlledShutdownRetriesMax int
	ControlledShutdownBackoff    time.Duration

	ReplicaLagTimeMax            time.Duration
	RackAwareFetching            bool
	ReplicaFetchers              int
	ReplicaFetchWaitMax          time.Duration
	ReplicaFetchBackoff          time.Duration
	ReplicaFetchBytesMin         int
	ReplicaFetchBytesMax         int // for one partition
	ReplicaFetchResponseBytesMax int
	ReplicaSocketTimeout         time.Duration
	LeaderThrottledRate          int64 // bytes a second, or Unthrottled
	FollowerThrottledRate        int64 // bytes a second, or Unthrottled

	Cleaner      Cleaner
	Offsets      Offsets
	Groups       Groups
	Transactions Transactions
	Quotas       Quotas

	// TopicDefaults holds for a topic that overrides nothing.
	TopicDefaults Topic

	layers   layers
	unheeded [layerCount]error // the security settings in each layer that cannot be honoured
}

// Cleaner is the settings of log compaction.
type Cleaner struct {
	Enabled           bool
	Threads           int
	Backoff           time.Duration
	DedupeBufferBytes int64
	LoadFactor        float64
	IOBufferBytes     int
	BytesPerSecondMax float64
}

// InternalTopic is the shape of a topic that brokers create for themselves.
type InternalTopic struct {
	Partitions        int32
	ReplicationFactor int16
	SegmentBytes      int64
	LoadBufferBytes   int
}

// Offsets is the settings of committed offsets and of their topic.
type Offsets struct {
	InternalTopic
	Codec                  int8
	MetadataBytesMax       int
	CommitTimeout          time.Duration
	Retention              time.Duration
	RetentionCheckInterval time.Duration
}

// Groups is the settings of consumer groups.
type Groups struct {
	SessionTimeoutMin     time.Duration
	SessionTimeoutMax     time.Duration
	InitialRebalanceDelay time.Duration
	MembersMax            int
}

// Transactions is the settings of transactions and of their topic.
type Transactions struct {
	InternalTopic
	MinISR              int
	TimeoutMax          time.Duration
	IDExpiration        time.Duration
	AbortCheckInterval  time.Duration
	ExpiryCheckInterval time.Duration
	VerifyPartitions    bool
}

// Descriptors divides the process's limit on open files, so that connections cannot take those that logs need.
// What no field claims is for files that are open only briefly, and for connections to ZooKeeper and other brokers.
type Descriptors struct {
	Logs            int // kept open between uses
	Connections     int // accepted by the listeners
	HTTPConnections int
}

// SharedBy returns the part of each of several brokers that run in one process.
func (d Descriptors) SharedBy(brokers int) Descriptors {
	return Descriptors{Logs: max(d.Logs/brokers, 1), Connections: max(d.Connections/brokers, 1), HTTPConnections: max(d.HTTPConnections/brokers, 1)}
}

func readDescriptors() (Descriptors, error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return Descriptors{}, fmt.Errorf("read the limit on open files: %w", err)
	}
	return divideDescriptors(int(min(limit.Cur, math.MaxInt32))), nil
}

func divideDescriptors(limit int) Descriptors {
	const logsMax, spareMin = 1 << 16, 64
	logs, spare := min(limit/2, logsMax), max(limit/8, min(limit/4, spareMin))
	return Descriptors{Logs: logs, Connections: limit - logs - spare, HTTPConnections: max(spare/8, 1)}
}

// DeletedTopicRetention is how long a deleted topic can return.
func (b *Broker) DeletedTopicRetention() time.Duration {
	return *cmp.Or(b.deletedTopicRetention, &b.TopicDefaults.FileDeleteDelay)
}

func (b *Broker) setDeletedTopicRetention(millis string) error {
	if millis == "" {
		return nil
	}
	retention, err := time.ParseDuration(millis + "ms")
	b.deletedTopicRetention = &retention
	return err
}
