package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

const leaveGroupBatchVersion = 3

func (h *Handler) leaveGroup(ctx context.Context, _ *wire.Caller, request *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	members := request.Members
	if request.Version < leaveGroupBatchVersion {
		members = []kmsg.LeaveGroupRequestMember{{MemberID: request.MemberID}}
	}
	outcomes, err := h.Groups.Leave(ctx, request.Group, members)
	if err == nil && request.Version < leaveGroupBatchVersion {
		err = outcomes[0]
	}
	response := &kmsg.LeaveGroupResponse{ErrorCode: meta.ErrorCode(err)}
	for i, outcome := range outcomes {
		response.Members = append(response.Members, kmsg.LeaveGroupResponseMember{
			MemberID: members[i].MemberID, InstanceID: members[i].InstanceID, ErrorCode: meta.ErrorCode(outcome),
		})
	}
	return response
}
