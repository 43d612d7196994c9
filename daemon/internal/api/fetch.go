package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/wire"
)

const (
	fetchStorageErrorVersion = 6
	fetchZstdVersion         = 10
	fetchRackVersion         = 11
	fetchTopicIDVersion      = 13
)

// readCommitted is that value of isolation.level on the wire.
const readCommitted = 1

func (h *Handler) fetch(_ context.Context, caller *wire.Caller, request *kmsg.FetchRequest) (wire.Reply, error) {
	follower, brokerEpoch := wire.FetchingFollower(request)
	kind := fetcherKind{follower: follower, byTopicID: request.Version >= fetchTopicIDVersion}
	session, err := h.fetchSessions.acquire(request.SessionID, request.SessionEpoch, kind, time.Now())
	if err != nil {
		return wire.Reply{Fetch: &wire.FetchResponse{ErrorCode: meta.ErrorCode(err)}}, nil
	}
	if follower != meta.NoBroker {
		h.fetchSessions.noteBrokerEpoch(session, brokerEpoch)
	}
	seek(session.reader, request)
	sessionID := session.id
	if !h.fetchSessions.retain(session, session.reader.Size()) {
		if sessionID = 0; request.SessionEpoch > 0 { // the client goes on with full fetches
			h.fetchSessions.release(session)
			return wire.Reply{Fetch: &wire.FetchResponse{ErrorCode: kerr.FetchSessionIDNotFound.Code}}, nil
		}
	}
	bytesMax := min(max(int(request.MaxBytes), 0), h.Settings.Broker().FetchBytesMax)
	terms := replica.FetchParams{
		BytesMin:    min(int(request.MinBytes), max(bytesMax, 1)),
		BytesMax:    bytesMax,
		WaitMax:     millis(request.MaxWaitMillis),
		BrokerEpoch: brokerEpoch,
		Full:        request.SessionEpoch <= 0,
		NoZstd:      request.Version < fetchZstdVersion,
		Authorize:   h.screenFor(caller, follower),
		StableOnly:  request.IsolationLevel == readCommitted,
		AnyReplica:  follower == meta.NoBroker && (request.Version >= fetchRackVersion || meta.BrokerID(request.ReplicaID) == replica.Inspector),
		Rack:        request.Rack,
	}
	if !caller.MutedUntil.IsZero() {
		terms.NoRecords, terms.WaitMax = true, 0
	}
	response, knowsStorageError := &wire.FetchResponse{SessionID: sessionID}, request.Version >= fetchStorageErrorVersion
	return wire.Reply{Fetch: response, Await: func(ctx context.Context) {
		defer h.fetchSessions.release(session)
		response.Partitions = session.reader.Fetch(ctx, terms)
		countFetched(caller, follower, response)
		for i := range response.Partitions {
			if code := &response.Partitions[i].ErrorCode; *code == kerr.KafkaStorageError.Code && !knowsStorageError {
				*code = kerr.NotLeaderForPartition.Code
			}
		}
	}}, nil
}

func seek(reader *replica.Reader, request *kmsg.FetchRequest) {
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			reader.Seek(target(topic.Topic, topic.TopicID, partition.Partition), replica.Position{
				FetchPosition: replica.FetchPosition{
					Epoch:       max(meta.LeaderEpoch(partition.CurrentLeaderEpoch), meta.NoLeaderEpoch),
					Offset:      meta.Offset(partition.FetchOffset),
					LastEpoch:   max(meta.LeaderEpoch(partition.LastFetchedEpoch), meta.NoLeaderEpoch),
					StartOffset: meta.Offset(partition.LogStartOffset),
					CopyID:      storage.CopyID(wire.TagCopyID.GetOr(&partition.UnknownTags, int64(storage.NoCopyID))),
				},
				BytesMax: int(partition.PartitionMaxBytes),
			})
		}
	}
	if request.SessionEpoch > 0 {
		for _, topic := range request.ForgottenTopics {
			for _, index := range topic.Partitions {
				reader.Forget(target(topic.Topic, topic.TopicID, index))
			}
		}
	}
}

func target(topic string, id meta.TopicID, index int32) replica.Target {
	return replica.Target{Partition: meta.PartitionID{Topic: topic, Index: index}, TopicID: id}
}
