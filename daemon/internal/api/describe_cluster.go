package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/wire"
)

const endpointTypeBrokers = 1

// clusterOperations is what a client may do to the cluster where there are no ACLs.
var clusterOperations = operationBits(kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationClusterAction,
	kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationIdempotentWrite)

func operationBits(operations ...kmsg.ACLOperation) (bits int32) {
	for _, operation := range operations {
		bits |= 1 << operation
	}
	return bits
}

func (h *Handler) describeCluster(ctx context.Context, caller *wire.Caller, request *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	response := kmsg.NewPtrDescribeClusterResponse()
	if request.EndpointType != endpointTypeBrokers {
		response.ErrorCode = kerr.MismatchedEndpointType.Code
		response.ErrorMessage = new("This is a broker of a cluster on ZooKeeper, which has no controller endpoints; use --bootstrap-server.")
		return response
	}
	cluster := h.firstCluster(ctx)
	response.ClusterID, response.ControllerID = h.ClusterID, int32(cluster.Controller)
	for _, broker := range brokersOn(cluster, caller.Listener) {
		response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{
			NodeID: broker.NodeID, Host: broker.Host, Port: broker.Port, Rack: broker.Rack,
		})
	}
	if request.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = clusterOperations
	}
	return response
}
