package fetcher

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
)

// sharedBytesMin is the size of response from which checking and writing are worth more goroutines.
const sharedBytesMin = 1 << 20

// leaderStartsInterval is how often a follower on a full disk asks where its leader's logs start.
const leaderStartsInterval = 2 * time.Second

// delivery is one partition's part of a response.
type delivery struct {
	to     *followed
	answer *kmsg.FetchResponseTopicPartition
	err    error
}

// apply gives each partition its part of a response. One that fails is paused, and the others go on.
func (l *loop) apply(ctx context.Context, response *kmsg.FetchResponse) error {
	var count int
	for t := range response.Topics {
		count += len(response.Topics[t].Partitions)
	}
	deliveries := make([]delivery, 0, count)
	var outOfRange []*followed
	for t := range response.Topics {
		topic := &response.Topics[t]
		for p := range topic.Partitions {
			answer := &topic.Partitions[p]
			switch f := l.session.find(topic, answer.Partition); {
			case f == nil || !f.listed:
			case answer.ErrorCode == kerr.OffsetOutOfRange.Code:
				outOfRange = append(outOfRange, f)
			default:
				deliveries = append(deliveries, delivery{to: f, answer: answer})
			}
		}
	}
	now := time.Now()
	deliver(deliveries)
	var trimmed []*replica.Partition
	for _, d := range deliveries {
		f := d.to
		l.account(f, d.answer, now)
		l.conclude(f, d.err, now)
		if f.partition.StartOffset() > f.asked.StartOffset {
			trimmed = append(trimmed, f.partition)
			l.session.touch(f)
		}
	}
	// The next request tells the leader of the new start offsets, and it may then promise that they hold.
	if err := errors.Join(l.replicas.SyncStartOffsets(trimmed)...); err != nil {
		l.log.Warn("cannot save the start offsets of replicas", "error", err)
	}
	if len(outOfRange) == 0 {
		return nil
	}
	return l.realign(ctx, outOfRange)
}

// deliver works on several logs at once if there is much to write, as there is for a follower that is catching up.
func deliver(deliveries []delivery) {
	var sizeBytes int
	for _, d := range deliveries {
		sizeBytes += len(d.answer.RecordBatches)
	}
	if sizeBytes < sharedBytesMin {
		for i := range deliveries {
			deliveries[i].store()
		}
		return
	}
	_ = routine.ForEach(len(deliveries), runtime.GOMAXPROCS(0), func(i int) error { deliveries[i].store(); return nil }) // Every error is in its delivery.
}

func (d *delivery) store() {
	f, answer := d.to, d.answer
	_, startAfresh := wire.TagStartAfresh.Get(&answer.UnknownTags)
	switch diverged := answer.DivergingEpoch; {
	case answer.ErrorCode != 0:
		d.err = kerr.ErrorForCode(answer.ErrorCode)
	case startAfresh:
		d.err = f.partition.StartAfresh(f.asked)
	case diverged.EndOffset >= 0:
		d.err = f.partition.TruncateToDivergingEpoch(f.asked, wire.EpochEnd{Epoch: meta.LeaderEpoch(diverged.Epoch), End: meta.Offset(diverged.EndOffset)})
	default:
		d.err = f.partition.Replicate(f.asked, answer.RecordBatches, replica.LeaderOffsets{
			Start: meta.Offset(answer.LogStartOffset), HighWatermark: meta.Offset(answer.HighWatermark),
			RemovedBelow: meta.Offset(wire.TagRemovedBelow.GetOr(&answer.UnknownTags, int64(meta.NoOffset))),
		})
	}
}

// account tells the session and the throttle of an answer.
func (l *loop) account(f *followed, answer *kmsg.FetchResponseTopicPartition, now time.Time) {
	diverged := answer.DivergingEpoch.EndOffset >= 0
	if diverged || len(answer.RecordBatches) > 0 {
		l.session.touch(f)
	}
	if diverged || answer.ErrorCode != 0 {
		return
	}
	if f.lagging = f.asked.Offset < meta.Offset(answer.HighWatermark); f.lagging && f.partition.Throttled() {
		l.replicas.FollowerThrottle.Spend(now, len(answer.RecordBatches))
	}
}

