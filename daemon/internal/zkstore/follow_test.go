package zkstore

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"klamm/daemon/internal/zkclient"

	"golang.org/x/sync/errgroup"
)

// recordedOverrides keeps the setting "k" of each entity.
type recordedOverrides struct{ values sync.Map }

func (r *recordedOverrides) SetTopic(name string, overrides map[string]string) error {
	r.values.Store(name, overrides["k"])
	return nil
}

func (r *recordedOverrides) SetBroker(overrides map[string]string) error {
	return r.SetTopic("<self>", overrides)
}

func (r *recordedOverrides) SetClusterDefault(overrides map[string]string) error {
	return r.SetTopic("<default>", overrides)
}

func (r *recordedOverrides) has(name, want string) bool {
	got, _ := r.values.Load(name)
	return got == want
}

func setting(value string) []byte { return EncodeConfig(map[string]string{"k": value}) }

func TestFollowConfigs(t *testing.T) {
	ctx, session := newCluster(t)
	must(t, session.Commit(ctx, zkclient.Create(TopicEntity("old").Path(), setting("1")), zkclient.Create(TopicEntity("bad").Path(), []byte("junk")),
		zkclient.Create(DefaultBrokerEntity.Path(), setting("2"))))
	var live recordedOverrides
	loaded, ended := make(chan struct{}), make(chan error)
	go func() { ended <- session.FollowConfigs(ctx, 5, &live, func() { close(loaded) }) }()
	<-loaded
	equal(t, live.has("old", "1") && live.has("<default>", "2"), true)

	prefix := ConfigChangesPath + "/" + configNoticePrefix
	must(t, session.Commit(ctx,
		zkclient.CreateSequential(prefix, []byte("junk")),
		zkclient.Create(BrokerEntity(5).Path(), setting("mine")), ConfigNotice(BrokerEntity(5)),
		zkclient.Create(BrokerEntity(6).Path(), setting("theirs")), ConfigNotice(BrokerEntity(6)),
		zkclient.Set(TopicEntity("old").Path(), setting("3"), 0),
		zkclient.CreateSequential(prefix, []byte(`{"version":1,"entity_type":"topics","entity_name":"old"}`))))
	until(t, "the changes apply", func() bool { return live.has("old", "3") && live.has("<self>", "mine") })

	must(t, session.Commit(ctx, zkclient.Create(TopicEntity("new").Path(), setting("4"))))
	must(t, session.LoadTopicConfigs(ctx, &live, []string{"new"}))
	equal(t, live.has("new", "4") && live.has("<self>", "mine"), true)

	session.Close()
	wantError(t, <-ended, zkclient.ErrExpired)
}

func TestOnlyOldNoticesArePurged(t *testing.T) {
	ctx, session := newCluster(t)
	must(t, session.Commit(ctx, ConfigNotice(TopicEntity("a")), ConfigNotice(TopicEntity("b"))))
	follower := session.configChanges()
	follower.watcher = session.NewWatcher()
	seen, err := follower.listNotices(ctx)
	must(t, err)
	follower.seen = seen
	for _, step := range []struct {
		cutoff time.Duration
		left   int
	}{{-time.Hour, 2}, {time.Hour, 0}} {
		must(t, follower.purge(ctx, time.Now().Add(step.cutoff)))
		left, err := session.Children(ctx, ConfigChangesPath)
		must(t, err)
		equal(t, len(left), step.left)
	}
}

func TestConcurrentConfigUpdatesAllLand(t *testing.T) {
	const writerCount = 8
	ctx, session := newCluster(t)
	var writers errgroup.Group
	for i := range writerCount {
		writers.Go(func() error {
			return session.UpdateEntityConfig(ctx, DefaultBrokerEntity, func(current map[string]string) (map[string]string, error) {
				current[strconv.Itoa(i)] = "set"
				return current, nil
			})
		})
	}
	must(t, writers.Wait())
	overrides, err := session.EntityConfig(ctx, DefaultBrokerEntity)
	must(t, err)
	equal(t, len(overrides), writerCount)
	notices, err := session.Children(ctx, ConfigChangesPath)
	must(t, err)
	equal(t, len(notices), writerCount)
	equal(t, string(read(t, session, ConfigChangesPath+"/"+notices[0]).Data), `{"version":2,"entity_path":"brokers/<default>"}`)
}
