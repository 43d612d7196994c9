package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/wire"
)

const listOffsetsNotAvailableVersion = 5

// namedPlaceSince is the version that introduced each timestamp with a special meaning.
var namedPlaceSince = map[meta.Timestamp]int16{
	replica.Latest: 0, replica.Earliest: 0, replica.MaxTimestamp: 7, replica.EarliestLocal: 8, replica.LatestTiered: 9,
}

func (h *Handler) listOffsets(_ context.Context, _ *wire.Caller, request *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	response := kmsg.NewPtrListOffsetsResponse()
	for _, topic := range request.Topics {
		answers := make([]kmsg.ListOffsetsResponseTopicPartition, len(topic.Partitions))
		for i, query := range topic.Partitions {
			answers[i].Default()
			answers[i].Partition = query.Partition
			err := h.listOffset(request, meta.PartitionID{Topic: topic.Topic, Index: query.Partition}, query, &answers[i])
			if errors.Is(err, kerr.OffsetNotAvailable) && request.Version < listOffsetsNotAvailableVersion {
				err = kerr.LeaderNotAvailable
			}
			answers[i].ErrorCode = meta.ErrorCode(err)
		}
		response.Topics = append(response.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: answers})
	}
	return response
}

func (h *Handler) listOffset(request *kmsg.ListOffsetsRequest, id meta.PartitionID, query kmsg.ListOffsetsRequestTopicPartition, answer *kmsg.ListOffsetsResponseTopicPartition) error {
	time := meta.Timestamp(query.Timestamp)
	if since, named := namedPlaceSince[time]; time < 0 && (!named || request.Version < since) {
		return kerr.UnsupportedVersion
	}
	if meta.BrokerID(request.ReplicaID) == replica.Inspector && time == replica.Latest && request.Version > 0 {
		_, detailed := wire.TagLogReport.Get(&request.UnknownTags)
		report, err := h.Replicas.ReportLog(id, meta.LeaderEpoch(query.CurrentLeaderEpoch), detailed)
		if answer.Offset, answer.LeaderEpoch = int64(report.End), int32(report.LastEpoch); detailed {
			high, low := report.TopicID.Halves()
			wire.TagLogReport.Set(&answer.UnknownTags, int64(report.HighWatermark), high, low)
		}
		return err
	}
	partition, err := h.Replicas.Partition(id)
	if err != nil {
		return err
	}
	visibility := replica.Everything
	switch asker := meta.BrokerID(request.ReplicaID); {
	case asker == replica.Inspector:
		visibility = replica.EverythingOnAnyReplica
	case asker == meta.NoBroker && request.IsolationLevel == readCommitted:
		visibility = replica.Stable
	case asker == meta.NoBroker:
		visibility = replica.Committed
	}
	found, err := partition.OffsetFor(time, max(meta.LeaderEpoch(query.CurrentLeaderEpoch), meta.NoLeaderEpoch), visibility)
	if err != nil {
		return err
	}
	answer.Offset, answer.Timestamp, answer.LeaderEpoch = int64(found.Offset), int64(found.Timestamp), int32(found.LeaderEpoch)
	if request.Version == 0 && query.MaxNumOffsets > 0 {
		// Version 0 asks for offsets from which nothing after the time is missed. The exact one will do.
		if found.Offset == meta.NoOffset {
			found, err = partition.OffsetFor(replica.Latest, meta.NoLeaderEpoch, visibility)
		}
		answer.OldStyleOffsets = []int64{int64(found.Offset)}
	}
	return err
}
