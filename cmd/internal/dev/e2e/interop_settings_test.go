//go:build interop

package e2e

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/cmd/internal/dev/testbed"
	"klamm/daemon/client"
)

// awkwardValues are each tried for every setting.
var awkwardValues = append(strings.Fields(`
	0 -0 1 +1 007 -1 -2 -3 3 4 9 10 13 14 17 18 22 23 -131072 -131073 1048576 1048577 2147483647 2147483648 9223372036854775807
	9223372036854775808 -9223372036854775808 1_000 0x10 1e3 １ 0.5 .5 1. 0.5d 0.2_5 0x1p-2 0x_1p-2 1e-400 1e400 NaN Infinity
	true TRUE False falſe yes compact compact, ,delete compact,,delete delete,delete Compact , none producer uncompressed GZIP zstd
	CreateTime createtime LogAppendTime * *, *,0:1 0:1 0:1, ,0:1 0:1,,1:1 +0:1 0:2147483648 [::1]:5 a:1,,b:2 a/b:1
	0.8.2 0.8.2-IV0 0.10 0.10.2 0.10.2.1 0.11.0-IV2 0.11.0-IV3 1.2 2.8 2.8.2 2.8-IV1 2.8-IV2 2.8.1-IV9 2.08 2.9 3.0 3.0-IV1 3.7-IV4 3.9 3.9-IV1 4.0 9.9
`), "", " ", " 1 ", "1\u00a0", "\u0085true", "compact ,\u2003delete", "0:1, 1:1", " * ", " 2.8\n", "a : 1")

func parseWithKafka(t *testing.T, release testbed.Kafka, lines ...string) (refusals string) {
	return execute(t, withInput(release.Java("testdata/ParseSettings.java"), strings.Join(lines, "\n"))).exits(0).stdout
}

func TestKafkaParsesEverySettingThatKlammStoresOrShows(t *testing.T) {
	topicNames := strings.Fields(execute(t, kafka(t, "3.9").Java("testdata/ParseSettings.java", "names")).exits(0).stdout)
	for _, series := range []string{"2.8", "3.9"} {
		t.Run(series, func(t *testing.T) {
			release := kafka(t, series)
			c := newCluster(t, 1, unhurried, settings{"inter.broker.protocol.version": series})
			topic, lines := c.createTopic(ids{0}), map[string]bool{}
			note := func(kind, name, value string) { lines[fmt.Sprint(kind, " ", name, " ", url.QueryEscape(value))] = true }
			brokerNames := []string{
				"background.threads", "num.io.threads", "num.network.threads", "max.connection.creation.rate", "metric.reporters",
				"leader.replication.throttled.rate", "follower.replication.throttled.rate", "replica.alter.log.dirs.io.max.bytes.per.second",
			}
			for _, entry := range c.describe(kmsg.ConfigResourceTypeBroker, "0") {
				if !entry.ReadOnly {
					brokerNames = append(brokerNames, entry.Name)
				}
				if entry.Value != nil && (!entry.ReadOnly || entry.Name == "log.message.format.version") {
					note("brokers", entry.Name, *entry.Value)
				}
			}
			var shown []string
			for _, entry := range c.describe(kmsg.ConfigResourceTypeTopic, topic) {
				shown = append(shown, entry.Name)
				note("topics", entry.Name, *entry.Value)
			}
			equal(t, "the settings shown", shown, strings.Fields(execute(t, release.Java("testdata/ParseSettings.java", "names")).exits(0).stdout))

			viaZooKeeper, err := client.Connect(patiently(t), client.Options{ZooKeeper: c.ZooKeeper})
			must(t, err)
			defer viaZooKeeper.Close()
			for _, route := range []kmsg.Requestor{c.Brokers[0], viaZooKeeper} {
				for _, name := range topicNames {
					stored := c.storeEach(route, kmsg.ConfigResourceTypeTopic, topic, "/config/topics/"+topic, name)
					equal(t, name+" takes some value", len(stored) > 0, slices.Contains(shown, name))
					for _, value := range stored {
						note("topics", name, value)
					}
				}
			}
			for _, name := range brokerNames { // Those of a broker that is not there, since some would put a live one out of action.
				for _, value := range c.storeEach(viaZooKeeper, kmsg.ConfigResourceTypeBroker, "9", "/config/brokers/9", name) {
					note("brokers", name, value)
				}
			}

			t.Logf("%d distinct values", len(lines))
			equal(t, "what Kafka refuses", parseWithKafka(t, release, slices.Sorted(maps.Keys(lines))...), "")
			known := []string{"topics cleanup.policy compact,", "topics leader.replication.throttled.replicas 0:1,+1:1", "brokers num.io.threads 0"}
			contains(t, parseWithKafka(t, release, known...), known...)
		})
	}
}

func (c cluster) describe(kind kmsg.ConfigResourceType, name string) []kmsg.DescribeConfigsResponseResourceConfig {
	c.t.Helper()
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}
	response, err := request.RequestWith(patiently(c.t), c.Brokers[0])
	must(c.t, err)
	must(c.t, kerr.ErrorForCode(response.Resources[0].ErrorCode))
	return response.Resources[0].Configs
}

// storeEach makes each awkward value the resource's only override, and returns what its znode held for those that were taken.
func (c cluster) storeEach(route kmsg.Requestor, kind kmsg.ConfigResourceType, resource, path, name string) (stored []string) {
	c.t.Helper()
	znodes := c.znodes()
	defer znodes.session.Close()
	refusal := kerr.InvalidConfig
	if kind == kmsg.ConfigResourceTypeBroker {
		refusal = kerr.InvalidRequest
	}
	for _, value := range awkwardValues {
		request := kmsg.NewPtrAlterConfigsRequest()
		request.Resources = []kmsg.AlterConfigsRequestResource{{
			ResourceType: kind, ResourceName: resource, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
		}}
		response, err := request.RequestWith(patiently(c.t), route)
		must(c.t, err)
		if code := response.Resources[0].ErrorCode; code != refusal.Code {
			must(c.t, kerr.ErrorForCode(code))
			stored = append(stored, parse[struct{ Config map[string]string }](c.t, znodes.text(path)).Config[name])
		}
	}
	return stored
}

func TestKafkaStartsOnceKlammHasRewrittenOldSettings(t *testing.T) {
	c := newCluster(t, 1, loneBroker, unhurried, settings{"inter.broker.protocol.version": "2.8"})
	topic, znodes := c.createTopic(ids{0}), c.znodes()
	sent := c.produce(topic, numbered("m", 10, 0))
	c.stop(0)
	znodes.set("/config/topics/"+topic, `{"version":1,"config":{"cleanup.policy":"delete,","message.format.version":"3.0-IV1"}}`)
	c.start(0)
	eventually(t, func() error {
		stored := parse[struct{ Config settings }](t, znodes.text("/config/topics/"+topic)).Config
		return differs("overrides", stored, settings{"cleanup.policy": "delete", "message.format.version": "2.8-IV1"})
	})
	c.stop(0)
	c.Brokers[0].Distribution = kafka(t, "2.8")
	c.start(0)
	c.awaitLeader(topic, 0)
	c.holds(topic, sent)
}
