package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// describeRecordTimes says when the records at some offsets were written, from which a group's lag in time follows.
// It needs only Describe, with which ListOffsets would reveal the same, slowly.
func (h *Handler) describeRecordTimes(_ context.Context, caller *wire.Caller, request *wire.DocumentRequest) *wire.DocumentResponse {
	var places []meta.RecordPlace
	if err := request.Read(&places); err != nil {
		return request.Answer(nil, err)
	}
	if len(places) > meta.RecordPlacesMax {
		return request.Answer(nil, meta.Refuse(kerr.InvalidRequest, "Ask about at most %d offsets at a time.", meta.RecordPlacesMax))
	}
	mayDescribe := h.topicScreenFor(caller)
	return request.Answer(meta.Map(places, func(place meta.RecordPlace) meta.RecordTime {
		log := h.Store.Log(meta.PartitionID{Topic: place.Topic, Index: place.Partition})
		if log == nil || !mayDescribe(place.Topic) {
			return meta.RecordTime{}
		}
		at, found, err := log.TimeOfNextRecord(place.Offset)
		if err != nil || !found || at < 0 { // The log reports its own damage, and an offset out of range is the caller's.
			return meta.RecordTime{None: err == nil && !found}
		}
		return meta.RecordTime{AgeMillis: new(max(time.Now().UnixMilli()-int64(at), 0))}
	}), nil)
}
