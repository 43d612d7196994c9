package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

func (h *Handler) deleteGroups(ctx context.Context, _ *wire.Caller, request *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	ctx, cancel := h.withRequestTimeout(ctx, 0) // for all its groups together
	defer cancel()
	response, named := kmsg.NewPtrDeleteGroupsResponse(), map[string]bool{}
	for _, id := range request.Groups {
		if !named[id] {
			named[id] = true
			response.Groups = append(response.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: meta.ErrorCode(h.deleteGroup(ctx, id))})
		}
	}
	return response
}

func (h *Handler) deleteGroup(ctx context.Context, id string) error {
	offsets, err := h.Groups.Delete(ctx, id)
	if event := (events.Event{Kind: events.Offsets, Group: id, Summary: "deleted group " + id}); err == nil && len(offsets) == 0 {
		h.History.Record(ctx, event)
	} else if err == nil {
		h.recordOffsets(ctx, event, offsetsOf(offsets), nil)
	}
	return err
}
