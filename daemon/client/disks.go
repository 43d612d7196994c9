package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/vfs"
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
	HasFuture               bool                // a replica is being copied to it from another of the broker's disks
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
	if len(response.Dirs) == 0 && response.ErrorCode == 0 { // every broker has one, and before 3.2 Kafka has no other way to refuse
		return nil, kerr.ClusterAuthorizationFailed
	}
	var disks []Disk
	for _, dir := range response.Dirs {
		disk := Disk{
			Broker: broker, Path: dir.Dir, Failed: dir.ErrorCode != 0,
			TotalBytes: dir.TotalBytes, UsableBytes: dir.UsableBytes, SizeBytes: map[Partition]int64{},
		}
		for _, topic := range dir.Topics {
			for _, p := range topic.Partitions {
				if disk.HasFuture = disk.HasFuture || p.IsFuture; !p.IsFuture {
					disk.SizeBytes[Partition{Topic: topic.Topic, Index: p.Partition}] = p.Size
				}
			}
		}
		disks = append(disks, disk)
	}
	slices.SortFunc(disks, func(a, b Disk) int { return cmp.Compare(a.Path, b.Path) })
	return disks, Refusal(response.ErrorCode, nil)
}
