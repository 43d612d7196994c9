package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/wire"
)

// diskSilenceMax allows for a broker that has many logs to measure.
const diskSilenceMax = 5 * time.Second

// Disk is one log directory of a broker.
type Disk struct {
	Broker int32
	Path   string
	Failed bool
	// TotalBytes and UsableBytes are those of its volume. Kafka before 3.3 does not tell: -1.
	TotalBytes, UsableBytes int64
	SizeBytes               map[Partition]int64 // of each replica in it
}

// RoomBytes is how much more its volume takes in replicas: what is free, less the reserve that a broker keeps.
func (d Disk) RoomBytes() int64 { return vfs.RoomBytes(d.TotalBytes, d.UsableBytes) }

// Disks asks brokers about their log directories. Those that give no answer within a few
// seconds are returned apart, each with the cause.
func (c *Cluster) Disks(ctx context.Context, brokers []int32) (disks []Disk, silent map[int32]error) {
	ctx, cancel := context.WithTimeout(ctx, diskSilenceMax)
	defer cancel()
	answers, errs := make([][]Disk, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() { answers[i], errs[i] = c.disksOf(ctx, broker) })
	}
	asking.Wait()
	silent = map[int32]error{}
	for i, broker := range brokers {
		if errs[i] != nil {
			silent[broker] = fmt.Errorf("broker %d: %w", broker, errs[i])
		}
	}
	return slices.Concat(answers...), silent
}

func (c *Cluster) disksOf(ctx context.Context, broker int32) ([]Disk, error) {
	answer, err := c.RequestBroker(ctx, broker, kmsg.NewPtrDescribeLogDirsRequest())
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.DescribeLogDirsResponse)
	var disks []Disk
	for _, dir := range response.Dirs {
		disk := Disk{
			Broker: broker, Path: dir.Dir, Failed: dir.ErrorCode != 0,
			TotalBytes: dir.TotalBytes, UsableBytes: dir.UsableBytes, SizeBytes: map[Partition]int64{},
		}
		for _, topic := range dir.Topics {
			for _, p := range topic.Partitions {
				if !p.IsFuture {
					disk.SizeBytes[Partition{Topic: topic.Topic, Index: p.Partition}] = p.Size
				}
			}
		}
		disks = append(disks, disk)
	}
	slices.SortFunc(disks, func(a, b Disk) int { return cmp.Compare(a.Path, b.Path) })
	return disks, Refusal(response.ErrorCode, nil)
}

// ReplicaFault is a broker's reason for not serving a replica in full.
type ReplicaFault struct {
	Partition
	Broker int32
	// Kind is disk-full, log-failed, log-missing, other-topic-id, log-restored or stale-epoch. Later releases may add more.
	Kind   string
	Detail string // for people
}

// ReplicaFaults asks a broker what is wrong with its replicas. Apache Kafka does not say, so its answer is empty.
func (c *Cluster) ReplicaFaults(ctx context.Context, broker int32) ([]ReplicaFault, error) {
	request := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}}
	wire.TagFaultReports.Set(&request.UnknownTags)
	answer, err := c.RequestBroker(ctx, broker, request)
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.DescribeLogDirsResponse)
	var reports []meta.FaultReport
	if document := wire.TagFaultReports.Bytes(&response.UnknownTags); document != nil {
		if err := json.Unmarshal(document, &reports); err != nil {
			return nil, fmt.Errorf("broker %d sent an unreadable list of faults: %w", broker, err)
		}
	}
	faults := make([]ReplicaFault, len(reports))
	for i, report := range reports {
		faults[i] = ReplicaFault{Partition{report.Topic, report.Partition}, broker, report.Fault, report.Detail}
	}
	return faults, Refusal(response.ErrorCode, nil)
}
