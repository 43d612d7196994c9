package metaops

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

var (
	topicA     = resource{kmsg.ConfigResourceTypeTopic, "a"}
	broker0    = resource{kmsg.ConfigResourceTypeBroker, "0"}
	allBrokers = resource{kmsg.ConfigResourceTypeBroker, ""}
)

func (o Ops) overrides(t *testing.T, entity zkstore.Entity) string {
	t.Helper()
	overrides, err := o.Session.EntityConfig(t.Context(), entity)
	must(t, err)
	return fmt.Sprint(overrides)
}

// change takes edits such as "set flush.ms=1" and "delete flush.ms".
func (o Ops) change(t *testing.T, r resource, edits ...string) (int16, *string) {
	operations := map[string]kmsg.IncrementalAlterConfigOp{"set": 0, "delete": 1, "append": 2, "subtract": 3, "shuffle": 4}
	wanted := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
	for _, edit := range edits {
		operation, override, _ := strings.Cut(edit, " ")
		name, value := splitOverride(override)
		wanted.Configs = append(wanted.Configs, configEdit{Name: name, Op: operations[operation], Value: value})
	}
	answer := o.IncrementalAlterConfigs(t.Context(), &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{wanted}}).Resources[0]
	return answer.ErrorCode, answer.ErrorMessage
}

func (o Ops) mustChange(t *testing.T, r resource, edits ...string) {
	t.Helper()
	code, message := o.change(t, r, edits...)
	expect(t, code, message, nil, "")
}

func TestIncrementalAlterConfigs(t *testing.T) {
	o := cluster(t, "")
	o.mustCreate(t, counted("a", 1, 1, "flush.ms=1"))
	stored := func() string { return o.overrides(t, zkstore.TopicEntity("a")) }

	o.mustChange(t, topicA, "set segment.ms=2", "delete flush.ms", "append cleanup.policy=compact,delete")
	equal(t, stored(), "map[cleanup.policy:delete,compact segment.ms:2]")
	o.mustChange(t, topicA, "subtract cleanup.policy=delete")
	o.mustChange(t, topicA, "set segment.ms=2")
	o.mustChange(t, broker0, "set leader.replication.throttled.rate=5", "set replica.alter.log.dirs.io.max.bytes.per.second=1")
	o.mustChange(t, allBrokers, "append log.cleanup.policy=compact")
	equal(t, o.overrides(t, zkstore.DefaultBrokerEntity), "map[log.cleanup.policy:delete,compact]")

	for _, c := range []struct {
		resource resource
		edit     string
		code     *kerr.Error
		fragment string
	}{
		{topicA, "set segment.ms=0", kerr.InvalidConfig, "at least 1"},
		{topicA, "set segment.ms", kerr.InvalidConfig, "null"},
		{topicA, "append segment.ms=1", kerr.InvalidConfig, "not a list"},
		{topicA, "append cleanup.policy=shred", kerr.InvalidConfig, "shred"},
		{topicA, "shuffle segment.ms=1", kerr.InvalidRequest, "Operation 4"},
		{topicA, "delete compression.type", kerr.InvalidRequest, "more than once"},
		{resource{topicA.kind, "absent"}, "set flush.ms=1", kerr.UnknownTopicOrPartition, "absent"},
		{resource{topicA.kind, "../brokers/0"}, "set flush.ms=1", kerr.InvalidTopicException, ""},
		{resource{broker0.kind, "one"}, "set min.insync.replicas=1", kerr.InvalidRequest, "not a broker id"},
		{resource{kmsg.ConfigResourceTypeBrokerLogger, "0"}, "set root=INFO", kerr.InvalidRequest, "only topics and brokers"},
		{broker0, "set log.dirs=/a", kerr.InvalidRequest, "restart"},
		{broker0, "set log.retention.hours=1", kerr.InvalidRequest, "use log.retention.ms"},
		{broker0, "set ssl.key.password=x", kerr.InvalidRequest, "stored encrypted"},
	} {
		code, message := o.change(t, c.resource, "set compression.type=gzip", c.edit)
		expect(t, code, message, c.code, c.fragment)
	}
	equal(t, stored(), "map[cleanup.policy:compact segment.ms:2]")
	equal(t, len(strings.Fields(o.children(t, zkstore.ConfigChangesPath))), 4)
}

func TestAStoredFaultDoesNotBlockOtherChanges(t *testing.T) {
	o := cluster(t, "")
	o.mustCreate(t, counted("a", 1, 1))
	must(t, o.Session.Commit(t.Context(), zkclient.Set(topicConfigPath("a"), zkstore.EncodeConfig(map[string]string{"odd": "1"}), zkclient.AnyVersion)))
	o.mustChange(t, topicA, "set flush.ms=1")
	equal(t, o.overrides(t, zkstore.TopicEntity("a")), "map[flush.ms:1 odd:1]")
}

