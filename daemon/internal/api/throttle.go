package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/quota"
	"klamm/daemon/internal/wire"
)

// isExempt is true of what brokers ask of each other. A default quota must never slow replication or the controller.
func isExempt(request kmsg.Request) bool {
	switch request := request.(type) {
	case *kmsg.LeaderAndISRRequest, *kmsg.StopReplicaRequest, *kmsg.UpdateMetadataRequest, *kmsg.ControlledShutdownRequest,
		*kmsg.AlterPartitionRequest, *kmsg.AllocateProducerIDsRequest, *kmsg.WriteTxnMarkersRequest:
		return true
	case *wire.DocumentRequest:
		return request.Key() == int16(wire.ProbeBroker)
	case *kmsg.FetchRequest:
		follower, _ := wire.FetchingFollower(request)
		return follower != meta.NoBroker
	case *kmsg.AddPartitionsToTxnRequest:
		return len(request.Transactions) > 0
	case *kmsg.ListOffsetsRequest:
		return request.ReplicaID >= 0
	case *kmsg.OffsetForLeaderEpochRequest:
		return request.ReplicaID >= 0
	}
	return false
}

// throttled handles a request of a client that has a quota. One that is over it gets its answer at once, with the time
// to wait. Since it may ignore that, its connection is muted for as long (KIP-219).
func (h *Handler) throttled(ctx context.Context, caller *wire.Caller, request kmsg.Request) (reply wire.Reply, err error) {
	client := &caller.Quota
	if fetch, isFetch := request.(*kmsg.FetchRequest); isFetch {
		return h.throttledFetch(ctx, caller, fetch)
	}
	throttle := client.Work(func() { reply, err = h.dispatch(ctx, caller, request) })
	now := time.Now()
	if request.Key() == int16(kmsg.Produce) {
		throttle = throttle.Or(client.Produced(now, caller.RequestBytes))
	}
	throttleMillis := h.mute(caller, throttle.Or(client.Mutated(now)))
	if response, tells := reply.Response.(kmsg.SetThrottleResponse); tells && throttleMillis > 0 {
		if await := reply.Await; await == nil {
			response.SetThrottle(throttleMillis)
		} else {
			reply.Await = func(ctx context.Context) {
				await(ctx) // which may replace the whole response
				response.SetThrottle(throttleMillis)
			}
		}
	}
	return reply, err
}

func (h *Handler) throttledFetch(ctx context.Context, caller *wire.Caller, request *kmsg.FetchRequest) (reply wire.Reply, err error) {
	client := &caller.Quota
	bytesMax, throttle := client.MayFetch(time.Now())
	request.MaxBytes = min(request.MaxBytes, bytesMax)
	throttleMillis := h.mute(caller, throttle) // A muted caller gets no records.
	client.Work(func() { reply, err = h.dispatch(ctx, caller, request) })
	if response, await := reply.Fetch, reply.Await; await != nil {
		response.ThrottleMillis = throttleMillis
		reply.Await = func(ctx context.Context) {
			client.Work(func() { await(ctx) })
			client.Fetched(time.Now(), response.RecordBytes())
		}
	}
	return reply, err
}

func (h *Handler) mute(caller *wire.Caller, throttle quota.Throttle) (throttleMillis int32) {
	if throttle.Time > 0 {
		h.Quotas.Count(throttle)
		caller.MutedUntil = time.Now().Add(throttle.Time)
	}
	return int32(throttle.Time.Milliseconds())
}

// strictMutationsSince is the first version of each request whose clients know THROTTLING_QUOTA_EXCEEDED.
var strictMutationsSince = map[kmsg.Key]int16{kmsg.CreateTopics: 6, kmsg.CreatePartitions: 3, kmsg.DeleteTopics: 5}

// mutating is metaops under the caller's controller_mutation_rate.
func (h *Handler) mutating(caller *wire.Caller, request kmsg.Request) metaops.Ops {
	ops, strict := h.metaops(), request.GetVersion() >= strictMutationsSince[kmsg.Key(request.Key())]
	if caller.Quota.Has(quota.Mutations) {
		ops.Mutate = func(partitions int) error { return caller.Quota.Mutate(time.Now(), partitions, strict) }
	}
	return ops
}
