package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// findCoordinator is advertised because older librdkafka will not use lz4 otherwise.
func (h *Handler) findCoordinator(_ context.Context, _ *wire.Caller, request *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	response := kmsg.NewPtrFindCoordinatorResponse()
	response.NodeID, response.Port = int32(meta.NoBroker), -1
	response.ErrorCode = kerr.CoordinatorNotAvailable.Code
	response.ErrorMessage = new("This broker coordinates no groups or transactions; assign partitions by hand.")
	for _, key := range request.CoordinatorKeys {
		response.Coordinators = append(response.Coordinators, kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: response.NodeID, Port: response.Port, ErrorCode: response.ErrorCode, ErrorMessage: response.ErrorMessage,
		})
	}
	return response
}
