package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Live is a running broker's settings: its file, with the overrides in
// ZooKeeper laid over it. Reads take no lock and do not allocate.
//
// The setters apply every good entry and report the rest: anyone may write to
// ZooKeeper, and one bad entry must not hide its neighbours. But no
// default stands in for a bad entry that says what to keep: see Topic.RetentionFaulty.
type Live struct {
	broker atomic.Pointer[Broker]
	topics sync.Map // name to *Topic, for the topics that have overrides
	// generation rises after every change, which tells handles to look again.
	// They hold no place in topics, so a deleted topic leaves nothing behind.
	generation atomic.Uint64

	writing     sync.Mutex
	changed     chan struct{} // closed, and replaced, with each new broker
	overrides   map[string]map[string]string
	toNormalise map[string]bool // topics
	// The sources whose retention settings could not be read.
	faultyTopics map[string]bool
	faultyLayers [layerCount]bool
}

// NewLive starts from the broker's file, with no overrides.
func NewLive(static *Broker) *Live {
	live := &Live{changed: make(chan struct{}), overrides: map[string]map[string]string{}, toNormalise: map[string]bool{}, faultyTopics: map[string]bool{}}
	live.broker.Store(static)
	return live
}

// Broker returns the broker's settings as they are now.
func (l *Live) Broker() *Broker { return l.broker.Load() }

// BrokerChanged returns a channel that is closed when the broker's settings may have changed. To miss no change, call it before Broker.
func (l *Live) BrokerChanged() <-chan struct{} {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.changed
}

// Topic returns the topic's settings as they are now.
func (l *Live) Topic(name string) *Topic {
	stored, _ := l.topics.Load(name)
	if topic, ok := stored.(*Topic); ok {
		return topic
	}
	return &l.Broker().TopicDefaults
}

// TopicHandle returns Topic for one name. It looks the name up only after a change.
func (l *Live) TopicHandle(name string) func() *Topic {
	type lookup struct {
		generation uint64
		topic      *Topic
	}
	var last atomic.Pointer[lookup]
	return func() *Topic {
		generation := l.generation.Load()
		if known := last.Load(); known != nil && known.generation == generation {
			return known.topic
		}
		topic := l.Topic(name)
		last.Store(&lookup{generation, topic})
		return topic
	}
}

// SetTopic replaces the topic's overrides. With none, the topic is forgotten.
func (l *Live) SetTopic(name string, overrides map[string]string) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if len(overrides) > 0 && !l.faultyTopics[name] && maps.Equal(overrides, l.overrides[name]) && !l.toNormalise[name] {
		return nil // Each batch of a throttled job reads them again, and their lists of replicas are long.
	}
	defer l.generation.Add(1)
	if delete(l.toNormalise, name); !maps.Equal(overrides, l.Broker().NormaliseTopic(overrides)) {
		l.toNormalise[name] = true
	}
	if len(overrides) == 0 {
		delete(l.overrides, name)
		delete(l.faultyTopics, name)
		l.topics.Delete(name)
		return nil
	}
	topic, good, err := l.Broker().siftTopic(overrides)
	l.overrides[name], l.faultyTopics[name] = good, lostRetention(overrides, good)
	l.publish(name, topic)
	if l.faultyTopics[name] {
		err = suspending(err)
	}
	if err != nil {
		return fmt.Errorf("ignoring settings of topic %s: %w", name, err)
	}
	return nil
}

func (l *Live) publish(name string, topic *Topic) {
	topic.RetentionFaulty = l.faultyTopics[name] || l.anyLayerFaulty()
	l.topics.Store(name, topic)
}

// SetBroker replaces the overrides that name this broker.
func (l *Live) SetBroker(overrides map[string]string) error {
	return l.setLayer(brokerLayer, overrides)
}

// SetClusterDefault replaces the overrides that hold for every broker.
func (l *Live) SetClusterDefault(overrides map[string]string) error {
	return l.setLayer(clusterLayer, overrides)
}

func (l *Live) setLayer(layer layer, overrides map[string]string) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	defer l.generation.Add(1)
	before, wasFaulty := l.Broker().layers[layer], l.faultyLayers[layer]
	broker, err := l.Broker().withLayer(layer, overrides)
	if l.faultyLayers[layer] = lostRetention(overrides, broker.layers[layer]); l.faultyLayers[layer] {
		err = suspending(err)
	}
	if maps.Equal(before, broker.layers[layer]) && wasFaulty == l.faultyLayers[layer] {
		l.publishBroker(broker) // No topic changes, but a key store may have, under the same name.
	} else {
		err = errors.Join(err, l.publishAll(broker))
	}
	if err != nil {
		return fmt.Errorf("ignoring broker settings found in ZooKeeper: %w", err)
	}
	return nil
}

// publishAll shares a new broker, and every topic as it is over that.
func (l *Live) publishAll(broker *Broker) (err error) {
	for name, good := range l.overrides {
		topic, _, topicErr := broker.siftTopic(good)
		err = errors.Join(err, topicErr)
		l.publish(name, topic)
	}
	l.publishBroker(broker)
	return err
}

func (l *Live) publishBroker(broker *Broker) {
	broker.TopicDefaults.RetentionFaulty = l.anyLayerFaulty()
	l.broker.Store(broker)
	close(l.changed)
	l.changed = make(chan struct{})
}

// HasTopicOverrides reports whether exactly these overrides are in force for the topic.
func (l *Live) HasTopicOverrides(name string, overrides map[string]string) bool {
	l.writing.Lock()
	defer l.writing.Unlock()
	return maps.Equal(l.overrides[name], overrides)
}

// TopicUnreadable keeps the topic's last overrides, and marks its retention as faulty until the next SetTopic.
// Like its two siblings, it returns the cause along with the consequence.
func (l *Live) TopicUnreadable(name string, cause error) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	defer l.generation.Add(1)
	topic, good, err := l.Broker().siftTopic(l.overrides[name])
	l.overrides[name], l.faultyTopics[name] = good, true
	l.publish(name, topic)
	return errors.Join(suspending(cause), err)
}

// BrokerUnreadable marks every topic's retention as faulty until the next SetBroker.
func (l *Live) BrokerUnreadable(cause error) error { return l.layerUnreadable(brokerLayer, cause) }

// ClusterDefaultUnreadable marks every topic's retention as faulty until the next SetClusterDefault.
func (l *Live) ClusterDefaultUnreadable(cause error) error {
	return l.layerUnreadable(clusterLayer, cause)
}

func (l *Live) layerUnreadable(layer layer, cause error) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	defer l.generation.Add(1)
	l.faultyLayers[layer] = true
	broker := *l.Broker()
	return errors.Join(suspending(cause), l.publishAll(&broker))
}

func (l *Live) anyLayerFaulty() bool { return slices.Contains(l.faultyLayers[:], true) }

// lostRetention reports whether an entry that says what to keep, by a topic's name for it or a broker's, is not among the good ones.
func lostRetention(entries, good map[string]string) bool {
	lost := func(name string) bool {
		_, set := entries[name]
		_, passed := good[name]
		return name != "" && set && !passed
	}
	return len(good) < len(entries) && slices.ContainsFunc(retentionSettings(new(Topic)), func(row setting) bool {
		return !row.inert && (lost(row.topic) || lost(row.name))
	})
}

func suspending(cause error) error {
	return fmt.Errorf("%w; retention and compaction are suspended until this is corrected", cause)
}
