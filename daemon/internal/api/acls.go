package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/wire"
)

var errNoAuthorizer = meta.Refuse(kerr.SecurityDisabled, "No authorizer is configured on the broker; set authorizer.class.name, or store ACLs ahead of that with --zookeeper.")

// describeACLs answers with what this broker enforces, so that a command can wait until every broker has a change.
func (h *Handler) describeACLs(_ context.Context, _ *wire.Caller, request *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	if h.Authorizer == nil {
		return &kmsg.DescribeACLsResponse{ErrorCode: meta.ErrorCode(errNoAuthorizer), ErrorMessage: meta.ErrorMessage(errNoAuthorizer)}
	}
	return metaops.SelectACLs(h.Authorizer.ACLs(), request)
}

func (h *Handler) createACLs(ctx context.Context, _ *wire.Caller, request *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	if h.Authorizer == nil {
		return &kmsg.CreateACLsResponse{Results: refusalsOf[kmsg.CreateACLsResponseResult](request.Creations, errNoAuthorizer)}
	}
	ctx, cancel := h.withRequestTimeout(ctx, 0)
	defer cancel()
	response := h.metaops().CreateACLs(ctx, request)
	var changed []auth.Pattern
	for i, result := range response.Results {
		if result.ErrorCode == 0 {
			changed = append(changed, metaops.PatternOf(request.Creations[i]))
		}
	}
	h.enforceNow(ctx, changed)
	return response
}

func (h *Handler) deleteACLs(ctx context.Context, _ *wire.Caller, request *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	if h.Authorizer == nil {
		return &kmsg.DeleteACLsResponse{Results: refusalsOf[kmsg.DeleteACLsResponseResult](request.Filters, errNoAuthorizer)}
	}
	ctx, cancel := h.withRequestTimeout(ctx, 0)
	defer cancel()
	response := h.metaops().DeleteACLs(ctx, request)
	var changed []auth.Pattern
	for _, result := range response.Results {
		for _, acl := range result.MatchingACLs {
			changed = append(changed, auth.Pattern{Type: acl.ResourceType, Name: acl.ResourceName, Kind: acl.ResourcePatternType})
		}
	}
	h.enforceNow(ctx, changed)
	return response
}

// enforceNow lets the caller's next request meet its own change, ahead of the notice.
func (h *Handler) enforceNow(ctx context.Context, changed []auth.Pattern) {
	if err := h.Session().LoadACLs(ctx, h.Authorizer, slices.Compact(changed)); err != nil {
		h.Log.Warn("changed ACLs will take effect once ZooKeeper answers", "error", err)
	}
}

// describeAccess says what decides access besides the ACLs, so that a command can tell whom a change would lock out.
func (h *Handler) describeAccess(_ context.Context, caller *wire.Caller, request *wire.DocumentRequest) *wire.DocumentResponse {
	if h.Authorizer == nil {
		return request.Answer(nil, errNoAuthorizer)
	}
	return request.Answer(h.Authorizer.Standing(h.accessOf(caller).client, h.controllerClient.Load()), nil)
}
