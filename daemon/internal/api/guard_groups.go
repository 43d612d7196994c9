package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func describeKeys(a access, request *kmsg.FindCoordinatorRequest) authorization {
	kind := aGroup
	if request.CoordinatorType == transactionalKey {
		kind = aTransaction
	}
	v := sift(request, &request.CoordinatorKeys, "Coordinators", func(key *string) error { return a.need(opDescribe, kind, *key) })
	switch {
	case request.Version < findCoordinatorBatchVersion:
		return refuseIf(request, a.need(opDescribe, kind, request.CoordinatorKey))
	case v.refusal == nil && len(request.CoordinatorKeys) == 0: // or asking about nothing would create the internal topic
		return refuseWith(request.ResponseKind())
	}
	return v
}

// readGroup is the permission of a group's members.
func readGroup(a access, request kmsg.Request) authorization {
	var name string
	switch request := request.(type) {
	case *kmsg.JoinGroupRequest:
		name = request.Group
	case *kmsg.SyncGroupRequest:
		name = request.Group
	case *kmsg.HeartbeatRequest:
		name = request.Group
	default:
		name = request.(*kmsg.LeaveGroupRequest).Group
	}
	return refuseIf(request, a.need(opRead, aGroup, name))
}

func readGroupAndTopics(a access, request *kmsg.OffsetCommitRequest) authorization {
	if err := a.need(opRead, aGroup, request.Group); err != nil {
		return refuseIf(request, err)
	}
	return sift(request, &request.Topics, "Topics", func(t *kmsg.OffsetCommitRequestTopic) error { return a.need(opRead, aTopic, t.Topic) })
}

func deleteInGroupAndReadTopics(a access, request *kmsg.OffsetDeleteRequest) authorization {
	if err := a.need(opDelete, aGroup, request.Group); err != nil {
		return refuseIf(request, err)
	}
	return sift(request, &request.Topics, "Topics", func(t *kmsg.OffsetDeleteRequestTopic) error { return a.need(opRead, aTopic, t.Topic) })
}

// describeGroupAndTopics refuses the topics that were named, and leaves them out where all were asked for.
func describeGroupAndTopics(a access, request *kmsg.OffsetFetchRequest) authorization {
	if request.Version >= offsetFetchBatchVersion {
		return describeGroupsAndTopics(a, request)
	}
	if err := a.need(opDescribe, aGroup, request.Group); err != nil {
		return refuseIf(request, err)
	}
	v := sift(request, &request.Topics, "Topics", func(t *kmsg.OffsetFetchRequestTopic) error { return a.need(opDescribe, aTopic, t.Topic) })
	return thenAmend(v, func(response *kmsg.OffsetFetchResponse) {
		response.Topics = slices.DeleteFunc(response.Topics, func(t kmsg.OffsetFetchResponseTopic) bool { return !a.may(opDescribe, aTopic, t.Topic) })
	})
}

func describeGroupsAndTopics(a access, request *kmsg.OffsetFetchRequest) authorization {
	refused := map[string][]kmsg.OffsetFetchRequestGroupTopic{}
	v := sift(request, &request.Groups, "Groups", func(g *kmsg.OffsetFetchRequestGroup) error {
		if err := a.need(opDescribe, aGroup, g.Group); err != nil {
			g.Topics = nil
			return err
		}
		for _, topic := range g.Topics {
			if a.need(opDescribe, aTopic, topic.Topic) != nil {
				refused[g.Group] = append(refused[g.Group], topic)
			}
		}
		return nil
	})
	return thenAmend(v, func(response *kmsg.OffsetFetchResponse) {
		for i := range response.Groups {
			g := &response.Groups[i]
			g.Topics = slices.DeleteFunc(g.Topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool { return !a.may(opDescribe, aTopic, t.Topic) })
			g.Topics = append(g.Topics, refusalsOf[kmsg.OffsetFetchResponseGroupTopic](refused[g.Group], kerr.TopicAuthorizationFailed)...)
			delete(refused, g.Group)
		}
	})
}

func describeNamedGroups(a access, request *kmsg.DescribeGroupsRequest) authorization {
	v := sift(request, &request.Groups, "Groups", func(name *string) error { return a.need(opDescribe, aGroup, *name) })
	return thenAmend(v, func(response *kmsg.DescribeGroupsResponse) {
		for i := range response.Groups {
			g := &response.Groups[i]
			g.AuthorizedOperations = a.narrow(g.AuthorizedOperations, aGroup, g.Group)
		}
	})
}

func describeClusterOrGroups(a access, _ *kmsg.ListGroupsRequest) authorization {
	if a.mayOnCluster(opDescribe) {
		return authorization{}
	}
	return thenAmend(authorization{}, func(response *kmsg.ListGroupsResponse) {
		response.Groups = slices.DeleteFunc(response.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !a.may(opDescribe, aGroup, g.Group) })
	})
}

func deleteOnGroups(a access, request *kmsg.DeleteGroupsRequest) authorization {
	return sift(request, &request.Groups, "Groups", func(name *string) error { return a.need(opDelete, aGroup, *name) })
}
