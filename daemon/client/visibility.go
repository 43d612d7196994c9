package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

var errViewUnknown = meta.Refuse(kerr.ClusterAuthorizationFailed,
	"this client may not describe the cluster, so it cannot tell whether it sees every topic; allow it Describe on the cluster, or use --zookeeper")

// CheckAllTopicsVisible returns nil only if a Layout of all topics leaves none out. A broker silently leaves out those
// that the caller may not describe. If it does, the error matches kerr.TopicAuthorizationFailed, and if the caller
// may not find out, kerr.ClusterAuthorizationFailed. On Apache Kafka a hidden topic is noticed only if a live broker
// holds a replica, so each must answer, but for those that the caller knows to be silent.
func (c *Cluster) CheckAllTopicsVisible(ctx context.Context, silent ...int32) error {
	if c.ViaZooKeeper() {
		return nil
	}
	request := layoutRequest([]string{})
	wire.TagHiddenTopics.Set(&request.UnknownTags)
	answer, err := c.Request(ctx, request)
	if err != nil {
		return err
	}
	response := answer.(*kmsg.MetadataResponse)
	counts, told := wire.TagHiddenTopics.Get(&response.UnknownTags)
	brokers := meta.Map(response.Brokers, func(b kmsg.MetadataResponseBroker) int32 { return b.NodeID })
	var hidden int64
	if told && len(counts) > 0 {
		hidden = counts[0]
	} else if hidden, err = c.hiddenOnDisks(ctx, meta.Without(brokers, silent...)); err != nil {
		return err
	}
	switch {
	case hidden < 0:
		return errViewUnknown
	case hidden > 0:
		return meta.Refuse(kerr.TopicAuthorizationFailed, "this client may not describe %d of the cluster's topics, so it sees only a part; "+
			"allow it Describe on all topics, or use --zookeeper", hidden)
	}
	return nil
}

// hiddenOnDisks asks by name for the topics in the log directories, which are listed whatever the topics' ACLs.
func (c *Cluster) hiddenOnDisks(ctx context.Context, brokers []int32) (hidden int64, err error) {
	disks, silent := c.Disks(ctx, brokers)
	for _, broker := range brokers {
		if errors.Is(silent[broker], kerr.ClusterAuthorizationFailed) {
			return 0, errViewUnknown
		}
		if silent[broker] != nil {
			return 0, fmt.Errorf("cannot tell whether this client sees every topic: %w", silent[broker])
		}
	}
	names := []string{}
	for _, disk := range disks {
		for partition := range disk.SizeBytes {
			names = append(names, partition.Topic)
		}
	}
	answer, err := c.Request(ctx, layoutRequest(names))
	if err != nil {
		return 0, err
	}
	for _, topic := range answer.(*kmsg.MetadataResponse).Topics {
		if topic.ErrorCode == kerr.TopicAuthorizationFailed.Code {
			hidden++
		}
	}
	return hidden, nil
}
