// Package inspect reports on log directories, by asking running brokers or by reading the files, and
// repairs them. It returns values and never prints; their JSON form is what the commands print with
// --output json.
package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// LogDirsOptions narrow what LogDirs reports.
type LogDirsOptions struct {
	Brokers []int32  // empty: every live broker
	Topics  []string // empty: every topic

	BySize   bool   // largest first, rather than by name
	Top      int    // keep only this many of the largest replicas and totals; 0 keeps all
	TotalsBy string // "topic", "broker", or "" for no totals
}

// LogDirsReport is the document that Kafka's kafka-log-dirs prints, so its keys are in Kafka's style.
// The fields that are omitted when zero are additions.
type LogDirsReport struct {
	Version int          `json:"version"`
	Brokers []BrokerDirs `json:"brokers"`
	Totals  []Total      `json:"totals,omitzero"`
}

// BrokerDirs is one broker's log directories.
type BrokerDirs struct {
	Broker  int32    `json:"broker"`
	LogDirs []LogDir `json:"logDirs"`
}

// LogDir is a log directory and the replicas in it.
type LogDir struct {
	Path     string    `json:"logDir"`
	Error    *string   `json:"error"` // nil unless the directory has failed
	Replicas []Replica `json:"partitions"`

	// These two count the replicas that Top has cut, too.
	ReplicaCount int   `json:"replicaCount,omitzero"`
	SizeBytes    int64 `json:"size,omitzero"`
	// The size of the volume and its free space. Both are 0 from brokers older than Kafka 3.3.
	TotalBytes  int64 `json:"totalBytes,omitzero"`
	UsableBytes int64 `json:"usableBytes,omitzero"`
}

// Replica is one broker's copy of a partition.
type Replica struct {
	Partition client.Partition
	SizeBytes int64
	OffsetLag int64
	Future    bool // being copied from another directory of the same broker
}

// MarshalJSON writes the replica as Kafka does, with the partition as one string.
func (r Replica) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Partition string `json:"partition"`
		Size      int64  `json:"size"`
		OffsetLag int64  `json:"offsetLag"`
		IsFuture  bool   `json:"isFuture"`
	}{r.Partition.String(), r.SizeBytes, r.OffsetLag, r.Future})
}

// LogDirs asks running brokers what their log directories hold. If some fail to answer, it
// returns the others' answers along with the error.
func LogDirs(ctx context.Context, cluster *client.Cluster, options LogDirsOptions) (LogDirsReport, error) {
	report := LogDirsReport{Version: 1, Brokers: []BrokerDirs{}}
	if by := options.TotalsBy; by != "" && by != "topic" && by != "broker" {
		return report, fmt.Errorf("cannot total by %q; use topic or broker", by)
	}
	layout, err := cluster.Layout(ctx, []string{})
	if err != nil {
		return report, err
	}
	brokers := slices.Compact(slices.Sorted(slices.Values(options.Brokers)))
	if len(brokers) == 0 {
		brokers = layout.BrokerIDs()
	}
	var faults *multierror.Error
	for _, broker := range brokers {
		if !layout.Live(broker) {
			faults = multierror.Append(faults, fmt.Errorf("broker %d is down or does not exist; the live brokers are %v", broker, layout.BrokerIDs()))
		}
	}
	if faults != nil {
		return report, faults
	}

	dirs, errs := make([][]LogDir, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() { dirs[i], errs[i] = askBroker(ctx, cluster, broker, options.Topics) })
	}
	asking.Wait()
	for i, broker := range brokers {
		if errs[i] != nil {
			faults = multierror.Append(faults, fmt.Errorf("broker %d: %w", broker, errs[i]))
			continue
		}
		report.Brokers = append(report.Brokers, BrokerDirs{Broker: broker, LogDirs: dirs[i]})
	}
	report.total(options)
	report.rank(options)
	return report, faults.ErrorOrNil()
}

// askBroker asks for everything and filters, so that it also finds replicas of topics that
// the cluster has forgotten.
func askBroker(ctx context.Context, cluster *client.Cluster, broker int32, topics []string) ([]LogDir, error) {
	answer, err := cluster.RequestBroker(ctx, broker, kmsg.NewPtrDescribeLogDirsRequest())
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.DescribeLogDirsResponse)
	if err := client.Refusal(response.ErrorCode, nil); err != nil {
		return nil, err
	}
	dirs := []LogDir{}
	for _, described := range response.Dirs {
		dir := LogDir{Path: described.Dir, Replicas: []Replica{}, TotalBytes: max(described.TotalBytes, 0), UsableBytes: max(described.UsableBytes, 0)}
		if described.ErrorCode == kerr.KafkaStorageError.Code {
			dir.Error = new("org.apache.kafka.common.errors.KafkaStorageException") // what scripts look for
		} else if err := client.Refusal(described.ErrorCode, nil); err != nil {
			dir.Error = new(err.Error())
		}
		for _, topic := range described.Topics {
			if len(topics) > 0 && !slices.Contains(topics, topic.Topic) {
				continue
			}
			for _, p := range topic.Partitions {
				dir.ReplicaCount++
				dir.SizeBytes += p.Size
				dir.Replicas = append(dir.Replicas, Replica{
					Partition: client.Partition{Topic: topic.Topic, Index: p.Partition}, SizeBytes: p.Size, OffsetLag: p.OffsetLag, Future: p.IsFuture,
				})
			}
		}
		slices.SortFunc(dir.Replicas, func(a, b Replica) int { return a.Partition.Compare(b.Partition) })
		dirs = append(dirs, dir)
	}
	slices.SortFunc(dirs, func(a, b LogDir) int { return cmp.Compare(a.Path, b.Path) })
	return dirs, nil
}
