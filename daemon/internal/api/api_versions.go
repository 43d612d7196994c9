package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/wire"
)

func (h *Handler) apiVersions(_ context.Context, _ *wire.Caller, request *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	if request.Version > h.routes[kmsg.ApiVersions].newest {
		// Answered in version 0, the one form that every client can read.
		request.Version, response.ErrorCode = 0, kerr.UnsupportedVersion.Code
	}
	for _, route := range table() {
		if response.ErrorCode == 0 || route.key == kmsg.ApiVersions {
			response.ApiKeys = append(response.ApiKeys, kmsg.ApiVersionsResponseApiKey{
				ApiKey: int16(route.key), MinVersion: route.oldest, MaxVersion: route.newest,
			})
		}
	}
	return response
}
