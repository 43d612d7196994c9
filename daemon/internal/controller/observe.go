package controller

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

const uncleanSetting = "unclean.leader.election.enable"

// observe reads every path that has changed and tells the state.
//
// An operator's request may name a topic created a moment before it. ZooKeeper
// fires a watch before it shows anything later, so reading the requests first,
// then the cluster, and applying them last never finds such a topic unknown.
func (t *term) observe(ctx context.Context) error {
	t.collectDirty()
	requests, err := t.readRequests(ctx)
	if err != nil {
		return err
	}
	t.collectDirty()
	for _, step := range []func(context.Context) error{t.observeBrokerStates, t.observeISRChanges, t.observeBrokers, t.observeDiskFailures, t.observeTopics} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	t.state.DeletionsRequested(requests.deletions)
	if err := t.observeTopicSettings(ctx); err != nil {
		return err
	}
	t.followJobs(requests.jobs) // first, since they tell which entries of the plan were only listed
	if requests.plan != nil {
		t.followPlan(*requests.plan)
	}
	if requests.election.Exists {
		return t.electListed(ctx, requests.election)
	}
	return nil
}

func (t *term) collectDirty() {
	for _, path := range t.watcher.Take() {
		t.dirty[path] = true
	}
}

// takeDirty reports whether the path was dirty.
func (t *term) takeDirty(path string) bool {
	dirty := t.dirty[path]
	delete(t.dirty, path)
	return dirty
}

// takeDirtyUnder returns, in order, what follows the prefix in each dirty path that has it.
func (t *term) takeDirtyUnder(prefix string) []string {
	var names []string
	for path := range t.dirty {
		if name, found := strings.CutPrefix(path, prefix); found {
			names = append(names, name)
			delete(t.dirty, path)
		}
	}
	slices.Sort(names)
	return names
}

// adminRequests is whatever has changed under /admin and /klamm.
type adminRequests struct {
	deletions []decide.Deletion
	plan      *zkclient.Node // nil if unchanged
	election  zkclient.Node
	jobs      jobNews
}

func (t *term) readRequests(ctx context.Context) (requests adminRequests, err error) {
	if requests.jobs, err = t.readJobs(ctx); err != nil {
		return requests, err
	}
	if t.takeDirty(zkstore.DeleteTopicsPath) {
		if requests.deletions, err = t.readDeletions(ctx); err != nil {
			return requests, err
		}
	}
	if t.takeDirty(zkstore.ReassignPath) {
		plan, err := present(t.watcher.Get(ctx, zkstore.ReassignPath))
		if err != nil {
			return requests, err
		}
		requests.plan = &plan
	}
	if t.takeDirty(zkstore.PreferredElectionPath) {
		requests.election, err = present(t.watcher.Get(ctx, zkstore.PreferredElectionPath))
	}
	return requests, err
}

func (t *term) observeBrokers(ctx context.Context) error {
	if len(t.takeDirtyUnder(zkstore.BrokersPath)) == 0 {
		return nil
	}
	brokers, err := t.readBrokers(ctx)
	if err == nil {
		t.state.BrokersChanged(brokers)
	}
	return err
}

func (t *term) observeTopics(ctx context.Context) error {
	names := t.takeDirtyUnder(zkstore.TopicPath(""))
	var gone []string
	if t.takeDirty(zkstore.TopicsPath) {
		listed, err := t.children(ctx, zkstore.TopicsPath)
		if err != nil {
			return err
		}
		// Reading a topic that is gone would leave a watch for its return.
		names = slices.DeleteFunc(names, func(name string) bool {
			_, exists := slices.BinarySearch(listed, name)
			if !exists {
				gone = append(gone, name)
			}
			return !exists
		})
		names = append(names, slices.DeleteFunc(listed, func(name string) bool { return t.topicNames[name] })...)
		slices.Sort(names)
	}
	topics, absent, err := t.readTopics(ctx, slices.Compact(names), t.state.IsNew)
	if err != nil {
		return err
	}
	for _, name := range append(gone, absent...) {
		delete(t.topicNames, name)
		t.state.TopicVanished(name)
	}
	if slices.ContainsFunc(topics, func(topic decide.Topic) bool { return len(topic.States) > 0 }) {
		// A topic whose znode was put back or corrected has partitions already.
		elrStates, err := t.readELRStates(ctx)
		if err != nil {
			return err
		}
		t.addELRStates(topics, elrStates)
	}
	for _, topic := range topics {
		t.state.TopicChanged(topic)
	}
	return t.forgetDeletionsOf(ctx, topics)
}

// checkUnclean has the next turn read the topics' settings, and watch them from then on.
func (t *term) checkUnclean(topics []string) {
	for _, name := range topics {
		t.dirty[zkstore.TopicEntity(name).Path()] = true
	}
}

