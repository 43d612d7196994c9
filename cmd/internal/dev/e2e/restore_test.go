package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"klamm/cmd/internal/dev/testbed"
	"klamm/daemon/client"
)

// loseZooKeeper points the brokers at an empty chroot.
func (c cluster) loseZooKeeper() {
	c.ZooKeeper += "-lost"
	for _, broker := range c.Brokers {
		broker.Settings["zookeeper.connect"] = c.ZooKeeper
	}
}

func (c cluster) logDirs() (dirs []string) {
	for _, broker := range c.Brokers {
		dirs = append(dirs, broker.LogDir)
	}
	return dirs
}

func (c cluster) restore(args ...string) outcome {
	c.t.Helper()
	return c.via(viaZooKeeper).try("restore", args...)
}

func TestRestoreBringsBackAllThatZooKeeperHeld(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, keepsDeletedTopics)
	z := c.via(viaZooKeeper)
	topic, deleted := c.createTopicWith(settings{"retention.ms": "123456789"}, ids{0, 1}, ids{2, 1}), c.createTopic(ids{1})
	sent, kept := c.produce(topic, numbered("m", 50, 0)), c.produce(deleted, numbered("d", 5, 0))
	c.commitOffset(topic, 7)
	c.run("topics", "--delete", "--topic", deleted)
	z.run("acls", "--add", "--allow-principal", "User:u", "--consumer", "--group", "g", "--topic", "t", "--resource-pattern-type", "prefixed")
	z.run("configs", "--alter", "--user", "u", "--add-config", "SCRAM-SHA-256=[password=u-secret]")
	z.run("configs", "--alter", "--user", "u", "--client", "c", "--add-config", "producer_byte_rate=1000000")
	z.run("configs", "--alter", "--broker-defaults", "--add-config", "log.retention.ms=999999999")
	c.run("apply", file(t, "version: 1\nowner: team\ntopics: [{name: owned}]"))
	c.run("brokers", "cordon", "2")
	before := z.run("export")
	contains(t, c.restore(c.logDirs()...).exits(1).stderr, "is running", "stop it first")

	c.stop(0)
	sent = append(sent, c.produce(topic, numbered("without 0", 5, 0))...)
	c.stop(1, 2)
	contains(t, c.restore(c.logDirs()...).exits(1).stderr, "holds cluster", "never writes over")
	info, err := os.Stat(filepath.Join(c.Brokers[0].LogDir, "klamm-metadata.json.gz"))
	must(t, err)
	equal(t, "mode of the copy", info.Mode().Perm(), 0o600)
	c.loseZooKeeper()
	contains(t, c.refusesToStart(c.Brokers[0]), "klamm restore")
	contains(t, c.restore(c.logDirs()[:2]...).exits(1).stderr, "broker 2", "--allow-missing-disks")
	contains(t, c.restore(c.logDirs()...).exits(0).stdout, "known", "Nothing was written")
	contains(t, c.refusesToStart(c.Brokers[0]), "holds no cluster")

	// What an interrupted restore leaves behind.
	for _, path := range []string{"", "/klamm-restoring", "/config", "/config/topics", "/config/topics/" + topic} {
		c.znodes().create(path, "")
	}
	logs := c.storedBytes(1, topic)
	restored := parse[client.Restoration](t, c.restore(append(c.logDirs(), "--execute", "--output", "json")...).exits(0).stdout)
	equal(t, "log", c.storedBytes(1, topic), logs)
	at := slices.IndexFunc(restored.Partitions, func(p client.RestoredPartition) bool { return p.Topic == topic })
	equal(t, "the leader is the one with the last records", restored.Partitions[at].ISR, ids{1})

	c.start(0, 1, 2)
	c.awaitISR(topic, 0, 1)
	c.holds(topic, append(sent, c.produce(topic, numbered("after", 5, 0))...))
	equal(t, "export", z.run("export"), before)
	equal(t, "offsets", c.committedOffsets(), map[string]int64{topic: 7})
	contains(t, c.run("brokers"), "cordoned")
	c.run("topics", "--undelete", "--topic", deleted)
	c.holds(deleted, kept)
}

