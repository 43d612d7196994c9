package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// groupOperations is what a client may do to a group where there are no ACLs.
var groupOperations = operationBits(kmsg.ACLOperationRead, kmsg.ACLOperationDelete, kmsg.ACLOperationDescribe)

func (h *Handler) describeGroups(ctx context.Context, _ *wire.Caller, request *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	ctx, cancel := h.withRequestTimeout(ctx, 0) // for all its groups together
	defer cancel()
	response := kmsg.NewPtrDescribeGroupsResponse()
	for _, id := range request.Groups {
		described, err := h.Groups.Describe(ctx, id)
		if err != nil {
			described = kmsg.NewDescribeGroupsResponseGroup()
		} else if request.IncludeAuthorizedOperations {
			described.AuthorizedOperations = groupOperations
		}
		described.Group, described.ErrorCode = id, meta.ErrorCode(err)
		response.Groups = append(response.Groups, described)
	}
	return response
}
