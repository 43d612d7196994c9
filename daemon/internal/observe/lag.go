package observe

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/group"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/routine"
)

// reportLag covers the groups that this broker coordinates. A partition whose leader does not answer is left out.
func (b *Broker) reportLag(ctx context.Context, r report) error {
	groups, err := b.Groups.List(ctx)
	committed, read := map[string][]group.Fetched{}, map[meta.PartitionID]bool{}
	for _, listed := range groups {
		offsets, failure := b.Groups.Fetch(ctx, listed.Group, nil, false)
		committed[listed.Group], err = offsets, errors.Join(err, failure)
		for _, offset := range offsets {
			read[offset.Partition] = true
		}
	}
	ends, failure := b.endOffsets(ctx, read)
	lag := gauge("group_lag_records", "Records between a group's committed offset and the end of the log.", "group", "topic", "partition")
	for id, offsets := range committed {
		for _, offset := range offsets {
			if end, known := ends[offset.Partition]; known && offset.Next >= 0 {
				r.add(lag, int64(max(end-offset.Next, 0)), id, offset.Partition.Topic, strconv.Itoa(int(offset.Partition.Index)))
			}
		}
	}
	return errors.Join(err, failure)
}

func (b *Broker) endOffsets(ctx context.Context, partitions map[meta.PartitionID]bool) (ends map[meta.PartitionID]meta.Offset, err error) {
	cluster, byLeader := b.Replicas.View.Cluster(), map[meta.BrokerID][]meta.PartitionID{}
	for id := range partitions {
		if state, exists := cluster.Partition(id); exists {
			byLeader[state.Leader] = append(byLeader[state.Leader], id)
		}
	}
	ends = map[meta.PartitionID]meta.Offset{}
	var asking sync.WaitGroup
	var answering sync.Mutex
	for _, leader := range cluster.Brokers {
		if led := byLeader[leader.ID]; len(led) > 0 {
			asking.Go(func() {
				var answer map[meta.PartitionID]meta.Offset
				failure := routine.Contain(func() (err error) {
					answer, err = b.askEndOffsets(ctx, leader, led)
					return err
				})
				answering.Lock()
				defer answering.Unlock()
				maps.Copy(ends, answer)
				err = errors.Join(err, failure)
			})
		}
	}
	asking.Wait()
	return ends, err
}

func (b *Broker) askEndOffsets(ctx context.Context, leader meta.Broker, partitions []meta.PartitionID) (map[meta.PartitionID]meta.Offset, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID = int32(b.Replicas.Self) // as a broker, which needs no right to the topics
	for _, id := range partitions {
		query := kmsg.NewListOffsetsRequestTopicPartition()
		query.Partition, query.Timestamp = id.Index, int64(replica.Latest)
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: id.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{query}})
	}
	client := b.Peers.Client(leader)
	defer client.Close()
	response, err := client.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	ends := map[meta.PartitionID]meta.Offset{}
	for _, topic := range response.(*kmsg.ListOffsetsResponse).Topics {
		for _, answer := range topic.Partitions {
			if answer.ErrorCode == 0 {
				ends[meta.PartitionID{Topic: topic.Topic, Index: answer.Partition}] = meta.Offset(answer.Offset)
			}
		}
	}
	return ends, nil
}
