package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"klamm/daemon/internal/meta"
)

// entries reads "name=value name=value".
func entries(text string) map[string]string {
	properties := map[string]string{}
	for _, entry := range strings.Fields(text) {
		name, value, _ := strings.Cut(entry, "=")
		properties[name] = value
	}
	return properties
}

func mustParse(t testing.TB, text string) *Broker {
	t.Helper()
	b, err := Parse(entries(text))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func wantFault(t *testing.T, err error, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if err == nil || !strings.Contains(err.Error(), fragment) {
			t.Errorf("got %v, want an error with %q", err, fragment)
		}
	}
}

func TestValuesAndSynonyms(t *testing.T) {
	relative, err := filepath.Abs("data")
	if err != nil {
		t.Fatal(err)
	}
	id := func(b *Broker) any { return b.ID }
	retention := func(b *Broker) any { return b.TopicDefaults.Retention }
	dirs := func(b *Broker) any { return b.LogDirs }
	protocol := func(b *Broker) any { return b.InterBrokerProtocol }
	flush := func(b *Broker) any { return b.TopicDefaults.FlushInterval }
	endpoints := func(b *Broker) any { return fmt.Sprint(b.Listeners, b.AdvertisedListeners) }
	for _, c := range []struct {
		file string
		get  func(*Broker) any
		want any
	}{
		{"", id, meta.NoBroker},
		{"node.id=7", id, 7},
		{"broker.id=5000 broker.id.generation.enable=FALSE", id, 5000},
		{"", retention, 168 * time.Hour},
		{"log.retention.hours=2", retention, 2 * time.Hour},
		{"log.retention.hours=2 log.retention.minutes=3", retention, 3 * time.Minute},
		{"log.retention.hours=2 log.retention.minutes=3 log.retention.ms=4", retention, 4 * time.Millisecond},
		{"log.retention.hours=-1", retention, Forever},
		{"log.retention.hours=2147483647", retention, Forever},
		{"", flush, Forever},
		{"log.flush.scheduler.interval.ms=50", flush, 50 * time.Millisecond},
		{"", dirs, []string{"/tmp/kafka-logs"}},
		{"log.dir=/a", dirs, []string{"/a"}},
		{"log.dir=/a log.dirs=/b/,data,", dirs, []string{"/b", relative}},
		{"", protocol, Kafka39},
		{"inter.broker.protocol.version=2.8-IV1", protocol, Kafka28},
		{"inter.broker.protocol.version=3.0.2", protocol, Kafka30},
		{"zookeeper.session.timeout.ms=6000", func(b *Broker) any { return b.ZooKeeperConnectTimeout }, 6 * time.Second},
		{"leader.imbalance.check.interval.seconds=5", func(b *Broker) any { return b.LeaderImbalanceCheckInterval }, 5 * time.Second},
		{"leader.replication.throttled.rate=5", func(b *Broker) any { return b.LeaderThrottledRate }, Unthrottled},
		{"offsets.retention.minutes=2", func(b *Broker) any { return b.Offsets.Retention }, 2 * time.Minute},
		{"", endpoints, "[PLAINTEXT://:9092] [PLAINTEXT://:9092]"},
		{"listeners=PLAINTEXT://0.0.0.0:0", endpoints, "[PLAINTEXT://0.0.0.0:0] [PLAINTEXT://:0]"},
		{"listeners=plaintext://[::1]:1", endpoints, "[PLAINTEXT://[::1]:1] [PLAINTEXT://[::1]:1]"},
		{"host.name=10.0.0.1 port=1 advertised.host.name=out", endpoints, "[PLAINTEXT://10.0.0.1:1] [PLAINTEXT://out:1]"},
		{
			"listeners=A://127.0.0.1:1,B://[::1]:1 advertised.listeners=B://b:2 inter.broker.listener.name=b listener.security.protocol.map=A:PLAINTEXT,b:plaintext",
			endpoints, "[A://127.0.0.1:1 B://[::1]:1] [B://b:2]",
		},
	} {
		if got := c.get(mustParse(t, c.file)); fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("%q: got %v, want %v", c.file, got, c.want)
		}
	}
}

