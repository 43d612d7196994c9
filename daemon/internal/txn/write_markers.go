package txn

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/replica"
)

// markerWaitMax is how long markers wait for replication. It is short of the time after which
// a coordinator hangs up, and other transactions' markers are queueing behind these.
const markerWaitMax = 5 * time.Second

// WriteMarkers ends transactions in the partitions that this broker leads, whoever coordinates them.
// It treats __consumer_offsets like any topic: the group coordinator finds the markers in its log.
func (c *Coordinator) WriteMarkers(ctx context.Context, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	response := kmsg.NewPtrWriteTxnMarkersResponse()
	written := map[*int16]replica.PendingWrite{} // by where the outcome belongs
	for _, marker := range request.Markers {
		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: marker.ProducerID}
		for _, topic := range marker.Topics {
			answers := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			for i, index := range topic.Partitions {
				write, err := c.appendMarker(meta.PartitionID{Topic: topic.Topic, Index: index}, marker)
				if answers[i].Partition, answers[i].ErrorCode = index, meta.ErrorCode(err); err == nil {
					written[&answers[i].ErrorCode] = write
				}
			}
			answer.Topics = append(answer.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic, Partitions: answers})
		}
		response.Markers = append(response.Markers, answer)
	}
	deadline := time.Now().Add(markerWaitMax)
	for code, write := range written {
		*code = meta.ErrorCode(write.AwaitCommit(ctx, deadline))
	}
	return response
}

func (c *Coordinator) appendMarker(id meta.PartitionID, marker kmsg.WriteTxnMarkersRequestMarker) (replica.PendingWrite, error) {
	partition, err := c.options.Replicas.Partition(id)
	if err != nil {
		return replica.PendingWrite{}, err
	}
	write, err := partition.AppendMarker(meta.ProducerID(marker.ProducerID), meta.ProducerEpoch(marker.ProducerEpoch),
		record.Marker{Commit: marker.Committed, CoordinatorEpoch: marker.CoordinatorEpoch})
	if errors.Is(err, kerr.KafkaStorageError) {
		c.options.Log.Error("cannot write to a log", "partition", id, "error", err)
	}
	return write, err
}

// localLink takes markers to this broker's own partitions, with no socket.
type localLink struct{ coordinator *Coordinator }

func (l localLink) RequestUpTo(ctx context.Context, request kmsg.Request, _ int16) (kmsg.Response, error) {
	return l.coordinator.WriteMarkers(ctx, request.(*kmsg.WriteTxnMarkersRequest)), nil
}

func (localLink) Close() {}
