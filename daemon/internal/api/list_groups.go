package api

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

func (h *Handler) listGroups(ctx context.Context, _ *wire.Caller, request *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	excludes := func(filter []string, value string) bool {
		return len(filter) > 0 && !slices.ContainsFunc(filter, func(wanted string) bool { return strings.EqualFold(strings.TrimSpace(wanted), value) })
	}
	groups, err := h.Groups.List(ctx)
	groups = slices.DeleteFunc(groups, func(g kmsg.ListGroupsResponseGroup) bool {
		return excludes(request.StatesFilter, g.GroupState) || excludes(request.TypesFilter, g.GroupType)
	})
	return &kmsg.ListGroupsResponse{ErrorCode: meta.ErrorCode(err), Groups: groups}
}
