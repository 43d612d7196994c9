package zkstore

import (
	"context"
	"path"
	"strconv"

	"github.com/go-zookeeper/zk"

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
func PartitionPath(p meta.PartitionID) string {
	return PartitionsPath(p.Topic) + "/" + strconv.Itoa(int(p.Index))
}

// StatePath holds a partition's leader and ISR.
func StatePath(p meta.PartitionID) string { return PartitionPath(p) + "/state" }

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
func (s *Session) EnsureLayout(ctx context.Context) error { return s.ensure(ctx, layout) }

// ensure creates the empty znodes that are missing. Parents must come first.
func (s *Session) ensure(ctx context.Context, paths []string) error {
	for {
		nodes, err := s.GetMany(ctx, paths)
		if err != nil {
			return err
		}
		var creates []Op
		for i, node := range nodes {
			if !node.Exists {
				creates = append(creates, Create(paths[i], nil))
			}
		}
		if err := s.Commit(ctx, creates...); !lostRace(err) {
			return err
		}
	}
}

// createAbsolute creates an empty znode and its ancestors, unless they exist. It pays no heed to the chroot.
func (s *Session) createAbsolute(ctx context.Context, absolutePath string) error {
	create := func() error {
		_, err := persist(ctx, s, absolutePath, func() (string, error) {
			return s.conn.Create(absolutePath, nil, zk.FlagPersistent, s.aclFor("/"))
		})
		return ignore(err, ErrExists)
	}
	if err := create(); !isAny(err, ErrNoNode) {
		return err
	}
	if err := s.createAbsolute(ctx, path.Dir(absolutePath)); err != nil {
		return err
	}
	return create()
}
