package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

func TestExitCodes(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := shared(t).via(route)
		absent := c.try("kafka-topics", "--describe", "--topic", "absent").exits(1)
		contains(t, absent.stderr, "absent")
		equal(t, "stdout", absent.stdout, "")
		contains(t, c.try("kafka-topics", "--no-such-flag").exits(2).stderr, "--no-such-flag")

		nobody, err := testbed.ReserveAddress()
		must(t, err)
		unreachable := execute(t, klamm(t).Command("kafka-topics", "--"+string(route), nobody, "--list")).exits(4)
		contains(t, unreachable.stderr, nobody)
	})
}

func TestTargetComesFromTheEnvironment(t *testing.T) {
	t.Parallel()
	c := shared(t)
	topic := c.createTopic(ids{0})
	for _, variable := range []string{"KLAMM_BOOTSTRAP_SERVER=" + c.Bootstrap(), "KLAMM_ZOOKEEPER=" + c.ZooKeeper} {
		list := klamm(t).Command("topics", "--list", "--topic", topic)
		list.Env = append(os.Environ(), variable)
		equal(t, variable, execute(t, list).exits(0).stdout, topic+"\n")
	}
}

func TestLinksActAsKafkasScripts(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	for name := range strings.FieldsSeq(execute(t, klamm(t).Command("links")).exits(0).stdout) {
		must(t, os.Symlink(string(klamm(t)), filepath.Join(bin, name)))
	}
	c := newCluster(t, 0)
	c.tools = links(bin)
	c.add().Distribution = links(bin)
	c.start(0)
	equal(t, "kafka-topics.sh", c.run("kafka-topics.sh", "--create", "--topic", "linked"), "Created topic linked.\n")
	equal(t, "kafka-topics", c.run("kafka-topics", "--list"), "linked\n")
	equal(t, "kafka-reassign-partitions.sh", c.run("kafka-reassign-partitions.sh", "--list"), "No partition reassignments found.\n")
	contains(t, c.run("kafka-log-dirs.sh", "--describe"), `"partition":"linked-0"`)
	c.via(viaZooKeeper).run("kafka-preferred-replica-election.sh")
	c.run("kafka-leader-election.sh", "--election-type", "preferred", "--all-topic-partitions")
	c.stop(0)
}

// links is a folder of links to klamm, named like Kafka's scripts.
type links string

func (l links) String() string { return string(l) }

func (l links) Command(name string, args ...string) *exec.Cmd {
	if name == "daemon" {
		name = "kafka-server-start.sh"
	}
	return exec.Command(filepath.Join(string(l), name), args...)
}

type logDirReport struct {
	Brokers []struct {
		Broker  int32
		LogDirs []logDir
	}
}

type logDir struct {
	LogDir     string
	Partitions []replicaSize
}

type replicaSize struct {
	Partition string
	Size      int
}

func TestLogDirsReportTrueSizes(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := shared(t).via(route)
		logDirsReportTrueSizes(c)
		equal(t, "brokers", len(parse[logDirReport](t, c.run("kafka-log-dirs", "--describe", "--output", "json")).Brokers), 3)
	})
}

func logDirsReportTrueSizes(c cluster) {
	topic := c.createTopic(ids{1})
	c.produce(topic, numbered("m", 1000, 100))
	report := lastDocument[logDirReport](c.t, c.run("kafka-log-dirs", "--describe", "--topic-list", topic, "--broker-list", "1"))
	equal(c.t, "brokers", len(report.Brokers), 1)
	equal(c.t, "log directories", report.Brokers[0].LogDirs,
		[]logDir{{c.Brokers[1].LogDir, []replicaSize{{topic + "-0", len(c.storedBytes(1, topic))}}}})
}
