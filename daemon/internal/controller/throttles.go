package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

var (
	throttledReplicaSettings = []string{rules.LeaderThrottledReplicas, rules.FollowerThrottledReplicas}
	throttledRateSettings    = []string{rules.LeaderThrottledRate, rules.FollowerThrottledRate}
)

// readThrottled reads what earlier controllers have throttled for jobs.
func (t *term) readThrottled(ctx context.Context) (map[job.Throttled]string, error) {
	names, nodes, err := t.session.ReadFolder(ctx, zkstore.ThrottlesPath)
	held := map[job.Throttled]string{}
	for i, node := range nodes {
		if record, err := zkstore.DecodeThrottleRecord(node.Data); err == nil {
			held[record.Throttled] = record.Digest
		} else {
			t.Log.Warn("leaving a throttle in place", "path", zkstore.ThrottlesPath+"/"+names[i], "error", err)
		}
	}
	return held, err
}

// throttledZnodes is a broker's or a topic's settings, and the record of what jobs have done to them.
type throttledZnodes struct {
	hold             job.Throttled
	settings, record zkclient.Node
}

// saveThrottles takes a broker's two throttles in turn, because they share a znode.
func (b *batch) saveThrottles(ctx context.Context, write decide.SaveThrottles) error {
	for _, logDirs := range []bool{false, true} {
		part := decide.SaveThrottles{
			Lift: slices.DeleteFunc(slices.Clone(write.Lift), func(lift decide.Lift) bool { return lift.LogDirs != logDirs }),
			Set:  slices.DeleteFunc(slices.Clone(write.Set), func(set decide.Throttle) bool { return set.LogDirs != logDirs }),
		}
		if len(part.Lift)+len(part.Set) == 0 {
			continue
		}
		if err := b.changeThrottles(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// changeThrottles commits what went before, because it builds on what it reads.
func (b *batch) changeThrottles(ctx context.Context, write decide.SaveThrottles) error {
	if err := b.flush(ctx); err != nil {
		return err
	}
	holds := meta.Map(write.Lift, func(lift decide.Lift) job.Throttled { return lift.Throttled })
	for _, throttle := range write.Set {
		holds = append(holds, throttle.Throttled)
	}
	settings, err := b.session.GetMany(ctx, meta.Map(holds, func(hold job.Throttled) string { return zkstore.ThrottledEntity(hold).Path() }))
	if err != nil {
		return err
	}
	records, err := b.session.GetMany(ctx, meta.Map(holds, zkstore.ThrottleRecordPath))
	if err != nil {
		return err
	}
	for i, hold := range holds {
		var ops []zkclient.Op
		if znodes := (throttledZnodes{hold, settings[i], records[i]}); i < len(write.Lift) {
			ops, err = znodes.lift(write.Lift[i].Restore)
		} else {
			ops, err = znodes.set(write.Set[i-len(write.Lift)])
		}
		if err != nil {
			b.Log.Error("cannot change a job's throttle", "path", zkstore.ThrottledEntity(hold).Path(), "error", err)
		}
		b.push(ops...)
	}
	return nil
}

func (z throttledZnodes) names() []string {
	if z.hold.Topic != "" {
		return throttledReplicaSettings
	}
	if z.hold.LogDirs {
		return []string{rules.LogDirThrottledRate}
	}
	return throttledRateSettings
}

// read returns the overrides, and the throttle's settings as they were before any job.
func (z throttledZnodes) read() (overrides, earlier map[string]string, err error) {
	if overrides, err = zkstore.DecodeConfig(z.settings.Data); err != nil {
		return nil, nil, err
	}
	if z.record.Exists {
		record, err := zkstore.DecodeThrottleRecord(z.record.Data)
		return overrides, record.Earlier, err
	}
	earlier = maps.Clone(overrides)
	maps.DeleteFunc(earlier, func(name, _ string) bool { return !slices.Contains(z.names(), name) })
	return overrides, earlier, nil
}

func (z throttledZnodes) write(overrides map[string]string, record zkclient.Op) []zkclient.Op {
	entity := zkstore.ThrottledEntity(z.hold)
	return []zkclient.Op{zkclient.Replace(entity.Path(), z.settings, zkstore.EncodeConfig(overrides)), zkstore.ConfigNotice(entity), record}
}

func (z throttledZnodes) set(throttle decide.Throttle) ([]zkclient.Op, error) {
	overrides, earlier, err := z.read()
	if err != nil {
		return nil, err
	}
	lists := [][]string{throttle.Leaders, throttle.Followers}
	for i, name := range z.names() {
		if z.hold.Topic != "" {
			overrides[name] = rules.JoinThrottled(slices.Concat(config.SplitList(earlier[name]), lists[i]))
		} else {
			overrides[name] = strconv.FormatInt(throttle.BytesPerSecond, 10)
		}
	}
	record := zkstore.EncodeThrottleRecord(zkstore.ThrottleRecord{Throttled: z.hold, Digest: throttle.Digest(), Earlier: earlier})
	return z.write(overrides, zkclient.Replace(zkstore.ThrottleRecordPath(z.hold), z.record, record)), nil
}

func (z throttledZnodes) lift(restore bool) ([]zkclient.Op, error) {
	if !z.record.Exists {
		return nil, nil
	}
	discard := zkclient.Delete(zkstore.ThrottleRecordPath(z.hold), z.record.Version)
	if !restore || !z.settings.Exists {
		return []zkclient.Op{discard}, nil
	}
	overrides, earlier, err := z.read()
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(overrides, func(name, _ string) bool { return slices.Contains(z.names(), name) })
	maps.Copy(overrides, earlier)
	return z.write(overrides, discard), nil
}

// unthrottle lifts the brokers' rates if the topic, which is being deleted, was throttled by something other than a job.
func (t *term) unthrottle(ctx context.Context, topic string, brokers []meta.BrokerID) error {
	if len(brokers) == 0 {
		return nil
	}
	overrides, err := t.session.EntityConfig(ctx, zkstore.TopicEntity(topic))
	if err != nil || !slices.ContainsFunc(throttledReplicaSettings, func(name string) bool { return overrides[name] != "" }) {
		return t.skipMalformed(err)
	}
	for _, id := range brokers {
		if err := t.skipMalformed(t.unthrottleBroker(ctx, zkstore.BrokerEntity(id))); err != nil {
			return err
		}
	}
	return nil
}

func (t *term) unthrottleBroker(ctx context.Context, broker zkstore.Entity) error {
	node, err := t.session.LookUp(ctx, broker.Path())
	if err != nil {
		return err
	}
	overrides, err := zkstore.DecodeConfig(node.Data)
	before := len(overrides)
	maps.DeleteFunc(overrides, func(name, _ string) bool { return slices.Contains(throttledRateSettings, name) })
	if len(overrides) == before {
		return err
	}
	return t.session.CommitFenced(ctx, t.fence, []zkclient.Op{zkclient.Replace(broker.Path(), node, zkstore.EncodeConfig(overrides)), zkstore.ConfigNotice(broker)})
}

func (t *term) skipMalformed(err error) error {
	if errors.Is(err, zkstore.ErrMalformed) {
		t.Log.Warn("leaving any throttle in place, because its settings are unreadable", "error", err)
		return nil
	}
	return err
}
