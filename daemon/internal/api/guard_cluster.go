package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/metaops"
)

// onCluster is the permission of a request that needs one operation on the cluster.
func onCluster(operation kmsg.ACLOperation) permission {
	return func(a access, request kmsg.Request) authorization {
		return refuseIf(request, a.needOnCluster(operation))
	}
}

// narrowOnCluster shows no operations to a caller that may not describe the cluster.
func (a access) narrowOnCluster(operations int32) int32 {
	if !a.mayOnCluster(opDescribe) {
		return min(operations, 0)
	}
	return a.narrow(operations, theCluster, auth.ClusterName)
}

// describeBrokers lets every client learn of the brokers, as Metadata does.
func describeBrokers(a access, _ *kmsg.DescribeClusterRequest) authorization {
	return thenAmend(authorization{}, func(response *kmsg.DescribeClusterResponse) {
		response.ClusterAuthorizedOperations = a.narrowOnCluster(response.ClusterAuthorizedOperations)
	})
}

// These need Alter on the cluster, and have no place for one error code.

func alterClusterToCreateACLs(a access, request *kmsg.CreateACLsRequest) authorization {
	err := a.needOnCluster(opAlter)
	return sift(request, &request.Creations, "Results", func(*kmsg.CreateACLsRequestCreation) error { return err })
}

func alterClusterToDeleteACLs(a access, request *kmsg.DeleteACLsRequest) authorization {
	err := a.needOnCluster(opAlter)
	return sift(request, &request.Filters, "Results", func(*kmsg.DeleteACLsRequestFilter) error { return err })
}

func alterClusterForUsers(a access, request *kmsg.AlterUserSCRAMCredentialsRequest) authorization {
	err := a.needOnCluster(opAlter)
	if err == nil {
		return authorization{}
	}
	users := meta.Map(request.Deletions, func(deletion kmsg.AlterUserSCRAMCredentialsRequestDeletion) string { return deletion.Name })
	for _, upsertion := range request.Upsertions {
		users = append(users, upsertion.Name)
	}
	slices.Sort(users)
	response := request.ResponseKind().(*kmsg.AlterUserSCRAMCredentialsResponse)
	response.Results = refusalsOf[kmsg.AlterUserSCRAMCredentialsResponseResult](slices.Compact(users), err)
	return refuseWith(response)
}

func alterClusterForQuotas(a access, request *kmsg.AlterClientQuotasRequest) authorization {
	err := a.needOnCluster(opAlterConfigs)
	if err == nil {
		return authorization{}
	}
	return refuseWith(metaops.AnswerQuotaChanges(request, func(kmsg.AlterClientQuotasRequestEntry) error { return err }))
}

func alterClusterForDisks(a access, request *kmsg.AlterReplicaLogDirsRequest) authorization {
	err := a.needForDisks(opAlter)
	if err == nil {
		return authorization{}
	}
	response := request.ResponseKind().(*kmsg.AlterReplicaLogDirsResponse)
	for _, dir := range request.Dirs {
		response.Topics = append(response.Topics, refusalsOf[kmsg.AlterReplicaLogDirsResponseTopic](dir.Topics, err)...)
	}
	return refuseWith(response)
}

func describeClusterForDisks(a access, request *kmsg.DescribeLogDirsRequest) authorization {
	return refuseIf(request, a.needForDisks(opDescribe))
}

// needForDisks lets brokers through, since the controller drives a job's moves between disks. It grants
// nothing new: with ClusterAction one can already have any replica deleted.
func (a access) needForDisks(operation kmsg.ACLOperation) error {
	if a.mayOnCluster(opClusterAction) {
		return nil
	}
	return a.needOnCluster(operation)
}
