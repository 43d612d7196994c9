package api

import (
	"context"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/group"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

func (h *Handler) joinGroup(ctx context.Context, caller *wire.Caller, request *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	client := group.Client{ID: caller.ClientID}
	if address, overTCP := caller.Address.(*net.TCPAddr); overTCP {
		client.Host = "/" + address.IP.String()
	}
	response, err := h.Groups.Join(ctx, client, request)
	if response == nil {
		response = kmsg.NewPtrJoinGroupResponse()
		response.MemberID = request.MemberID
	}
	response.ErrorCode = meta.ErrorCode(err)
	return response
}

// awaiting adapts a handler that waits for other clients. It runs once the request's memory
// is no longer reserved, which would keep those clients out, and ends if its own hangs up.
func awaiting[Request kmsg.Request, Body any, Response interface {
	*Body
	kmsg.Response
}](answer func(*Handler, context.Context, *wire.Caller, Request) Response) handleFunc {
	return replying(func(h *Handler, _ context.Context, caller *wire.Caller, request Request) (wire.Reply, error) {
		response := Response(new(Body))
		response.SetVersion(request.GetVersion())
		return wire.Reply{Response: response, Await: func(ctx context.Context) {
			*response = *answer(h, ctx, caller, request)
			response.SetVersion(request.GetVersion())
		}}, nil
	})
}
