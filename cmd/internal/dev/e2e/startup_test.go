package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/dev/testbed"
)

// snapshot returns the contents of every file below a folder.
func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = readFile(t, path)
		}
		return err
	}))
	return files
}

func TestWrongIdentityRefusesToStartAndTouchesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	broker := c.add(settings{"broker.id": "471"})
	c.start(0)
	must(t, c.CreateTopic(patiently(t), "kept", []ids{{471}}, nil))
	sent := c.produce("kept", numbered("m", 10, 0))
	clusterID := parse[struct{ ID string }](t, c.znodes().text("/cluster/id")).ID
	c.stop(0)
	right, before := broker.Settings, snapshot(t, broker.LogDir)

	broker.Settings = right.With(settings{"broker.id": "815"})
	contains(t, c.refusesToStart(broker), "meta.properties", "471", "815")

	broker.Settings = right.With(settings{"zookeeper.connect": c.ZooKeeper + "-mistyped"})
	contains(t, c.refusesToStart(broker), "meta.properties", clusterID, "zookeeper.connect")

	other := shared(t)
	broker.Settings = right.With(settings{"zookeeper.connect": other.ZooKeeper})
	contains(t, c.refusesToStart(broker), clusterID, parse[struct{ ID string }](t, other.znodes().text("/cluster/id")).ID)

	equal(t, "the log directory", snapshot(t, broker.LogDir), before)
	broker.Settings = right
	c.start(0)
	c.holds("kept", sent)
}

func TestBadSettingsRefuseToStart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	contains(t, c.refusesToStart(c.add(settings{"num.partitions": "many", "log.segment.bytes": "-5"})), "num.partitions", "log.segment.bytes")
	withoutZooKeeper := c.add()
	delete(withoutZooKeeper.Settings, "zookeeper.connect")
	contains(t, c.refusesToStart(withoutZooKeeper), "zookeeper.connect")
	guarded := c.add(settings{"authorizer.class.name": "com.example.HomeMadeAuthorizer"})
	contains(t, c.refusesToStart(guarded), "authorizer.class.name")
}

func TestRestartBeforeTheOldSessionEnds(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, settings{"zookeeper.session.timeout.ms": "40000", "klamm.fast.failover.enable": "false"})
	controller, other := c.controllerAndOther()
	topic := c.createTopic(ids{controller, other})
	sent := c.produce(topic, numbered("before", 10, 0))
	for _, broker := range []int32{other, controller} {
		c.kill(broker)
		c.start(broker)
		sent = slices.Concat(sent, c.produce(topic, numbered("after", 10, 0)))
		c.awaitIdenticalReplicas(topic, 0, 1)
		c.awaitISR(topic, 0, 1)
	}
	c.holds(topic, sent)
}

func TestLiveBrokerKeepsItsIDAndItsDisk(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	live, topic := c.Brokers[0], c.createTopic(ids{0})
	contains(t, c.refusesToStart(c.add(settings{"broker.id": "0"})), live.Address)
	contains(t, c.refusesToStart(c.add(settings{"log.dirs": live.LogDir})), live.LogDir)
	contains(t, c.refusesToStart(c.add(settings{"listeners": "PLAINTEXT://" + live.Address})), live.Address)
	c.holds(topic, c.produce(topic, []string{"still served"}))
}

func TestGeneratedIDsAreDistinctAndKept(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	for range 2 {
		delete(c.add().Settings, "broker.id")
	}
	registered := func() string {
		metadata, err := c.Brokers[0].Metadata(patiently(t))
		must(t, err)
		byPort := map[int32]int32{}
		var all ids
		for _, broker := range metadata.Brokers {
			byPort[broker.Port] = broker.NodeID
			all = append(all, broker.NodeID)
		}
		equal(t, "ids", sorted(all), ids{1001, 1002})
		return fmt.Sprint(byPort)
	}
	c.start(0, 1)
	first := registered()
	c.stop(0, 1)
	c.start(1)
	c.start(0)
	equal(t, "ids after a restart in another order", registered(), first)
}

