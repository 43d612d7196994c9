package zkstore

import (
	"context"
	"strconv"
	"strings"

	"klamm/daemon/internal/meta"
)

// Kafka's fixed paths, below the chroot.
const (
	BrokersPath           = "/brokers/ids"
	TopicsPath            = "/brokers/topics"
	ControllerPath        = "/controller"
	ControllerEpochPath   = "/controller_epoch"
	DeleteTopicsPath      = "/admin/delete_topics"
	ReassignPath          = "/admin/reassign_partitions"
	PreferredElectionPath = "/admin/preferred_replica_election"
	ISRChangesPath        = "/isr_change_notification"
	LogDirEventsPath      = "/log_dir_event_notification"
	ConfigChangesPath     = "/config/changes"

	configPath          = "/config"
	topicConfigsPath    = "/config/topics"
	brokerSequencePath  = "/brokers/seqid"
	clusterIDPath       = "/cluster/id"
	featuresPath        = "/feature"
	producerIDBlockPath = "/latest_producer_id_block"
)

// BrokerPath is a live broker's registration.
func BrokerPath(id meta.BrokerID) string { return BrokersPath + "/" + strconv.Itoa(int(id)) }

// TopicPath holds a topic's id and assignment.
func TopicPath(topic string) string { return TopicsPath + "/" + topic }

// PartitionsPath is the empty parent of a topic's PartitionPaths.
func PartitionsPath(topic string) string { return TopicPath(topic) + "/partitions" }

// PartitionPath is the empty parent of a StatePath.
func PartitionPath(p meta.PartitionID) string { return strings.TrimSuffix(StatePath(p), "/state") }

// StatePath holds a partition's leader and ISR. It is built in one piece, since a failover needs very many.
func StatePath(p meta.PartitionID) string {
	return TopicsPath + "/" + p.Topic + "/partitions/" + strconv.Itoa(int(p.Index)) + "/state"
}

// DeleteTopicPath asks the controller to delete a topic.
func DeleteTopicPath(topic string) string { return DeleteTopicsPath + "/" + topic }

// layout is what every Kafka broker creates as it starts, parents first.
var layout = []string{
	"/admin", DeleteTopicsPath,
	"/brokers", BrokersPath, TopicsPath, brokerSequencePath,
	configPath, ConfigChangesPath, topicConfigsPath, "/config/brokers", "/config/clients", "/config/users", "/config/ips",
	"/consumers", ISRChangesPath, LogDirEventsPath, producerIDBlockPath,
}

// EnsureLayout creates whichever of the permanent znodes are missing.
func (s *Session) EnsureLayout(ctx context.Context) error { return s.Ensure(ctx, layout...) }