func TestBackupWorksWhileZooKeeperIsGone(t *testing.T) {
	t.Parallel()
	zooKeeper, err := testbed.NewSandboxZooKeeper(klamm(t), t.TempDir())
	must(t, err)
	must(t, zooKeeper.Start(patiently(t)))
	t.Cleanup(zooKeeper.Kill)
	c := newClusterOn(t, zooKeeper.Address, 2)
	topic := c.createTopicWith(settings{"retention.ms": "123456789"}, ids{0, 1})
	sent, dir := c.produce(topic, numbered("m", 10, 0)), t.TempDir()
	for _, route := range []route{viaZooKeeper, viaBootstrap} {
		contains(t, c.via(route).run("backup", "--out", filepath.Join(dir, string(route))), "1 topic")
	}
	zooKeeper.Kill()
	backup := filepath.Join(dir, "in the outage")
	contains(t, c.try("backup", "--out", backup).exits(0).stderr, "no broker could bring its copy up to date")

	c.kill(0, 1)
	c.ZooKeeper = sharedZooKeeper(t).Address + "/" + uniqueName(t)
	c.loseZooKeeper()
	c.restore(backup, "--execute", "--allow-missing-disks").exits(0)
	c.start(0, 1)
	c.holds(topic, sent)
	contains(t, c.run("topics", "--describe", "--topic", topic), "retention.ms=123456789")
}

func TestDeletingTheZnodesByMistakeLeavesTheLastGoodCopy(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	topic := c.createTopicWith(settings{"retention.ms": "123456789"}, ids{0})
	sent := c.produce(topic, numbered("m", 10, 0))
	c.run("backup", "--out", filepath.Join(t.TempDir(), "so that the copy is current"))
	for _, root := range []string{"/config", "/brokers/topics"} {
		execute(t, c.tools.Command("zookeeper-shell", c.ZooKeeper, "deleteall", root)).exits(0)
	}
	c.stop(0)
	c.loseZooKeeper()
	c.restore(append(c.logDirs(), "--execute")...).exits(0)
	c.start(0)
	c.holds(topic, sent)
	contains(t, c.run("topics", "--describe", "--topic", topic), "retention.ms=123456789")
}

// aRestoreWithoutACopyFreezesRetention takes a running cluster of three.
func aRestoreWithoutACopyFreezesRetention(c cluster) {
	t := c.t
	topic := c.createTopicWith(settings{"retention.ms": "-1"}, ids{0, 1}, ids{1, 2})
	sent := c.produce(topic, numbered("m", 50, 0))
	c.commitOffset(topic, 7)
	c.stop(0, 1, 2)
	for _, broker := range c.Brokers {
		must(t, os.RemoveAll(filepath.Join(broker.LogDir, "klamm-metadata.json.gz")))
		broker.Settings["log.retention.ms"], broker.Settings["log.retention.check.interval.ms"] = "1", "10"
	}
	c.loseZooKeeper()
	contains(t, c.restore(append(c.logDirs(), "--execute")...).exits(1).stderr, "--lost-acls")
	contains(t, c.restore(append(c.logDirs(), "--execute", "--lost-acls", "closed")...).exits(0).stdout, "lost", "nothing expires", "inferred")
	c.start(0, 1, 2)
	c.awaitISR(topic, 0, 1)
	c.holds(topic, append(sent, c.produce(topic, numbered("after", 5, 0))...))
	equal(t, "offsets", c.committedOffsets(), map[string]int64{topic: 7})
	contains(t, c.via(viaZooKeeper).run("acls", "--list"), "User:closed-by-restore")
	contains(t, c.try("apply", file(t, "version: 1\nowner: a\ntopics: [{name: "+topic+"}]"), "--adopt").exits(1).stderr, "shortens retention")
}

func TestRestoreWithoutACopyFreezesRetention(t *testing.T) {
	t.Parallel()
	aRestoreWithoutACopyFreezesRetention(newCluster(t, 3, keepsDeletedTopics))
}

func TestRecoveryRunbooks(t *testing.T) {
	t.Parallel()
	books, dir := readRunbooks(t, "recovery-runbooks.md"), t.TempDir()
	c := newCluster(t, 2, keepsDeletedTopics)
	must(t, os.Mkdir(filepath.Join(dir, "cluster"), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "cluster", "shop.yaml"), []byte("version: 1\nowner: shop\ntopics: [{name: orders, replication_factor: 2}]"), 0o644))
	books.follow(c, "Apply from CI", dir)
	sent := c.produce("orders", numbered("m", 10, 0))
	c.run("topics", "--delete", "--topic", "orders")
	books.follow(c, "Undelete a topic", dir, "TOPIC=orders")
	c.holds("orders", sent)
	c.loseZooKeeper()
	books.follow(c, "Rebuild a lost ZooKeeper", dir, "BROKERS=0 1", "ZOOKEEPER="+c.ZooKeeper, "DISKS="+filepath.Dir(c.Brokers[0].LogDir))
	c.holds("orders", sent)
	c.run("diff", filepath.Join(dir, "cluster"))
	equal(t, "runbooks that were not followed", len(books), 0)
}
