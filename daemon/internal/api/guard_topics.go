package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// describeTopics refuses a topic in the same way whether or not it exists. Every client may learn of the brokers.
func describeTopics(a access, request *kmsg.MetadataRequest) authorization {
	mayCreate := request.AllowAutoTopicCreation || request.Version < metadataAutoCreateFlagVersion
	v := sift(request, &request.Topics, "Topics", func(t *kmsg.MetadataRequestTopic) error {
		switch name, known := a.topicName(t.Topic, t.TopicID); {
		case !known:
			return nil
		case meta.IsInternalTopic(name) && mayCreate && a.View.Cluster().Topic(name) == nil && !a.mayOnCluster(opCreate):
			// These do not pass through createTopicsFor.
			return cmp.Or(a.need(opDescribe, aTopic, name), a.need(opCreate, aTopic, name))
		default:
			return a.need(opDescribe, aTopic, name)
		}
	})
	noneLeft := v.refusal != nil
	v.refusal = nil
	return thenAmend(v, func(response *kmsg.MetadataResponse) {
		response.Topics = slices.DeleteFunc(response.Topics, func(t kmsg.MetadataResponseTopic) bool {
			return noneLeft || t.ErrorCode == 0 && !a.may(opDescribe, aTopic, *t.Topic)
		})
		for i := range response.Topics {
			if topic := &response.Topics[i]; topic.ErrorCode == 0 {
				topic.AuthorizedOperations = a.narrow(topic.AuthorizedOperations, aTopic, *topic.Topic)
			}
		}
		response.AuthorizedOperations = a.narrowOnCluster(response.AuthorizedOperations)
		if _, asked := wire.TagHiddenTopics.Get(&request.UnknownTags); asked {
			wire.TagHiddenTopics.Set(&response.UnknownTags, a.hiddenTopics())
		}
	})
}

// hiddenTopics is told only to those who could count the topics with DescribeLogDirs.
func (a access) hiddenTopics() (count int64) {
	if !a.mayOnCluster(opDescribe) {
		return -1
	}
	for _, topic := range a.View.Cluster().Topics() {
		if !a.may(opDescribe, aTopic, topic.Name) {
			count++
		}
	}
	return count
}

// topicName names a topic that a request gives by name or by id. It is false for an id that this broker does not know.
func (a access) topicName(name *string, id meta.TopicID) (_ string, known bool) {
	if name != nil && (*name != "" || id.IsZero()) {
		return *name, true
	}
	if topic := a.View.Cluster().TopicByID(id); topic != nil {
		return topic.Name, true
	}
	return "", false
}

func createOnClusterOrTopics(a access, request *kmsg.CreateTopicsRequest) (v authorization) {
	if !a.mayOnCluster(opCreate) {
		v = sift(request, &request.Topics, "Topics", func(t *kmsg.CreateTopicsRequestTopic) error { return a.need(opCreate, aTopic, t.Topic) })
	}
	return thenAmend(v, func(response *kmsg.CreateTopicsResponse) {
		for i := range response.Topics {
			if topic := &response.Topics[i]; topic.ErrorCode == 0 && !a.may(opDescribeConfigs, aTopic, topic.Topic) {
				topic.Configs, topic.NumPartitions, topic.ReplicationFactor = nil, -1, -1
				topic.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
			}
		}
	})
}

// createTopicsFor creates topics on first use, as if the caller had asked for that.
func (h *Handler) createTopicsFor(ctx context.Context, caller *wire.Caller, request *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	reply, _ := h.guarded(ctx, caller, request, guarding(createOnClusterOrTopics), answering((*Handler).createTopics)) // neither fails
	return reply.Response.(*kmsg.CreateTopicsResponse)
}

func deleteOnTopics(a access, request *kmsg.DeleteTopicsRequest) authorization {
	for _, name := range request.TopicNames { // of the versions before ids
		request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	request.TopicNames = nil
	return sift(request, &request.Topics, "Topics", func(t *kmsg.DeleteTopicsRequestTopic) error {
		name, known := a.topicName(t.Topic, t.TopicID)
		switch {
		case t.Topic != nil && !meta.TopicID(t.TopicID).IsZero():
			return meta.Refuse(kerr.InvalidRequest, "Give a topic's name or its id, not both.")
		case !known: // ZooKeeper may know it, but then its name was never checked
			return kerr.UnknownTopicID
		}
		return cmp.Or(a.need(opDelete, aTopic, name), a.need(opDescribe, aTopic, name))
	})
}

func alterTopics(a access, request *kmsg.CreatePartitionsRequest) authorization {
	return sift(request, &request.Topics, "Topics", func(t *kmsg.CreatePartitionsRequestTopic) error { return a.need(opAlter, aTopic, t.Topic) })
}

func (a access) needOnSettings(operation kmsg.ACLOperation, kind kmsg.ConfigResourceType, name string) error {
	if kind == kmsg.ConfigResourceTypeTopic {
		return a.need(operation, aTopic, name)
	}
	return a.needOnCluster(operation)
}

func describeSettings(a access, request *kmsg.DescribeConfigsRequest) authorization {
	return sift(request, &request.Resources, "Resources", func(r *kmsg.DescribeConfigsRequestResource) error {
		return a.needOnSettings(opDescribeConfigs, r.ResourceType, r.ResourceName)
	})
}

func replaceSettings(a access, request *kmsg.AlterConfigsRequest) authorization {
	return sift(request, &request.Resources, "Resources", func(r *kmsg.AlterConfigsRequestResource) error {
		return a.needOnSettings(opAlterConfigs, r.ResourceType, r.ResourceName)
	})
}

func alterSettings(a access, request *kmsg.IncrementalAlterConfigsRequest) authorization {
	return sift(request, &request.Resources, "Resources", func(r *kmsg.IncrementalAlterConfigsRequestResource) error {
		return a.needOnSettings(opAlterConfigs, r.ResourceType, r.ResourceName)
	})
}
