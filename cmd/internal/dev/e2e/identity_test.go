package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestLostMetaPropertiesNamesARemedyThatWorks(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	for id := range int32(2) {
		delete(c.add().Settings, "broker.id")
		c.start(id)
	}
	broker := c.Brokers[0]
	must(t, c.CreateTopic(patiently(t), "kept", []ids{{1001}}, nil))
	must(t, c.CreateTopic(patiently(t), "mirrored", []ids{{1002, 1001}}, nil))
	sent := c.produce("kept", numbered("m", 10, 0))
	c.stop(0)
	identity := filepath.Join(broker.LogDir, "meta.properties")
	lost := readFile(t, identity)
	must(t, os.Remove(identity))
	unnamed, before := broker.Settings, snapshot(t, broker.LogDir)

	refusal := c.refusesToStart(broker)
	contains(t, refusal, broker.LogDir, "no meta.properties", "probably broker 1001")
	remedy := settings{}
	for _, setting := range regexp.MustCompile(`broker\.id[a-z.]*=\w+`).FindAllString(refusal, -1) {
		name, value, _ := strings.Cut(setting, "=")
		remedy[name] = value
	}

	// One chroot is missing and the other is empty.
	c.znodes().create("/empty", "")
	for _, chroot := range []string{"/missing", "/empty"} {
		broker.Settings = unnamed.With(remedy, settings{"zookeeper.connect": c.ZooKeeper + chroot})
		contains(t, c.refusesToStart(broker), broker.LogDir, "holds no cluster", "zookeeper.connect")
		equal(t, "a cluster was founded", c.znodes().exists(chroot+"/cluster") || c.znodes().exists(chroot+"/brokers"), false)
	}
	equal(t, "the log directory", snapshot(t, broker.LogDir), before)

	broker.Settings = unnamed.With(remedy)
	c.start(0)
	c.awaitLeader("kept", 1001)
	c.holds("kept", sent)
	equal(t, "meta.properties", readFile(t, identity), lost)
}

func TestAdvertisedAddressIsFreeOnlyOnceItsBrokerIsGone(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, settings{"zookeeper.session.timeout.ms": "2000"})
	live := c.Brokers[0]
	second := c.add(settings{"advertised.listeners": "PLAINTEXT://" + live.Address})
	contains(t, c.refusesToStart(second), live.Address, "registered by broker 0", "advertised.listeners")

	c.kill(0) // Its registration stays for a while, and is waited for.
	must(t, second.Launch())
	znodes := c.znodes()
	eventually(t, func() error { return differs("broker 1 is registered", znodes.exists("/brokers/ids/1"), true) })
	equal(t, "broker 0 is registered", znodes.exists("/brokers/ids/0"), false)
}

func TestNoTopicNameStopsAStart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	for _, route := range []route{viaBootstrap, viaZooKeeper} {
		contains(t, c.via(route).try("kafka-topics", "--create", "--topic", "__cluster_metadata").exits(1).stderr, "reserved")
	}
	// Older brokers and tools create it all the same.
	c.znodes().create("/brokers/topics/__cluster_metadata", `{"version":1,"partitions":{"0":[0]}}`)
	c.awaitLed("__cluster_metadata", 1)
	sent := map[string][]string{"__cluster_metadata": c.produce("__cluster_metadata", numbered("m", 3, 0))}
	for _, name := range []string{"a-0.5e1f-delete", "a-0.5e1f-future", "a-0.5e1f-stray", "aside.a", "remote-log-index-cache", "...", "-", strings.Repeat("n", 249)} {
		must(t, c.CreateTopic(patiently(t), name, []ids{{0}}, nil))
		sent[name] = c.produce(name, numbered("m", 3, 0))
	}
	c.stop(0)
	report := execute(t, klamm(t).Command("inspect", c.Brokers[0].LogDir)).exits(0).stdout
	lacks(t, report, "set-aside")
	lacks(t, report, "KRaft")
	c.start(0)
	for name, values := range sent {
		c.awaitLeader(name, 0)
		c.holds(name, values)
	}
}
