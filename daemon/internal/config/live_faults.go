package config

import (
	"errors"
	"fmt"
	"slices"
)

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