func TestChrootHoldsEverything(t *testing.T) {
	t.Parallel()
	root := sharedZooKeeper(t).Address + "/" + uniqueName(t)
	c := newClusterOn(t, root+"/prod/kafka", 1).via(viaZooKeeper)
	c.run("kafka-topics", "--create", "--topic", "inside", "--partitions", "1", "--replication-factor", "1")
	equal(t, "topics", c.run("kafka-topics", "--list"), "inside\n")
	equal(t, "the topic is below the chroot", c.znodes().exists("/brokers/topics/inside"), true)
	equal(t, "the topic is at the root", shared(t).znodes().exists("/brokers/topics/inside"), false)

	mistyped := execute(t, klamm(t).Command("kafka-topics", "--zookeeper", root+"/prod/kafak", "--list"))
	contains(t, mistyped.exits(1).stderr, "/prod/kafak")
}

func TestEachListenerAdvertisesItsOwnAddresses(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, settings{
		"listener.security.protocol.map": "INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT",
		"inter.broker.listener.name":     "INSIDE",
	})
	var outside []string
	for range 2 {
		bound, err := testbed.ReserveAddress()
		must(t, err)
		advertised := strings.Replace(bound, "127.0.0.1", "localhost", 1)
		outside = append(outside, advertised)
		broker := c.add()
		broker.Settings["listeners"] = "INSIDE://" + broker.Address + ",OUTSIDE://" + bound
		broker.Settings["advertised.listeners"] = "INSIDE://" + broker.Address + ",OUTSIDE://" + advertised
	}
	c.start(0, 1) // This sees the inside addresses listed.
	topic := c.createTopic(ids{1, 0})
	fromOutside := kgo.SeedBrokers(outside[0])
	brokers, err := c.admin(fromOutside).ListBrokers(patiently(t))
	must(t, err)
	var listed []string
	for _, broker := range brokers {
		listed = append(listed, fmt.Sprintf("%s:%d", broker.Host, broker.Port))
	}
	equal(t, "addresses seen from outside", listed, outside)
	c.holds(topic, c.produce(topic, numbered("m", 10, 0), fromOutside))
	c.awaitIdenticalReplicas(topic, 0, 1)
	contains(t, c.via(viaZooKeeper).run("kafka-log-dirs", "--describe"), topic+"-0")
}

func TestLitterInTheLogDirectoryIsTolerated(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	logDir, topic := c.Brokers[0].LogDir, c.createTopic(ids{0})
	sent := c.produce(topic, numbered("m", 100, 0))
	c.stop(0)
	must(t, os.Mkdir(filepath.Join(logDir, "lost+found"), 0o700))
	checkpoints := []string{"replication-offset-checkpoint", "recovery-point-offset-checkpoint", topic + "-0/leader-epoch-checkpoint"}
	for _, name := range checkpoints {
		must(t, os.WriteFile(filepath.Join(logDir, name), []byte("garbage in "+name), 0o644))
	}
	c.start(0)
	c.awaitLeader(topic, 0)
	c.holds(topic, sent)
	c.stop(0)

	files := snapshot(t, logDir)
	for _, name := range checkpoints {
		matches(t, files[filepath.Join(logDir, name)], `^0\n\d+\n`)
		contains(t, fmt.Sprint(files), "garbage in "+name) // It was set aside, not destroyed.
	}
	contains(t, files[filepath.Join(logDir, checkpoints[2])], "\n0 0\n")
}

func TestCrashRecovery(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	torn := c.createTopicWith(settings{"segment.bytes": "100000"}, ids{0})
	unindexed := c.createTopicWith(settings{"segment.bytes": "100000"}, ids{0})
	sent := numbered("m", 500, 1000)
	c.produce(torn, sent)
	c.produce(torn, []string{"cut short by the power failure"})
	c.produce(unindexed, sent)
	c.kill(0)

	segments := c.segments(0, torn)
	last := segments[len(segments)-1]
	must(t, os.Truncate(last, int64(len(readFile(t, last))-10)))
	for _, segment := range c.segments(0, unindexed) {
		must(t, os.RemoveAll(strings.TrimSuffix(segment, ".log")+".index")) // The newest may have none yet.
		must(t, os.WriteFile(strings.TrimSuffix(segment, ".log")+".timeindex", []byte("garbage"), 0o644))
	}

	c.start(0)
	for _, topic := range []string{torn, unindexed} {
		c.awaitLeader(topic, 0)
		c.holds(topic, slices.Concat(sent, c.produce(topic, []string{"after the crash"})))
		equal(t, "offset by timestamp", c.offsetAt(topic, 0), 0)
	}
}