func TestFaults(t *testing.T) {
	const two = "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,B:PLAINTEXT "
	for file, want := range map[string]string{
		"num.partitions=0":                                           "at least 1",
		"num.partitions=":                                            "whole number",
		"log.segment.bytes=1GB":                                      "no unit",
		"log.segment.bytes=4294967296":                               "no larger than 2147483647",
		"broker.id=1#first":                                          "line of its own",
		"delete.topic.enable=yes":                                    "true or false",
		"log.cleaner.min.cleanable.ratio=NaN":                        "a number",
		"log.retention.hours=0":                                      "negative or at least 1",
		"log.cleanup.policy=delete,shred":                            "any of compact, delete",
		"compression.type=none":                                      "uncompressed",
		"inter.broker.protocol.version=2.7":                          "3.0 to 3.9",
		"inter.broker.protocol.version=4.0":                          "3.0 to 3.9",
		"broker.id=1 node.id=2":                                      "node.id is 2",
		"broker.id=1001":                                             "reserved.broker.max.id",
		"broker.id.generation.enable=false":                          "give the broker an id",
		"log.dirs=":                                                  "at least one directory",
		"log.dirs=/a,/a/":                                            "twice",
		"replica.lag.time.max.ms=100":                                "replica.fetch.wait.max.ms (500)",
		`log.dirs="/a,/b"`:                                           "no quotes",
		"log.dir=“/a”":                                               "no quotes",
		"queued.max.request.bytes=1":                                 "socket.request.max.bytes",
		"listeners=":                                                 "empty",
		"listeners=localhost:9092":                                   "NAME://HOST:PORT",
		"listeners=PLAINTEXT://:70000":                               "65535",
		"listeners=OTHER://:1":                                       "add OTHER:PLAINTEXT",
		"listeners=PLAINTEXT://:1,PLAINTEXT://:2":                    "two are named",
		"security.inter.broker.protocol=SSL":                         "on SSL",
		"advertised.listeners=PLAINTEXT://0.0.0.0:1":                 "cannot dial",
		two + "listeners=PLAINTEXT://:1,B://:1":                      "share a port",
		two + "listeners=B://:1":                                     "inter.broker.listener.name",
		two + "advertised.listeners=PLAINTEXT://:1,B://:2":           "not among listeners",
		"control.plane.listener.name=PLAINTEXT":                      "name another",
		"control.plane.listener.name=B":                              "not advertised",
		"authorizer.class.name=x":                                    "cannot honour",
		"zookeeper.ssl.crl.enable=TRUE":                              "cannot honour",
		"config.providers=file ssl.key.password=${file:x}":           "config provider",
		"listener.name.a.plain.sasl.server.callback.handler.class=x": "cannot honour",
		"max.connections.per.ip.overrides=a:0,b":                     "HOST:COUNT",
		"config.providers=file log.dirs=${file:a:b}":                 "config provider",
	} {
		t.Run(file, func(t *testing.T) {
			_, err := Parse(entries(file))
			wantFault(t, err, want)
		})
	}
}

func TestEveryFaultIsListed(t *testing.T) {
	_, err := Parse(entries("num.partitions=x process.roles=broker listeners=SSL://:1 log.dirs= broker.id=2000"))
	wantFault(t, err, "num.partitions", "process.roles", "SSL", "log.dirs", "broker.id")
}

func TestUnusedAndUnknown(t *testing.T) {
	b := mustParse(t, `broker.id=1 num.io.threads=8 log.preallocate=true zookeeper.sasl.client=false authorizer.class.name= ssl.client.auth=required
		listener.name.a.ssl.key.password=x leader.replication.throttled.rate=1
		log.retension.hours=1 segment.bytes=20 colour=blue`)
	wantUnused := strings.Fields(`leader.replication.throttled.rate listener.name.a.ssl.key.password
		log.preallocate num.io.threads ssl.client.auth`)
	if got := b.Unused(); !slices.Equal(got, wantUnused) {
		t.Errorf("unused: got %v, want %v", got, wantUnused)
	}
	wantUnknown := []Unknown{{"colour", ""}, {"log.retension.hours", "log.retention.hours"}, {"segment.bytes", "log.segment.bytes"}}
	if got := b.Unknown(); !slices.Equal(got, wantUnknown) {
		t.Errorf("unknown: got %v, want %v", got, wantUnknown)
	}
}

func TestTopicOverrides(t *testing.T) {
	b := mustParse(t, "min.insync.replicas=2 log.roll.hours=1 log.message.timestamp.after.max.ms=5")
	topic, err := b.Topic(entries(`retention.ms=0 compression.type=lz4 cleanup.policy=compact message.timestamp.difference.max.ms=9
		leader.replication.throttled.replicas=0:1,2:3 follower.replication.throttled.replicas=*`))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(topic.MinISR, topic.SegmentAge, topic.Retention, topic.KeepCodec, topic.Codec, topic.Compact, topic.Delete, topic.TimestampBeforeMax, topic.TimestampAfterMax)
	if want := "2 1h0m0s 0s false 3 true false 9 5"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if !topic.LeaderThrottled.Contains(2, 3) || topic.LeaderThrottled.Contains(0, 3) || !topic.FollowerThrottled.Contains(8, 8) {
		t.Errorf("throttled: %v and %v", topic.LeaderThrottled, topic.FollowerThrottled)
	}

	_, err = b.Topic(entries(`retension.ms=1 log.retention.hours=1 num.partitions=1 segment.bytes=1 remote.storage.enable=true
		leader.replication.throttled.replicas=0:1,* min.compaction.lag.ms=5 max.compaction.lag.ms=4`))
	wantFault(t, err, `"retension.ms" (did you mean retention.ms?)`, "for a topic use retention.ms", "a topic cannot override",
		"at least 14", "no remote storage", "PARTITION:BROKER", "above max.compaction.lag.ms")
}

func TestOnlyStoresChangeLiveButAllSecurityIsTakenFromZooKeeper(t *testing.T) {
	const location, demand = "listener.name.ssl.ssl.keystore.location", "listener.name.ssl.ssl.client.auth"
	b := mustParse(t, "listeners=SSL://:1 security.inter.broker.protocol=SSL "+location+"=old")
	wantFault(t, b.CheckBrokerChange(nil, entries(demand+"=none")), demand)
	moved := b.WithOverrides(nil, entries(location+"=new"))
	if value, _ := moved.Security(location); value != "new" || moved.HasStoredSecurity() || b.CheckBrokerChange(nil, entries(location+"=new")) != nil {
		t.Errorf("the store is at %q", value)
	}
	stricter := b.WithOverrides(nil, entries(demand+"=required"))
	if value, _ := stricter.Security(demand); value != "required" || !stricter.HasStoredSecurity() {
		t.Errorf("the demand is %q", value)
	}
	if _, set := b.WithOverrides(entries(demand+"=required"), nil).Security(demand); set {
		t.Error("a default for all brokers is in force, which Kafka ignores")
	}
}
