package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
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
	HasFuture               bool                // a replica is being copied to it from another of the broker's disks
	Cordoned                bool                // it is in cordoned.log.dirs, and takes no new replicas
	Volume                  string              // the same for those of the broker's directories that share their space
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
	dirs, err := wire.LogDirsIn(answer.(*kmsg.DescribeLogDirsResponse))
	if refusal, refused := errors.AsType[*kerr.Error](err); refused {
		return nil, Refusal(refusal.Code, nil)
	}
	return meta.Map(dirs, func(dir meta.LogDir) Disk {
		disk := Disk{
			Broker: broker, Path: dir.Path, Failed: dir.Failed, TotalBytes: dir.TotalBytes, UsableBytes: dir.UsableBytes,
			SizeBytes: make(map[Partition]int64, len(dir.SizeBytes)), HasFuture: dir.HasFuture, Cordoned: dir.Cordoned, Volume: dir.Volume,
		}
		for id, sizeBytes := range dir.SizeBytes {
			disk.SizeBytes[Partition(id)] = sizeBytes
		}
		return disk
	}), err
}