// observeTopicSettings goes to ZooKeeper, not to the broker's copy: that may
// lack a topic that it does not host, or lag behind a setting turned off.
func (t *term) observeTopicSettings(ctx context.Context) error {
	names := slices.DeleteFunc(t.takeDirtyUnder(zkstore.TopicEntity("").Path()), func(name string) bool { return !t.topicNames[name] })
	nodes, err := t.watcher.GetMany(ctx, meta.Map(names, func(name string) string { return zkstore.TopicEntity(name).Path() }))
	if err != nil {
		return err
	}
	for i, node := range nodes {
		allowed, err := t.allowsUnclean(node)
		if err != nil {
			t.Log.Warn("holding no unclean election, because the topic's settings are unreadable", "topic", names[i], "error", err)
		} else if allowed {
			t.state.AllowUnclean(names[i])
		}
	}
	return nil
}

func (t *term) allowsUnclean(node zkclient.Node) (bool, error) {
	overrides, err := zkstore.DecodeConfig(node.Data)
	if err != nil {
		return false, err
	}
	value, overridden := overrides[uncleanSetting]
	if !overridden {
		return t.Settings.Broker().TopicDefaults.UncleanElection, nil
	}
	settings, err := t.Settings.Broker().Topic(map[string]string{uncleanSetting: value})
	return err == nil && settings.UncleanElection, err
}

func (t *term) observeISRChanges(ctx context.Context) error {
	var partitions []meta.PartitionID
	err := t.takeNotices(ctx, zkstore.ISRChangesPath, func(data []byte) error {
		listed, err := zkstore.DecodePartitionList(data)
		partitions = append(partitions, slices.DeleteFunc(listed, func(id meta.PartitionID) bool { return !t.state.Knows(id) })...)
		return err
	})
	if err != nil || len(partitions) == 0 {
		return err
	}
	states, unreadable, err := t.session.States(ctx, partitions)
	if err != nil {
		return err
	}
	for _, id := range partitions {
		if leadership, found := states[id]; found {
			t.state.LeadershipRead(id, leadership)
		} else if err := unreadable[id]; err != nil {
			t.Log.Error("cannot read a partition's state", "partition", id.String(), "error", err)
		}
	}
	return nil
}

func (t *term) followPlan(node zkclient.Node) {
	if !node.Exists {
		t.state.PlanRemoved()
		return
	}
	targets, err := zkstore.DecodeReassignment(node.Data)
	if err != nil {
		t.Log.Warn("removing an unreadable request", "path", zkstore.ReassignPath, "error", err)
	}
	t.state.PlanChanged(targets, node.Version)
}

func (t *term) electListed(ctx context.Context, node zkclient.Node) error {
	partitions, err := zkstore.DecodePartitionList(node.Data)
	if err != nil {
		t.Log.Warn("removing an unreadable request", "path", zkstore.PreferredElectionPath, "error", err)
	}
	var refusals []string
	for _, id := range partitions {
		if err := t.state.ElectPreferred(id); err != nil && !errors.Is(err, kerr.ElectionNotNeeded) {
			refusals = append(refusals, "no preferred election: "+err.Error())
		}
	}
	logWarnings(t.Log, refusals)
	return t.consume(ctx, zkstore.PreferredElectionPath, node)
}

// consume removes a request's znode after the writes that answer it.
func (t *term) consume(ctx context.Context, path string, node zkclient.Node) error {
	exists, err := t.prune(ctx, path)
	if exists {
		t.consumed = append(t.consumed, zkclient.Delete(path, node.Version))
	}
	return err
}

// takeNotices reads the notices that brokers have left in a folder, and has the next commit remove them.
func (t *term) takeNotices(ctx context.Context, folder string, read func(data []byte) error) error {
	if !t.takeDirty(folder) {
		return nil
	}
	names, err := t.children(ctx, folder)
	if err != nil {
		return err
	}
	paths := meta.Map(names, func(name string) string { return folder + "/" + name })
	notices, err := t.session.GetMany(ctx, paths)
	for i, notice := range notices {
		if !notice.Exists {
			continue
		}
		if err := read(notice.Data); err != nil {
			t.Log.Warn("removing an unreadable notice", "path", paths[i], "error", err)
		}
		if err := t.consume(ctx, paths[i], notice); err != nil {
			return err
		}
	}
	return err
}

// observeDiskFailures takes in the notices that brokers leave when a log or a directory fails, fills or has room again (KIP-112).
func (t *term) observeDiskFailures(ctx context.Context) error {
	return t.takeNotices(ctx, zkstore.LogDirEventsPath, func(data []byte) error {
		broker, dirs, err := zkstore.DecodeLogDirEvent(data)
		if err == nil {
			t.Log.Info("asking a broker about its replicas, since its disks have changed", "broker", broker)
			t.state.DirsChanged(broker, dirs.Before, dirs.After)
			t.state.DisksChanged(broker)
		}
		return err
	})
}