func TestConcurrentAppendsAllLand(t *testing.T) {
	const name, writerCount = "leader.replication.throttled.replicas", 8
	o := cluster(t, "")
	o.mustCreate(t, counted("a", 1, 1))
	var writers sync.WaitGroup
	for i := range writerCount {
		writers.Go(func() { o.mustChange(t, topicA, fmt.Sprintf("append %s=0:%d", name, i)) })
	}
	writers.Wait()
	overrides, err := o.Session.EntityConfig(t.Context(), zkstore.TopicEntity("a"))
	must(t, err)
	equal(t, len(config.SplitList(overrides[name])), writerCount)
}

func TestAlterConfigsReplacesEverything(t *testing.T) {
	o := cluster(t, "")
	o.mustCreate(t, counted("a", 1, 1, "flush.ms=1"))
	request := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
		ResourceType: topicA.kind, ResourceName: "a", Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "segment.ms", Value: new("2")}},
	}}}
	for i, want := range []string{"map[flush.ms:1]", "map[segment.ms:2]"} {
		request.ValidateOnly = i == 0
		answer := o.AlterConfigs(t.Context(), request).Resources[0]
		expect(t, answer.ErrorCode, answer.ErrorMessage, nil, "")
		equal(t, o.overrides(t, zkstore.TopicEntity("a")), want)
	}
}

func TestDescribeConfigs(t *testing.T) {
	outside := cluster(t, "")
	inside := outside.asBroker(t, map[string]string{"log.roll.hours": "1"})
	outside.mustCreate(t, counted("a", 1, 1, "flush.ms=1"))
	outside.mustChange(t, broker0, "set min.insync.replicas=3")
	outside.mustChange(t, allBrokers, "set min.insync.replicas=2")
	for _, c := range []struct {
		ops      Ops
		resource resource
		want     string
	}{
		{inside, topicA, "flush.ms=1 from 1, min.insync.replicas=3 from 2, segment.ms=3600000 from 4, "},
		{outside, topicA, "flush.ms=1 from 1, min.insync.replicas=2 from 3, segment.ms=604800000 from 5, "},
		{inside, broker0, "log.roll.hours=1 from 4, min.insync.replicas=3 from 2, "},
		{outside, broker0, "min.insync.replicas=3 from 2, "},
		{inside, allBrokers, "min.insync.replicas=2 from 3, "},
		{inside, resource{broker0.kind, "1"}, "This is broker 0; ask broker 1 for its own settings."},
		{inside, resource{topicA.kind, "absent"}, "Topic 'absent' does not exist."},
	} {
		for _, details := range []bool{false, true} {
			answer := c.ops.DescribeConfigs(t.Context(), &kmsg.DescribeConfigsRequest{
				IncludeSynonyms: details, IncludeDocumentation: details,
				Resources: []kmsg.DescribeConfigsRequestResource{{
					ResourceType: c.resource.kind, ResourceName: c.resource.name,
					ConfigNames: []string{"flush.ms", "min.insync.replicas", "segment.ms", "log.roll.hours"},
				}},
			}).Resources[0]
			got := ""
			if answer.ErrorMessage != nil {
				got = *answer.ErrorMessage
			}
			for _, entry := range answer.Configs {
				got += fmt.Sprintf("%s=%s from %d, ", entry.Name, *entry.Value, entry.Source)
				equal(t, entry.Documentation != nil, details)
				defaultInHours := entry.Name == "segment.ms" && entry.Source == kmsg.ConfigSourceDefaultConfig
				equal(t, len(entry.ConfigSynonyms) > 0, details && !defaultInHours)
			}
			equal(t, got, c.want)
		}
	}
}

