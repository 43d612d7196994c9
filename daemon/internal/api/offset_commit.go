package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/group"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

func (h *Handler) offsetCommit(ctx context.Context, caller *wire.Caller, request *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	draft := commitDraft{Commit: group.Commit{
		Group: request.Group, RetentionMillis: request.RetentionTimeMillis,
		From: group.Identity{Member: request.MemberID, Instance: request.InstanceID, Generation: request.Generation},
	}}
	response := &kmsg.OffsetCommitResponse{Topics: make([]kmsg.OffsetCommitResponseTopic, len(request.Topics))}
	for t, topic := range request.Topics {
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(topic.Partitions))
		response.Topics[t] = kmsg.OffsetCommitResponseTopic{Topic: topic.Topic, Partitions: answers}
		for p, asked := range topic.Partitions {
			answers[p].Partition = asked.Partition
			h.draftOffset(&draft, &answers[p].ErrorCode, group.Committed{
				Partition: meta.PartitionID{Topic: topic.Topic, Index: asked.Partition},
				Offset:    readOffset(asked.Offset, asked.LeaderEpoch, asked.Metadata), Time: meta.Timestamp(asked.Timestamp),
			})
		}
	}
	switch {
	case len(draft.Offsets) == 0:
	case request.Generation < 0:
		draft.answer(h.commitFromOutside(ctx, caller, draft.Commit))
	default:
		draft.answer(h.Groups.Commit(ctx, draft.Commit))
	}
	return response
}

func readOffset(next int64, epoch int32, metadata *string) group.Offset {
	offset := group.Offset{Next: meta.Offset(next), LeaderEpoch: meta.LeaderEpoch(epoch)}
	if metadata != nil {
		offset.Metadata = *metadata
	}
	return offset
}

// commitDraft gathers the acceptable offsets of a request, and the places in the response for their outcome.
type commitDraft struct {
	group.Commit
	codes []*int16
}

// draftOffset adds an offset to the draft, or refuses it alone.
func (h *Handler) draftOffset(draft *commitDraft, code *int16, offset group.Committed) {
	err := h.Groups.CheckMetadata(offset.Metadata)
	if _, exists := h.View.Cluster().Partition(offset.Partition); !exists {
		err = kerr.UnknownTopicOrPartition
	}
	if *code = meta.ErrorCode(err); err == nil {
		draft.Offsets, draft.codes = append(draft.Offsets, offset), append(draft.codes, code)
	}
}

func (d *commitDraft) answer(err error) {
	for _, code := range d.codes {
		*code = meta.ErrorCode(err)
	}
}
