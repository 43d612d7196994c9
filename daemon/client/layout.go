package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

// String spells the partition as Kafka does: orders-0.
func (p Partition) String() string { return p.Topic + "-" + strconv.Itoa(int(p.Index)) }

// Compare orders partitions by topic, then index.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Index, other.Index))
}

// Layout is the live brokers, and where some topics' partitions are, at one moment.
type Layout struct {
	ClusterID  string
	Controller int32    // -1 if there is none
	Brokers    []Broker // by id
	Topics     []Topic  // by name
	// States has the brokers, live or not, that are not Active. It is empty if one of Apache Kafka's answered.
	States map[int32]BrokerState
}

// Broker is a live broker.
type Broker struct {
	ID      int32
	Rack    string // empty if none
	Address string // as host:port
}

// Topic is a topic and where its partitions are.
type Topic struct {
	Name       string
	ID         string // empty if the cluster has given it none
	Internal   bool
	Partitions []Placement // by index
}

// Placement says which brokers hold a partition.
type Placement struct {
	Index    int32   `json:"partition"`
	Leader   int32   `json:"leader"` // -1 if there is none
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"`
}

// Layout reads the named topics, or all of them if topics is nil. A topic that does not
// exist is left out.
func (c *Cluster) Layout(ctx context.Context, topics []string) (*Layout, error) {
	response, err := c.Request(ctx, layoutRequest(topics))
	if err != nil {
		return nil, err
	}
	return layoutOf(response.(*kmsg.MetadataResponse))
}

// Live reports whether the broker is registered.
func (l *Layout) Live(broker int32) bool {
	_, found := slices.BinarySearchFunc(l.Brokers, broker, func(b Broker, id int32) int { return cmp.Compare(b.ID, id) })
	return found
}

// State is what the operator wants of a broker.
func (l *Layout) State(broker int32) BrokerState { return cmp.Or(l.States[broker], Active) }

// BrokerIDs lists the live brokers in order.
func (l *Layout) BrokerIDs() []int32 {
	return meta.Map(l.Brokers, func(broker Broker) int32 { return broker.ID })
}

// Topic finds a topic. The error matches kerr.UnknownTopicOrPartition.
func (l *Layout) Topic(name string) (Topic, error) {
	i, found := slices.BinarySearchFunc(l.Topics, name, func(t Topic, name string) int { return cmp.Compare(t.Name, name) })
	if !found {
		return Topic{}, meta.Refuse(kerr.UnknownTopicOrPartition, "topic %q does not exist; kafka-topics --list shows those that do", name)
	}
	return l.Topics[i], nil
}

// Placement finds a partition. The error names it, and matches kerr.UnknownTopicOrPartition.
func (l *Layout) Placement(partition Partition) (Placement, error) {
	topic, err := l.Topic(partition.Topic)
	if err != nil {
		return Placement{}, fmt.Errorf("%s: %w", partition, err)
	}
	i, found := slices.BinarySearchFunc(topic.Partitions, partition.Index, func(p Placement, index int32) int { return cmp.Compare(p.Index, index) })
	if !found {
		return Placement{}, meta.Refuse(kerr.UnknownTopicOrPartition, "%s: no such partition; the topic's are numbered 0 to %d", partition, len(topic.Partitions)-1)
	}
	return topic.Partitions[i], nil
}

func layoutRequest(topics []string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	wire.TagBrokerStates.Set(&request.UnknownTags)
	if topics != nil {
		request.Topics = []kmsg.MetadataRequestTopic{}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

func layoutOf(response *kmsg.MetadataResponse) (*Layout, error) {
	layout := &Layout{ClusterID: *cmp.Or(response.ClusterID, new("")), Controller: response.ControllerID}
	for _, broker := range response.Brokers {
		layout.Brokers = append(layout.Brokers, Broker{ID: broker.NodeID, Rack: *cmp.Or(broker.Rack, new("")), Address: meta.Endpoint{Host: broker.Host, Port: broker.Port}.Address()})
	}
	for id, state := range wire.BrokerStatesIn(response) {
		if layout.States == nil {
			layout.States = map[int32]BrokerState{}
		}
		layout.States[int32(id)] = BrokerState(state.String())
	}
	for _, described := range response.Topics {
		topic := Topic{Name: *cmp.Or(described.Topic, new("")), Internal: described.IsInternal}
		switch described.ErrorCode {
		case 0, kerr.LeaderNotAvailable.Code:
		case kerr.UnknownTopicOrPartition.Code, kerr.InvalidTopicException.Code:
			continue
		default:
			return nil, fmt.Errorf("topic %s: %w", topic.Name, Refusal(described.ErrorCode, nil))
		}
		if id := meta.TopicID(described.TopicID); !id.IsZero() {
			topic.ID = id.String()
		}
		for _, p := range described.Partitions {
			topic.Partitions = append(topic.Partitions, Placement{
				Index: p.Partition, Leader: p.Leader, Replicas: append([]int32{}, p.Replicas...), ISR: append([]int32{}, p.ISR...),
			})
		}
		slices.SortFunc(topic.Partitions, func(a, b Placement) int { return cmp.Compare(a.Index, b.Index) })
		layout.Topics = append(layout.Topics, topic)
	}
	slices.SortFunc(layout.Brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(layout.Topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	return layout, nil
}
