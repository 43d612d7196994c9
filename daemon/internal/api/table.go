package api

import (
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/controller"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/wire"
)

// Decoding may allocate 32 times a frame's size, so each request gets only as much room as it needs.
const (
	small = 64 << 10    // a few fields
	lists = 16 << 20    // an entry for each of very many partitions
	bulk  = math.MaxInt // as much as socket.request.max.bytes allows
)

const (
	fromClients = false
	fromBrokers = true
)

type endpoint struct {
	key            kmsg.Key
	oldest, newest int16
	frameBytesMax  int
	replication    bool
	permission     permission
	handle         handleFunc
}

type handleFunc func(*Handler, context.Context, *wire.Caller, kmsg.Request) (wire.Reply, error)

// table lists what works, up to the versions of Kafka 3.9. Produce before v3 does not work,
// but is listed because older librdkafka stops compressing otherwise.
func table() []endpoint {
	return []endpoint{
		{kmsg.Produce, 0, 11, bulk, fromClients, guarding(writeTopics), replying((*Handler).produce)},
		{kmsg.Fetch, 4, 17, lists, fromBrokers, guarding(readOrReplicate), replying((*Handler).fetch)},
		{kmsg.ListOffsets, 0, 9, lists, fromBrokers, guarding(describeOffsets), answering((*Handler).listOffsets)},
		{kmsg.Metadata, 0, 12, lists, fromClients, guarding(describeTopics), answering((*Handler).metadata)},
		{kmsg.LeaderAndISR, 0, 7, bulk, fromBrokers, onCluster(opClusterAction), replying((*Handler).leaderAndISR)},
		{kmsg.StopReplica, 0, 4, bulk, fromBrokers, onCluster(opClusterAction), answering((*Handler).stopReplica)},
		{kmsg.UpdateMetadata, 0, 8, bulk, fromBrokers, onCluster(opClusterAction), answering((*Handler).updateMetadata)},
		{kmsg.ControlledShutdown, 0, 3, small, fromBrokers, onCluster(opClusterAction), byController((*controller.Controller).ControlledShutdown)},
		{kmsg.OffsetCommit, 1, 9, lists, fromClients, guarding(readGroupAndTopics), answering((*Handler).offsetCommit)},
		{kmsg.OffsetFetch, 1, 9, lists, fromClients, guarding(describeGroupAndTopics), answering((*Handler).offsetFetch)},
		{kmsg.FindCoordinator, 0, 6, lists, fromClients, guarding(describeKeys), answering((*Handler).findCoordinator)},
		{kmsg.SASLHandshake, 0, 1, small, fromClients, anyone, answering((*Handler).saslHandshake)},
		{kmsg.JoinGroup, 0, 9, lists, fromClients, readGroup, awaiting((*Handler).joinGroup)},
		{kmsg.Heartbeat, 0, 4, small, fromClients, readGroup, answering((*Handler).heartbeat)},
		{kmsg.LeaveGroup, 0, 5, lists, fromClients, readGroup, answering((*Handler).leaveGroup)},
		{kmsg.SyncGroup, 0, 5, lists, fromClients, readGroup, awaiting((*Handler).syncGroup)},
		{kmsg.DescribeGroups, 0, 5, lists, fromClients, guarding(describeNamedGroups), answering((*Handler).describeGroups)},
		{kmsg.ListGroups, 0, 5, small, fromClients, guarding(describeClusterOrGroups), answering((*Handler).listGroups)},
		{kmsg.ApiVersions, 0, 4, small, fromClients, anyone, answering((*Handler).apiVersions)},
		{kmsg.CreateTopics, 0, 7, lists, fromClients, guarding(createOnClusterOrTopics), answering((*Handler).createTopics)},
		{kmsg.DeleteTopics, 0, 6, lists, fromClients, guarding(deleteOnTopics), answering((*Handler).deleteTopics)},
		{kmsg.DeleteRecords, 0, 2, lists, fromClients, guarding(deleteFromTopics), answering((*Handler).deleteRecords)},
		{kmsg.InitProducerID, 0, 5, small, fromClients, guarding(writeTransactionOrAnyTopic), answering((*Handler).initProducerID)},
		{kmsg.OffsetForLeaderEpoch, 0, 4, lists, fromBrokers, guarding(describeEpochs), answering((*Handler).offsetForLeaderEpoch)},
		{kmsg.AddPartitionsToTxn, 0, 5, lists, fromBrokers, guarding(writeTransactionAndTopics), answering((*Handler).addPartitionsToTxn)},
		{kmsg.AddOffsetsToTxn, 0, 4, small, fromClients, guarding(writeTransactionAndReadGroup), answering((*Handler).addOffsetsToTxn)},
		{kmsg.EndTxn, 0, 4, small, fromClients, guarding(writeTransaction), answering((*Handler).endTxn)},
		{kmsg.WriteTxnMarkers, 0, 1, lists, fromBrokers, guarding(alterOrActOnCluster), answering((*Handler).writeTxnMarkers)},
		{kmsg.TxnOffsetCommit, 0, 4, lists, fromClients, guarding(writeTransactionAndReadOffsets), answering((*Handler).txnOffsetCommit)},
		{kmsg.DescribeACLs, 1, 3, small, fromClients, onCluster(opDescribe), answering((*Handler).describeACLs)},
		{kmsg.CreateACLs, 1, 3, lists, fromClients, guarding(alterClusterToCreateACLs), answering((*Handler).createACLs)},
		{kmsg.DeleteACLs, 1, 3, lists, fromClients, guarding(alterClusterToDeleteACLs), answering((*Handler).deleteACLs)},
		{kmsg.DescribeConfigs, 0, 4, lists, fromClients, guarding(describeSettings), answering((*Handler).describeConfigs)},
		{kmsg.AlterConfigs, 0, 2, lists, fromClients, guarding(replaceSettings), byMetaops(metaops.Ops.AlterConfigs)},
		{kmsg.AlterReplicaLogDirs, 0, 2, lists, fromClients, guarding(alterClusterForDisks), answering((*Handler).alterReplicaLogDirs)},
		{kmsg.DescribeLogDirs, 0, 4, lists, fromClients, guarding(describeClusterForDisks), answering((*Handler).describeLogDirs)},
		{kmsg.SASLAuthenticate, 0, 2, small, fromClients, anyone, answering((*Handler).saslAuthenticate)},
		{kmsg.CreatePartitions, 0, 3, lists, fromClients, guarding(alterTopics), answering((*Handler).createPartitions)},
		{kmsg.DeleteGroups, 0, 2, lists, fromClients, guarding(deleteOnGroups), answering((*Handler).deleteGroups)},
		{kmsg.ElectLeaders, 0, 2, lists, fromClients, onCluster(opAlter), byController((*controller.Controller).ElectLeaders)},
		{kmsg.IncrementalAlterConfigs, 0, 1, lists, fromClients, guarding(alterSettings), answering((*Handler).incrementalAlterConfigs)},
		{kmsg.AlterPartitionAssignments, 0, 0, lists, fromClients, onCluster(opAlter), byController((*controller.Controller).AlterPartitionAssignments)},
		{kmsg.ListPartitionReassignments, 0, 0, lists, fromClients, onCluster(opDescribe), byController((*controller.Controller).ListPartitionReassignments)},
		{kmsg.DescribeClientQuotas, 0, 1, small, fromClients, onCluster(opDescribeConfigs), byMetaops(metaops.Ops.DescribeClientQuotas)},
		{kmsg.AlterClientQuotas, 0, 1, lists, fromClients, guarding(alterClusterForQuotas), byMetaops(metaops.Ops.AlterClientQuotas)},
		{kmsg.DescribeUserSCRAMCredentials, 0, 0, lists, fromClients, onCluster(opDescribe), byMetaops(metaops.Ops.DescribeUserSCRAMCredentials)},
		{kmsg.AlterUserSCRAMCredentials, 0, 0, lists, fromClients, guarding(alterClusterForUsers), byMetaops(metaops.Ops.AlterUserSCRAMCredentials)},
		{kmsg.OffsetDelete, 0, 0, lists, fromClients, guarding(deleteInGroupAndReadTopics), answering((*Handler).offsetDelete)},
		{kmsg.AlterPartition, 0, 3, lists, fromBrokers, onCluster(opClusterAction), byController((*controller.Controller).AlterPartition)},
		{kmsg.DescribeCluster, 0, 1, small, fromClients, guarding(describeBrokers), answering((*Handler).describeCluster)},
		{kmsg.DescribeProducers, 0, 0, lists, fromClients, guarding(readProducers), answering((*Handler).describeProducers)},
		{kmsg.DescribeTransactions, 0, 0, lists, fromClients, guarding(describeNamedTransactions), answering((*Handler).describeTransactions)},
		{kmsg.ListTransactions, 0, 1, lists, fromClients, guarding(describeListedTransactions), answering((*Handler).listTransactions)},
		{kmsg.AllocateProducerIDs, 0, 0, small, fromBrokers, onCluster(opClusterAction), byController((*controller.Controller).AllocateProducerIDs)},
		{wire.DescribeJobs, 0, 0, small, fromClients, onCluster(opDescribe), byMetaops(metaops.Ops.Document)},
		{wire.AlterJobs, 0, 0, bulk, fromClients, onCluster(opAlter), byMetaops(metaops.Ops.Document)},
		{wire.PreviewChanges, 0, 0, lists, fromClients, onCluster(opDescribe), byController((*controller.Controller).PreviewChanges)},
		{wire.DescribeEvents, 0, 0, small, fromClients, screened, answering((*Handler).describeEvents)},
		{wire.FetchEvents, 0, 0, small, fromBrokers, onCluster(opClusterAction), answering((*Handler).fetchEvents)},
		{wire.DescribeLoad, 0, 0, small, fromClients, guarding(describeClusterForLoad), answering((*Handler).describeLoad)},
		{wire.DescribeRecordTimes, 0, 0, lists, fromClients, screened, answering((*Handler).describeRecordTimes)},
		{wire.DescribeIntent, 0, 0, small, fromClients, onCluster(opDescribe), byMetaops(metaops.Ops.Document)},
		{wire.AlterIntent, 0, 0, small, fromClients, onCluster(opAlter), byMetaops(metaops.Ops.Document)},
		{wire.AlterBrokerStates, 0, 0, small, fromClients, onCluster(opAlter), byController((*controller.Controller).AlterBrokerStates)},
		{wire.DescribeBalancer, 0, 0, small, fromClients, onCluster(opDescribe), byController((*controller.Controller).DescribeBalancer)},
		{wire.DescribeDeletedTopics, 0, 0, small, fromClients, onCluster(opDescribe), byController((*controller.Controller).DescribeDeletedTopics)},
		{wire.AlterDeletedTopics, 0, 0, small, fromClients, onCluster(opAlter), byController((*controller.Controller).AlterDeletedTopics)},
		{wire.UndeleteLogs, 0, 0, small, fromBrokers, onCluster(opClusterAction), answering((*Handler).undeleteLogs)},
		{wire.DescribeOwners, 0, 0, small, fromClients, onCluster(opDescribe), byMetaops(metaops.Ops.Document)},
		{wire.AlterOwners, 0, 0, lists, fromClients, onCluster(opAlter), byMetaops(metaops.Ops.Document)},
		{wire.DescribeAccess, 0, 0, small, fromClients, onCluster(opDescribe), answering((*Handler).describeAccess)},
		{wire.ProbeBroker, 0, 0, small, fromBrokers, onCluster(opClusterAction), answering((*Handler).probeBroker)},
		{wire.FetchBackup, 0, 0, small, fromClients, onCluster(opClusterAction), answering((*Handler).fetchBackup)},
	}
}

