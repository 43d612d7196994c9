package preflight

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/zkstore"
)

func (t *takeover) checkTopics(ctx context.Context) error {
	listings, err := t.session.ChildrenOfMany(ctx, []string{zkstore.TopicsPath, zkstore.DeleteTopicsPath})
	if err != nil {
		return err
	}
	names, deleting := slices.Sorted(slices.Values(listings[0])), slices.Sorted(slices.Values(listings[1]))
	topics, unreadable, err := t.session.Topics(ctx, names)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(unreadable)) {
		t.blocker("unreadable-topic", fmt.Sprintf("topic %s would be offline: %v", name, unreadable[name]), "correct that znode with zookeeper-shell")
	}
	for _, name := range deleting {
		delete(topics, name)
	}
	names = slices.Sorted(maps.Keys(topics))
	overrides, err := t.session.GetMany(ctx, meta.Map(names, func(name string) string { return zkstore.TopicEntity(name).Path() }))
	if err != nil {
		return err
	}
	for i, name := range names {
		t.checkTopicSettings(name, overrides[i].Data)
		t.checkMinISR(name, topics[name])
	}
	for _, contradiction := range t.settings.Broker().TooFewReplicas(!slices.Contains(names, meta.OffsetsTopic)) {
		t.change("min-isr", contradiction, "change the file, and restart Kafka with it; Kafka 3.7 and later takes such writes, and Klamm refuses them")
	}
	if t.folders == nil || !t.hasID() { // which is a finding already
		return nil
	}
	return t.checkReplicas(ctx, names, topics)
}

func (t *takeover) checkMinISR(name string, topic zkstore.Topic) {
	minISR := t.settings.Topic(name).MinISR
	var fewest []meta.BrokerID
	for _, assignment := range topic.Partitions {
		if target := assignment.Target(); fewest == nil || len(target) < len(fewest) {
			fewest = target
		}
	}
	if fewest != nil && rules.UnderMinISR(minISR, fewest) {
		t.change("min-isr", fmt.Sprintf("topic %s has a replication factor of %d and min.insync.replicas=%d; Kafka 3.7 and later takes its writes with acks=all, and Klamm refuses them",
			name, len(fewest), minISR), "add replicas, or: "+t.alterTopic(name, fmt.Sprintf("--add-config min.insync.replicas=%d", len(fewest))))
	}
}

// checkReplicas holds the disks against the assignments.
func (t *takeover) checkReplicas(ctx context.Context, names []string, topics map[string]zkstore.Topic) error {
	var absent []meta.PartitionID
	unowned := maps.Clone(t.folders)
	for _, name := range names {
		var onDisk []meta.TopicID
		for index, assignment := range topics[name].Partitions {
			id := meta.PartitionID{Topic: name, Index: int32(index)}
			if !slices.Contains(assignment.Replicas, t.identity.Broker) {
				continue
			}
			delete(unowned, id)
			if dir, held := t.folders[id]; !held {
				absent = append(absent, id)
			} else if found := logformat.TopicIDIn(vfs.OS, filepath.Join(dir, id.String())); !found.IsZero() && !slices.Contains(onDisk, found) {
				onDisk = append(onDisk, found)
			}
		}
		t.checkTopicID(name, topics[name].ID, onDisk)
	}
	if len(unowned) > 0 {
		t.note("No topic assigns these folders to this broker. Klamm will keep them and not serve them: %s.",
			some(slices.SortedFunc(maps.Keys(unowned), meta.PartitionID.Compare)))
	}

	// A replica that is out of sync may simply be new. One that is in sync has been counted on to hold records.
	states, _, err := t.session.States(ctx, absent) // A state that cannot be read counts on nobody.
	absent = slices.DeleteFunc(absent, func(id meta.PartitionID) bool { return !slices.Contains(states[id].ISR, t.identity.Broker) })
	if len(absent) > 0 {
		t.blocker("missing-log", fmt.Sprintf("broker %d is in sync for these partitions, which are in none of log.dirs: %s", t.identity.Broker, some(absent)),
			"list every disk of Kafka's in log.dirs, and mount it; if the topic was created a moment ago, run preflight again")
	}
	return err
}

func (t *takeover) checkTopicID(name string, stored meta.TopicID, onDisk []meta.TopicID) {
	if len(onDisk) == 0 || len(onDisk) == 1 && onDisk[0] == stored {
		return
	}
	inZooKeeper := "the id " + stored.String()
	if stored.IsZero() {
		inZooKeeper = "no id, so that Kafka's next controller would make one up"
	}
	t.blocker("topic-id", fmt.Sprintf("the logs of topic %s have the id %s, and its znode has %s; Klamm serves no log whose id differs from the controller's",
		name, some(onDisk), inZooKeeper),
		fmt.Sprintf(`if all its replicas have one id in partition.metadata, put that into the znode %s as "topic_id" with zookeeper-shell, and restart the controller`,
			zkstore.TopicPath(name)))
}
