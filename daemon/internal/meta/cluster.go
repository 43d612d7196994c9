package meta

import (
	"cmp"
	"maps"
	"slices"
)

// Cluster is what the controller last said of brokers and partitions. It is
// immutable: With returns a successor that shares whatever did not change.
type Cluster struct {
	Controller BrokerID
	Brokers    []Broker // the live ones, by id

	topics     map[string]*Topic
	topicsByID map[TopicID]*Topic
}

// Topic is one topic of a Cluster.
type Topic struct {
	Name       string
	ID         TopicID
	Partitions []Partition // by index; there may be gaps while the topic is being created
}

// Partition is one partition of a Cluster. It keeps ids in the form that Metadata sends them in.
type Partition struct {
	Index       int32
	Leader      BrokerID
	LeaderEpoch LeaderEpoch
	Replicas    []int32
	ISR         []int32
	Offline     []int32
}

// LeaderOfDeleted is how UpdateMetadata says that a partition is gone.
const LeaderOfDeleted BrokerID = -2

// IsDeleted reports whether an update says that the partition's topic is being deleted on request.
// With NoLeaderEpoch it says only that the topic's znode has vanished.
func (p Partition) IsDeleted() bool {
	return p.Leader == LeaderOfDeleted && p.LeaderEpoch != NoLeaderEpoch
}

// Broker finds a live broker.
func (c *Cluster) Broker(id BrokerID) (Broker, bool) {
	i, found := slices.BinarySearchFunc(c.Brokers, id, func(b Broker, id BrokerID) int { return cmp.Compare(b.ID, id) })
	if !found {
		return Broker{}, false
	}
	return c.Brokers[i], true
}

// Topic finds a topic, or returns nil.
func (c *Cluster) Topic(name string) *Topic { return c.topics[name] }

// TopicByID finds a topic, or returns nil.
func (c *Cluster) TopicByID(id TopicID) *Topic { return c.topicsByID[id] }

// Topics lists every topic, by name.
func (c *Cluster) Topics() []*Topic {
	return slices.SortedFunc(maps.Values(c.topics), func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
}

// IDsGoneFrom lists the topic ids that a later snapshot no longer has.
func (c *Cluster) IDsGoneFrom(later *Cluster) (gone []TopicID) {
	for id := range c.topicsByID {
		if later.topicsByID[id] == nil {
			gone = append(gone, id)
		}
	}
	return gone
}

// Partition finds a partition.
func (c *Cluster) Partition(id PartitionID) (Partition, bool) {
	if topic := c.topics[id.Topic]; topic != nil {
		if i, found := findPartition(topic.Partitions, id.Index); found {
			return topic.Partitions[i], true
		}
	}
	return Partition{}, false
}

func findPartition(partitions []Partition, index int32) (int, bool) {
	return slices.BinarySearchFunc(partitions, index, func(p Partition, index int32) int { return cmp.Compare(p.Index, index) })
}

// With returns the cluster after an update. Each of changes holds only the partitions that changed, and may be kept.
func (c *Cluster) With(controller BrokerID, brokers []Broker, changes []Topic) *Cluster {
	next := &Cluster{Controller: controller, Brokers: slices.Clone(brokers), topics: c.topics, topicsByID: c.topicsByID}
	slices.SortFunc(next.Brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	if len(changes) == 0 {
		return next
	}
	next.topics = make(map[string]*Topic, len(c.topics)+len(changes))
	next.topicsByID = make(map[TopicID]*Topic, len(c.topics)+len(changes))
	maps.Copy(next.topics, c.topics)
	maps.Copy(next.topicsByID, c.topicsByID)
	for _, change := range changes {
		next.apply(change)
	}
	return next
}

func (c *Cluster) apply(change Topic) {
	topic := &Topic{Name: change.Name, ID: change.ID}
	var before []Partition
	if earlier := c.topics[change.Name]; earlier != nil {
		delete(c.topics, earlier.Name)
		delete(c.topicsByID, earlier.ID)
		if !earlier.ID.Conflicts(change.ID) {
			topic.ID = cmp.Or(change.ID, earlier.ID)
			before = earlier.Partitions
		}
	}
	topic.Partitions = withPartitions(before, change.Partitions)
	if len(topic.Partitions) > 0 {
		c.topics[topic.Name] = topic
		if !topic.ID.IsZero() {
			c.topicsByID[topic.ID] = topic
		}
	}
}

// withPartitions changes neither of its arguments, and may return the second.
func withPartitions(before, changed []Partition) []Partition {
	isGone := func(p Partition) bool { return p.Leader == LeaderOfDeleted }
	if slices.EqualFunc(before, changed, func(a, b Partition) bool { return a.Index == b.Index && !isGone(b) }) {
		return changed // as in a failover
	}
	byIndex := func(a, b Partition) int { return cmp.Compare(a.Index, b.Index) }
	if !slices.IsSortedFunc(changed, byIndex) {
		changed = slices.Clone(changed)
		slices.SortStableFunc(changed, byIndex)
	}
	after := append(make([]Partition, 0, max(len(before), len(changed))), before...)
	for _, partition := range changed {
		if i, found := findPartition(after, partition.Index); found {
			after[i] = partition
		} else {
			after = slices.Insert(after, i, partition)
		}
	}
	return slices.DeleteFunc(after, isGone)
}