func TestOnlyWhatKafkaParsesIsStored(t *testing.T) {
	outside := cluster(t, "")
	old := outside.asBroker(t, map[string]string{"inter.broker.protocol.version": "2.8"})
	must(t, outside.Session.PublishRelease(t.Context(), 0, "2.8", intent.Known{}))
	for i, o := range []Ops{outside, old} {
		name := fmt.Sprint("t", i)
		o.mustCreate(t, counted(name, 1, 1, "cleanup.policy=compact,", "message.format.version=3.0-IV1"))
		topic := resource{topicA.kind, name}
		o.mustChange(t, topic, "set min.cleanable.dirty.ratio=0.2_5", "set preallocate=TRUE\u00a0", "set leader.replication.throttled.replicas=0:1, ,0:2")
		equal(t, o.overrides(t, zkstore.TopicEntity(name)),
			"map[cleanup.policy:compact leader.replication.throttled.replicas:0:1,0:2 message.format.version:2.8-IV1 min.cleanable.dirty.ratio:0.25 preallocate:true]")

		for _, c := range []struct {
			resource       resource
			edit, fragment string
		}{
			{topic, "set compression.gzip.level=3", "came with Kafka 3.8, and inter.broker.protocol.version is 2.8"},
			{topic, "set message.format.version=2.9", "a version that Kafka has had"},
			{topic, "set message.format.version=2.8-IV2", "a version that Kafka has had"},
			{allBrokers, "set num.io.threads=many", "whole number"},
			{allBrokers, "set log.cleaner.threads=0", "at least 1"},
			{allBrokers, "set log.cleaner.dedupe.buffer.size=1048576", "more than 1 MiB"},
			{allBrokers, "set max.connections.per.ip=0", "nobody could connect"},
			{broker0, "set max.connections.per.ip.overrides=a/b:1", "neither a host's name"},
			{broker0, "set max.connections.per.ip.overrides=a", "HOST:COUNT"},
			{broker0, "set log.local.retention.ms=-1", "local disks"},
		} {
			code, message := o.change(t, c.resource, c.edit)
			want := kerr.InvalidRequest
			if c.resource.isTopic() {
				want = kerr.InvalidConfig
			}
			expect(t, code, message, want, c.fragment)
		}
	}
	old.mustChange(t, allBrokers, "set log.retention.ms=-5", "set max.connections.per.ip=0", "set max.connections.per.ip.overrides=[::1] : 5,,a:1")
	equal(t, old.overrides(t, zkstore.DefaultBrokerEntity), "map[log.retention.ms:-1 max.connections.per.ip:0 max.connections.per.ip.overrides:::1:5,a:1]")
	code, message := old.change(t, allBrokers, "delete max.connections.per.ip.overrides")
	expect(t, code, message, kerr.InvalidRequest, "nobody could connect")

	// The remedy. A broker that has gone no longer counts.
	must(t, outside.Session.PublishRelease(t.Context(), 7, "2.8", intent.Known{}))
	must(t, outside.Session.PublishRelease(t.Context(), 0, "3.8", intent.Known{}))
	outside.mustCreate(t, counted("a", 1, 1, "compression.gzip.level=3", "message.format.version=3.0-IV1"))
	equal(t, outside.overrides(t, zkstore.TopicEntity("a")), "map[compression.gzip.level:3 message.format.version:3.0-IV1]")
}

func TestWhatIsShownCanBeStoredAsItIs(t *testing.T) {
	outside := cluster(t, "")
	for _, release := range []string{"2.8", "3.0", "3.6", "3.9"} {
		o := outside.asBroker(t, map[string]string{"inter.broker.protocol.version": release})
		shown, copied := map[string]string{}, counted(release, 1, 1)
		for _, entry := range o.Defaults.DescribeTopic(nil) {
			shown[entry.Name] = *entry.Value
			copied.Configs = append(copied.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: entry.Name, Value: entry.Value})
		}
		o.mustCreate(t, copied)
		equal(t, o.overrides(t, zkstore.TopicEntity(release)), fmt.Sprint(shown))
	}
}

func TestWhatEarlierReleasesStoredIsReadAndRewritten(t *testing.T) {
	o := cluster(t, "").asBroker(t, nil)
	o.mustCreate(t, counted("a", 1, 1), counted("sound", 1, 1, "cleanup.policy=compact"))
	must(t, o.Session.Commit(t.Context(),
		zkclient.Set(topicConfigPath("a"), zkstore.EncodeConfig(map[string]string{"cleanup.policy": "compact,", "message.format.version": "9.9", "odd": " 1"}), zkclient.AnyVersion),
		zkclient.Create(topicConfigPath("deleted"), zkstore.EncodeConfig(map[string]string{"cleanup.policy": ",delete"})),
		zkclient.Create(zkstore.DefaultBrokerEntity.Path(), zkstore.EncodeConfig(map[string]string{"log.cleanup.policy": "delete,"}))))
	must(t, o.Session.LoadTopicConfigs(t.Context(), o.Local, []string{"a", "sound", "deleted"}))
	equal(t, o.Local.Topic("a").Compact && !o.Local.Topic("a").RetentionFaulty, true)

	for range 2 {
		must(t, o.NormaliseConfigs(t.Context()))
	}
	equal(t, o.overrides(t, zkstore.TopicEntity("a")), "map[cleanup.policy:compact message.format.version:3.0-IV1 odd: 1]")
	equal(t, o.overrides(t, zkstore.DefaultBrokerEntity), "map[log.cleanup.policy:delete]")
	equal(t, len(strings.Fields(o.children(t, zkstore.ConfigChangesPath))), 2)
}