// replying adapts a handler that shapes its own reply, or may close the connection.
func replying[Request kmsg.Request](handle func(*Handler, context.Context, *wire.Caller, Request) (wire.Reply, error)) handleFunc {
	return func(h *Handler, ctx context.Context, caller *wire.Caller, request kmsg.Request) (wire.Reply, error) {
		return handle(h, ctx, caller, request.(Request))
	}
}

// answering adapts a handler that always has a response.
func answering[Request kmsg.Request, Response kmsg.Response](answer func(*Handler, context.Context, *wire.Caller, Request) Response) handleFunc {
	return replying(func(h *Handler, ctx context.Context, caller *wire.Caller, request Request) (wire.Reply, error) {
		response := answer(h, ctx, caller, request)
		response.SetVersion(request.GetVersion())
		return wire.Reply{Response: response}, nil
	})
}

func byController[Request kmsg.Request, Response kmsg.Response](answer func(*controller.Controller, context.Context, Request) Response) handleFunc {
	return answering(func(h *Handler, ctx context.Context, _ *wire.Caller, request Request) Response {
		return answer(h.Controller, ctx, request)
	})
}

func byMetaops[Request kmsg.Request, Response kmsg.Response](answer func(metaops.Ops, context.Context, Request) Response) handleFunc {
	return answering(func(h *Handler, ctx context.Context, _ *wire.Caller, request Request) Response {
		ctx, cancel := h.withRequestTimeout(ctx, 0)
		defer cancel()
		return answer(h.metaops(), ctx, request)
	})
}

func (h *Handler) metaops() metaops.Ops {
	return metaops.Ops{Session: h.Session(), Defaults: h.Settings.Broker(), Local: h.Settings, Quotas: h.Quotas, Self: h.Self, TryListeners: h.TryListeners}
}

// withRequestTimeout bounds a wait for ZooKeeper by the request's timeout or, if it has none, by the broker's.
func (h *Handler) withRequestTimeout(ctx context.Context, timeoutMillis int32) (context.Context, context.CancelFunc) {
	if timeoutMillis <= 0 {
		return context.WithTimeout(ctx, h.Settings.Broker().RequestTimeout)
	}
	return context.WithTimeout(ctx, millis(timeoutMillis))
}
