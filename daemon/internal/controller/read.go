package controller

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

func (t *term) readSnapshot(ctx context.Context) (snapshot decide.Snapshot, err error) {
	// Deletions come first, so that every topic they name is among those read.
	if snapshot.Deletions, err = t.readDeletions(ctx); err != nil {
		return snapshot, err
	}
	names, err := t.children(ctx, zkstore.TopicsPath)
	if err != nil {
		return snapshot, err
	}
	if snapshot.Topics, _, err = t.readTopics(ctx, names, func(string, int64) bool { return true }); err != nil {
		return snapshot, err
	}
	if snapshot.Incarnations, err = t.session.Incarnations(ctx); err != nil {
		return snapshot, err
	}
	elrStates, err := t.readELRStates(ctx)
	if err != nil {
		return snapshot, err
	}
	t.addELRStates(snapshot.Topics, elrStates)
	if err := t.readDeletionRecords(ctx); err != nil {
		return snapshot, err
	}
	if err := t.forgetDeletionsOf(ctx, snapshot.Topics); err != nil {
		return snapshot, err
	}
	if snapshot.States, err = t.readBrokerStates(ctx); err != nil {
		return snapshot, err
	}
	// Brokers come last, so that the view of who is alive is the freshest.
	snapshot.Brokers, err = t.readBrokers(ctx)
	return snapshot, err
}

// children lists and watches a folder, which is empty if someone has removed it.
func (t *term) children(ctx context.Context, path string) ([]string, error) {
	names, err := t.watcher.Children(ctx, path)
	return names, zkclient.Ignore(err, zkclient.ErrNoNode)
}

func (t *term) readDeletions(ctx context.Context) ([]decide.Deletion, error) {
	names, err := t.children(ctx, zkstore.DeleteTopicsPath)
	if err != nil {
		return nil, err
	}
	nodes, err := t.session.GetMany(ctx, meta.Map(names, zkstore.DeleteTopicPath))
	var deletions []decide.Deletion
	for i, node := range nodes {
		if node.Exists {
			deletions = append(deletions, decide.Deletion{Name: names[i], Created: node.Created})
		}
	}
	return deletions, err
}

func (t *term) readBrokers(ctx context.Context) ([]meta.Broker, error) {
	names, err := t.children(ctx, zkstore.BrokersPath)
	if err != nil {
		return nil, err
	}
	var ids []meta.BrokerID
	for _, name := range names {
		if id, err := strconv.ParseUint(name, 10, 31); err == nil && strconv.FormatUint(id, 10) == name {
			ids = append(ids, meta.BrokerID(id))
		} else {
			t.Log.Warn("ignoring a znode that is not named by a broker id", "path", zkstore.BrokersPath+"/"+name)
		}
	}
	nodes, err := t.watcher.GetMany(ctx, meta.Map(ids, zkstore.BrokerPath))
	if err != nil {
		return nil, err
	}
	var brokers []meta.Broker
	for i, node := range nodes {
		if !node.Exists {
			continue
		}
		switch broker, err := t.identify(ctx, ids[i], node); {
		case err == nil:
			brokers = append(brokers, broker)
		case errors.Is(err, zkstore.ErrMalformed):
			t.Log.Warn("ignoring a broker's registration", "broker", ids[i], "error", err)
		case !errors.Is(err, zkclient.ErrNoNode):
			return nil, err
		}
	}
	return brokers, nil
}

// identify completes a registration with its incarnation, which is read only once.
func (t *term) identify(ctx context.Context, id meta.BrokerID, registration zkclient.Node) (meta.Broker, error) {
	broker, err := zkstore.DecodeBroker(id, registration)
	if err != nil {
		return broker, err
	}
	if known := t.senders[id]; known != nil && known.to.Epoch == broker.Epoch {
		broker.Incarnation = known.to.Incarnation
		return broker, nil
	}
	presence, err := t.session.PresenceOf(ctx, zkstore.BrokerPath(id), registration)
	broker.Incarnation = presence.Incarnation
	return broker, err
}

// readTopics reads and watches topics, with the partition states of those that are new.
func (t *term) readTopics(ctx context.Context, names []string, isNew func(name string, created int64) bool) (topics []decide.Topic, absent []string, err error) {
	nodes, err := t.watcher.GetMany(ctx, meta.Map(names, zkstore.TopicPath))
	if err != nil {
		return nil, nil, err
	}
	topics = make([]decide.Topic, 0, len(names))
	var fresh []*decide.Topic
	for i, node := range nodes {
		name := names[i]
		if !node.Exists {
			absent = append(absent, name)
			continue
		}
		t.topicNames[name] = true
		if err := meta.CheckTopicName(name); err != nil {
			t.Log.Warn("ignoring a topic's znode", "topic", name, "error", err)
			continue
		}
		decoded, err := zkstore.DecodeTopic(node)
		if errors.Is(err, zkstore.ErrReturning) {
			t.keeping.resume(name)
		} else if err != nil {
			t.Log.Warn("ignoring a topic's znode", "topic", name, "error", err)
		}
		topics = append(topics, decide.Topic{
			Name: name, ID: decoded.ID, SpareID: spareID(name, node),
			Created: node.Created, Version: node.Version, Assignments: decoded.Partitions,
		})
		if isNew(name, node.Created) {
			fresh = append(fresh, &topics[len(topics)-1])
		}
	}
	// Their min.insync.replicas is needed here even if no replica is.
	if len(fresh) > 0 {
		if err := t.session.LoadTopicConfigs(ctx, t.Settings, meta.Map(fresh, func(topic *decide.Topic) string { return topic.Name })); err != nil {
			return nil, nil, err
		}
	}
	return topics, absent, t.readStates(ctx, fresh)
}

// spareID is the same for every controller that reads the znode, and differs for every other znode of any cluster.
func spareID(name string, node zkclient.Node) meta.TopicID {
	return meta.DeriveTopicID(fmt.Sprint(name, " ", node.Created, " ", node.CreatedAt.UnixMilli()))
}

func (t *term) readStates(ctx context.Context, topics []*decide.Topic) error {
	// A topic that was just created has no folder of partitions, which saves a read for each.
	folders, err := t.session.GetMany(ctx, meta.Map(topics, func(topic *decide.Topic) string { return zkstore.PartitionsPath(topic.Name) }))
	if err != nil {
		return err
	}
	var paths []string
	for i, topic := range topics {
		if folders[i].Exists {
			topic.States = make([]decide.SavedState, len(topic.Assignments))
			for index := range topic.States {
				paths = append(paths, zkstore.StatePath(meta.PartitionID{Topic: topic.Name, Index: int32(index)}))
			}
		}
	}
	nodes, err := t.session.GetMany(ctx, paths)
	if err != nil {
		return err
	}
	next, decoder := 0, zkstore.StateDecoder{}
	for _, topic := range topics {
		for index := range topic.States {
			if node := nodes[next]; node.Exists {
				leadership, err := decoder.Decode(node)
				if err != nil {
					t.Log.Error("cannot read a partition's state", "path", paths[next], "error", err)
				}
				topic.States[index] = decide.SavedState{Leadership: leadership, Written: node.Modified, Damaged: err != nil}
			}
			next++
		}
	}
	return nil
}