func (l *loop) conclude(f *followed, err error, now time.Time) {
	if err == nil {
		f.failures = 0
		return
	}
	wait, persistent := l.backoff().Delay(f.failures), l.backoff().JustPeaked(f.failures)
	f.failures, f.resumeAt = f.failures+1, now.Add(wait)
	f.missedAnswer = f.missedAnswer || errors.Is(err, replica.ErrStale)
	l.session.touch(f)
	if persistent && !awaitsController(err) && f.partition.AcceptsRecords() { // The store reports a full disk or a failed log.
		l.log.Warn("cannot replicate a partition; still trying", "partition", f.partition.ID(), "error", err)
	}
}

// awaitsController reports whether err says only that one side has yet to hear from the controller.
func awaitsController(err error) bool {
	for _, passing := range []error{
		replica.ErrStale, kerr.NotLeaderForPartition, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch,
		kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.InconsistentTopicID,
	} {
		if errors.Is(err, passing) {
			return true
		}
	}
	return false
}

// realign asks the leader what range it holds of partitions whose logs end outside it.
func (l *loop) realign(ctx context.Context, partitions []*followed) error {
	starts, err := l.listOffsets(ctx, partitions, replica.Earliest)
	if err != nil {
		return err
	}
	ends, err := l.listOffsets(ctx, partitions, replica.Latest)
	if err != nil {
		return err
	}
	for _, f := range partitions {
		start, end := starts[f.partition.ID()], ends[f.partition.ID()]
		err := errors.Join(start.err, end.err)
		if err == nil {
			err = f.partition.HandleOffsetOutOfRange(f.asked, start.offset, end.offset)
		}
		if err == nil && f.partition.FetchPosition(f.epoch) == f.asked {
			err = kerr.OffsetOutOfRange // nothing changed, so asking again at once would spin
		}
		l.session.touch(f)
		l.conclude(f, err, time.Now())
	}
	return nil
}

// listLeaderStarts finds the partitions on a full disk whose leader has deleted records, since deleting them here too may be
// the only way to get room. Only those fetch: the leader would keep proposing the others for the ISR, which the controller refuses.
func (l *loop) listLeaderStarts(ctx context.Context, now time.Time) error {
	if now.Before(l.startsDue) {
		return nil
	}
	l.startsDue = now.Add(leaderStartsInterval)
	var waiting []*followed
	for _, f := range l.session.queue { // Every paused partition is there.
		if !f.dropped && l.session.awaitsRoom(f) {
			waiting = append(waiting, f)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	starts, err := l.listOffsets(ctx, waiting, replica.Earliest)
	if err != nil {
		return err
	}
	for _, f := range waiting {
		if start := starts[f.partition.ID()]; start.err == nil {
			f.leaderStart = start.offset
		}
	}
	return nil
}

type listedOffset struct {
	offset meta.Offset
	err    error
}

// listOffsets has an entry for each of the partitions.
func (l *loop) listOffsets(ctx context.Context, partitions []*followed, place meta.Timestamp) (map[meta.PartitionID]listedOffset, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID = int32(l.replicas.Self)
	offsets := make(map[meta.PartitionID]listedOffset, len(partitions))
	for _, f := range partitions {
		id, entry := f.partition.ID(), kmsg.NewListOffsetsRequestTopicPartition()
		entry.Partition, entry.CurrentLeaderEpoch, entry.Timestamp = id.Index, int32(f.epoch), int64(place)
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: id.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{entry}})
		offsets[id] = listedOffset{err: errors.New("the leader did not list its offsets")}
	}
	response, err := l.client.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.(*kmsg.ListOffsetsResponse).Topics {
		for _, answer := range topic.Partitions {
			if answer.Offset >= 0 || answer.ErrorCode != 0 {
				id := meta.PartitionID{Topic: topic.Topic, Index: answer.Partition}
				offsets[id] = listedOffset{meta.Offset(answer.Offset), kerr.ErrorForCode(answer.ErrorCode)}
			}
		}
	}
	return offsets, nil
}
