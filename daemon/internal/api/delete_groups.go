package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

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
			response.Groups = append(response.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: meta.ErrorCode(h.Groups.Delete(ctx, id))})
		}
	}
	return response
}
