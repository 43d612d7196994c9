package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type finding struct{ Code, Message, Remedy string }

func (c cluster) findings(flags ...string) ([]finding, error) {
	c.t.Helper()
	result := c.try("health", append(flags, "--output", "json")...)
	if result.stdout == "" {
		return nil, errors.New(result.stderr)
	}
	return parse[struct{ Findings []finding }](c.t, result.stdout).Findings, nil
}

// awaitFinding waits for a finding with that code whose message or remedy has the words.
func (c cluster) awaitFinding(code, words string, flags ...string) (found finding) {
	c.t.Helper()
	eventually(c.t, func() error {
		findings, err := c.findings(flags...)
		for _, found = range findings {
			if found.Code == code && strings.Contains(found.Message+" "+found.Remedy, words) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("no %s with %q among %+v", code, words, findings))
	})
	return found
}

func (c cluster) awaitNoFinding(code string, flags ...string) {
	c.t.Helper()
	eventually(c.t, func() error {
		findings, err := c.findings(flags...)
		if i := slices.IndexFunc(findings, func(f finding) bool { return f.Code == code }); i >= 0 {
			return fmt.Errorf("still %+v", findings[i])
		}
		return err
	})
}

var remedyCommands = regexp.MustCompile(`(?:^|: )((?:klamm|echo) .*)$`)

// apply runs the commands that end a remedy, as pasted into a shell.
func (c cluster) apply(remedy string) {
	c.t.Helper()
	commands := remedyCommands.FindStringSubmatch(remedy)
	if commands == nil {
		c.t.Fatalf("the remedy has no command: %s", remedy)
	}
	shell := exec.Command("sh", "-euc", runbookSite+commands[1])
	shell.Dir, shell.Env = c.t.TempDir(), append(os.Environ(), "KLAMM="+string(klamm(c.t)))
	execute(c.t, shell).exits(0)
}

// mend awaits a finding, takes the steps that its remedy gives in words, runs its commands, and sees it go.
func (c cluster) mend(code, words string, byHand ...func()) {
	c.t.Helper()
	found := c.awaitFinding(code, words)
	for _, step := range byHand {
		step()
	}
	c.apply(found.Remedy)
	c.awaitNoFinding(code)
}

func (c cluster) restart(broker int32, more settings) {
	c.t.Helper()
	c.stop(broker)
	maps.Copy(c.Brokers[broker].Settings, more)
	c.start(broker)
}

// wipe stops a broker and empties its disk.
func (c cluster) wipe(broker int32) {
	c.t.Helper()
	c.stop(broker)
	must(c.t, os.RemoveAll(c.Brokers[broker].LogDir))
}

// smallInternalTopics lets a cluster of any size be healthy.
var smallInternalTopics = settings{
	"offsets.topic.replication.factor": "1", "offsets.topic.num.partitions": "1",
	"transaction.state.log.replication.factor": "1", "transaction.state.log.num.partitions": "1", "transaction.state.log.min.isr": "1",
}

func (c cluster) createOffsetsTopic() {
	eventually(c.t, func() error {
		_, err := c.admin().FetchOffsets(patiently(c.t), "readers")
		return err
	})
}

// remedyTests has, under the codes that it shows to go, each way to spoil a cluster and mend it as health advises.
var remedyTests = map[string]func(t *testing.T){
	"zookeeper-unreachable": func(t *testing.T) {
		zooKeeper, err := startZooKeeper(t, t.TempDir())
		must(t, err)
		t.Cleanup(zooKeeper.Kill)
		c := newClusterOn(t, zooKeeper.Address, 1, endlessSessions, smallInternalTopics)
		c.createTopic(ids{0})
		must(t, zooKeeper.Signal(syscall.SIGSTOP))
		c.mend("zookeeper-unreachable", "brokers 0", func() {
			contains(t, c.try("safe-to-stop", "0").exits(3).stdout, "cannot reach ZooKeeper")
			must(t, zooKeeper.Signal(syscall.SIGCONT))
		})
	},
	"no-controller missing-topic-id": func(t *testing.T) {
		c := newCluster(t, 1, smallInternalTopics).via(viaZooKeeper)
		c.createTopic(ids{0})
		z, path := c.znodes(), "/brokers/topics/"+c.createTopic(ids{0})
		c.stop(0)
		whole := z.text(path)
		z.set(path, `{"version":1,"partitions":{"0":[0]}}`)
		c.awaitFinding("missing-topic-id", path)
		z.set(path, whole)
		c.awaitNoFinding("missing-topic-id")
		c.mend("no-controller", "broker is running", func() { c.start(0) })
	},
	"offline": func(t *testing.T) {
		c := newCluster(t, 3, smallInternalTopics)
		topic := c.createTopic(ids{0, 1}, ids{0, 1})
		c.stop(1)
		c.awaitISR(topic, 0)
		c.produce(topic, numbered("m", 3, 0))
		c.stop(0)
		lacks(t, c.awaitFinding("offline", "no other has a replica").Remedy, "unclean")
		c.start(1)
		c.mend("offline", `"partition":0},{`)

		c.stop(1)
		must(t, os.RemoveAll(c.Brokers[1].LogDir))
		c.awaitFinding("offline", "start an empty broker")
		c.start(1)
		c.mend("offline", "started without their logs")
	},
	"offline when no replica is down": func(t *testing.T) {
		c := newCluster(t, 1, smallInternalTopics)
		z, path := c.znodes(), "/brokers/topics/"+c.createTopic(ids{0})+"/partitions/0/state"
		c.stop(0)
		z.set(path, `{"version":1,"controller_epoch":1,"leader":-1,"leader_epoch":9,"isr":[9]}`)
		c.start(0)
		c.mend("offline", "no replica that was in sync is left")
	},
	"silent-broker": func(t *testing.T) {
		c := newCluster(t, 2, endlessSessions, smallInternalTopics).via(viaZooKeeper)
		controller := c.znodes().controller()
		silent := c.Brokers[c.others(controller)[0]]
		c.createTopic(ids{silent.ID, controller})
		must(t, silent.Pause())
		c.mend("silent-broker", "mend the network", func() {
			c.awaitFinding("offline", "wait for the controller")
			must(t, silent.Resume())
		})
	},
	"under-replicated when catching up": func(t *testing.T) {
		c := newCluster(t, 2, smallInternalTopics)
		topic := c.createTopicWith(settings{"leader.replication.throttled.replicas": "*"}, ids{0, 1})
		c.stop(1)
		c.produce(topic, numbered("m", 300, 10_000))
		c.configureFirstBroker("--add-config", "leader.replication.throttled.rate=1")
		c.start(1)
		c.mend("under-replicated", "wait for them to catch up", func() {
			c.apply(c.awaitFinding("leftover-throttle", "--entity-type brokers").Remedy)
			c.apply(c.awaitFinding("leftover-throttle", "--entity-type topics").Remedy)
		})
	},
	"replica-fault": func(t *testing.T) {
		c := newCluster(t, 3, smallInternalTopics)
		topic := c.createTopic(ids{0, 1})
		c.produce(topic, numbered("m", 3, 0))
		c.wipe(1)
		c.awaitISR(topic, 0)
		c.stop(0)
		c.start(1)
		c.mend("replica-fault", "once they have a leader", func() { c.start(0) })
	},
	"under-min-isr under-replicated": func(t *testing.T) {
		c := newCluster(t, 3, smallInternalTopics)
		c.createTopicWith(settings{"min.insync.replicas": "2"}, ids{0, 1})
		c.stop(1)
		c.mend("under-min-isr", "lost for good: klamm brokers retire 1")
		c.start(1)
		c.run("brokers", "activate", "1")
		c.createTopic(ids{0, 1, 2})
		c.stop(1)
		c.mend("under-replicated", "add 1 broker and then", func() { c.start(c.add().ID) })
	},
	"maintenance": func(t *testing.T) {
		c := newCluster(t, 1, smallInternalTopics)
		c.run("brokers", "maintain", "0", "--wait")
		c.mend("maintenance", "once the work is done")
	},
	"too-few-replicas leftover-throttle": func(t *testing.T) {
		c := newCluster(t, 2, smallInternalTopics)
		c.createTopicWith(settings{"min.insync.replicas": "2"}, ids{0})
		c.mend("too-few-replicas", "--replication-factor 2")
		c.createTopicWith(settings{"min.insync.replicas": "3", "leader.replication.throttled.replicas": "0:0"}, ids{0})
		c.mend("too-few-replicas", "accept fewer copies")
		c.mend("leftover-throttle", "--entity-type topics")
		c.configureFirstBroker("--add-config", "leader.replication.throttled.rate=5")
		c.mend("leftover-throttle", "--entity-type brokers")
	},
	"full-disk": func(t *testing.T) {
		c, _ := withFullDisk(t)
		c.mend("full-disk", "retention.bytes")

		c, topic := withFullDisk(t)
		c.addOnSmallVolume(100)
		c.mend("full-disk", "--topic "+topic+" --drain 0")
	},
	"failed-disk": func(t *testing.T) {
		c, first, _ := withTwoDisks(t)
		topic := c.createTopic(ids{0, 1})
		c.awaitCopies(topic, map[string]bool{first: false})
		unplug := func() {
			c.stop(0)
			must(t, os.Rename(first, first+".unplugged"))
			must(t, os.WriteFile(first, nil, 0o600))
			c.start(0)
		}
		unplug()
		c.awaitFinding("failed-disk", "only full")
		c.awaitFinding("replica-fault", "have failed")
		c.stop(0)
		must(t, os.Remove(first))
		must(t, os.Rename(first+".unplugged", first))
		c.start(0)
		c.awaitNoFinding("failed-disk")

		c.awaitISR(topic, 0, 1)
		unplug()
		remedy := c.awaitFinding("failed-disk", "add 1 broker and then").Remedy
		c.start(c.add().ID)
		c.apply(remedy)
		c.stop(0)
		c.awaitNoFinding("failed-disk")
		c.awaitISR(topic, 1, 2)
	},
	"stuck-move": func(t *testing.T) {
		c := newCluster(t, 2, smallInternalTopics)
		topic := c.createTopic(ids{0})
		c.produce(topic, numbered("m", 300, 10_000))
		c.reassign(planFile(t, topic, 1), "--execute", "--throttle", "1000").exits(0)
		c.stop(1)
		c.mend("stuck-move", "give up")

		c.start(1)
		c.run("configs", "--alter", "--topic", topic, "--add-config", "min.insync.replicas=2")
		job := parse[struct{ Job string }](t, c.reassign(planFile(t, topic, 0, 1), "--execute", "--throttle", "1000", "--output", "json").exits(0).stdout).Job
		c.mend("too-few-replicas", "job "+job+" is mending this", func() { c.run("reassign", "--alter", job, "--throttle", "none") })
	},
	"long-transaction": func(t *testing.T) {
		c := newCluster(t, 1, smallInternalTopics, settings{"transaction.max.timeout.ms": "3000", "transaction.abort.timed.out.transaction.cleanup.interval.ms": "600000"})
		topic := c.createTopic(ids{0})
		teller := func() *kgo.Client {
			return c.producer(kgo.TransactionalID("teller"), kgo.TransactionTimeout(3*time.Second))
		}
		c.beginWriting(teller(), "ended by the command", []string{topic})
		c.mend("long-transaction", `transactional.id "teller"`)

		c.beginWriting(teller(), "ended by a restart", []string{topic})
		c.awaitFinding("long-transaction", "restart that producer")
		_, _, err := teller().ProducerID(patiently(t))
		must(t, err)
		c.awaitNoFinding("long-transaction")
	},
	"stuck-cleanup": func(t *testing.T) {
		c := newCluster(t, 1, smallInternalTopics, settings{"log.cleaner.enable": "false"})
		topic := c.createTopic(ids{0})
		must(t, c.producer().ProduceSync(patiently(t), &kgo.Record{Topic: topic, Timestamp: time.Now().AddDate(50, 0, 0)}).FirstErr())
		c.mend("stuck-cleanup", "kafka-delete-records")

		lagged := c.createTopicWith(settings{"cleanup.policy": "compact", "min.compaction.lag.ms": "1000"}, ids{0})
		must(t, c.producer().ProduceSync(patiently(t), &kgo.Record{Topic: lagged, Key: []byte("k"), Timestamp: time.Now().AddDate(50, 0, 0)}).FirstErr())
		c.mend("stuck-cleanup", "min.compaction.lag.ms=0")

		z := c.znodes()
		z.set("/config/topics/"+topic, `{"version":1,"config":{"retention.ms":"a week"}}`)
		z.notify("topics/" + topic)
		c.apply(strings.Replace(c.awaitFinding("stuck-cleanup", "not valid").Remedy, "NAME=VALUE", "retention.ms=604800000", 1))
		c.awaitNoFinding("stuck-cleanup")

		table := c.createTopicWith(settings{"cleanup.policy": "compact", "segment.bytes": "1000"}, ids{0})
		for range 3 {
			must(t, c.producer().ProduceSync(patiently(t), &kgo.Record{Topic: table, Key: []byte("k"), Value: make([]byte, 600)}).FirstErr())
		}
		c.awaitFinding("stuck-cleanup", "log.cleaner.enable=true")
		c.stop(0)
		damaged := []byte(readFile(t, c.segments(0, table)[0]))
		damaged[len(damaged)-10]++
		must(t, os.WriteFile(c.segments(0, table)[0], damaged, 0o600))
		maps.Copy(c.Brokers[0].Settings, settings{"log.cleaner.enable": "true", "log.cleaner.backoff.ms": "100"})
		c.start(0)
		c.mend("stuck-cleanup", "inspect repair", func() {
			c.stop(0)
			execute(t, c.tools.Command("inspect", "repair", "--execute", c.Brokers[0].LogDir)).exits(0)
			c.start(0)
		})
	},
	"offsets-topic-settings unreplicated-internal-topic internal-topic-policy": func(t *testing.T) {
		c := newCluster(t, 1)
		c.mend("offsets-topic-settings", "offsets.topic.replication.factor=1", func() { c.restart(0, smallInternalTopics) })
		c.createOffsetsTopic()
		c.start(c.add().ID)
		c.mend("unreplicated-internal-topic", "--replication-factor 2")
		c.run("configs", "--alter", "--topic", "__consumer_offsets", "--add-config", "cleanup.policy=delete")
		c.mend("internal-topic-policy", "cleanup.policy=delete")
	},
	"missing-rack rack-violation": func(t *testing.T) {
		c := newCluster(t, 2, smallInternalTopics, settings{"broker.rack": "a"})
		c.createTopic(ids{0, 1})
		c.start(c.add(settings{"broker.rack": ""}).ID)
		c.awaitFinding("missing-rack", "not 2")
		c.restart(2, settings{"broker.rack": "b"})
		c.awaitNoFinding("missing-rack")
		c.mend("rack-violation", "share a rack")
	},
	"leader-skew uneven-leaders": func(t *testing.T) {
		c := newCluster(t, 2, smallInternalTopics)
		c.createTopic(ids{0, 1}, ids{0, 1}, ids{0, 1}, ids{0, 1})
		c.restart(0, nil)
		c.mend("leader-skew", "klamm elect")
		c.mend("uneven-leaders", "4 partitions")
	},
	"set-aside unowned-replica": func(t *testing.T) {
		c := newCluster(t, 2, smallInternalTopics)
		topic := c.createTopic(ids{0, 1})
		c.stop(1)
		c.awaitISR(topic, 0)
		c.produce(topic, numbered("m", 3, 0))
		c.stop(0)
		c.start(1)
		c.apply(c.awaitFinding("offline", "unclean").Remedy)
		c.start(0)
		remedy := c.awaitFinding("set-aside", "broker 0").Remedy
		must(t, os.RemoveAll(remedy[strings.LastIndex(remedy, " ")+1:]))
		c.awaitNoFinding("set-aside")

		c.stop(1)
		orphan := c.replicaDir(1, "orphan")
		must(t, os.CopyFS(orphan, os.DirFS(c.replicaDir(1, topic))))
		c.start(1)
		c.awaitFinding("unowned-replica", "orphan-0")
		c.stop(1)
		must(t, os.RemoveAll(orphan))
		c.start(1)
		c.awaitNoFinding("unowned-replica")
	},
	"unchecked": func(t *testing.T) {
		c := newCluster(t, 1, smallInternalTopics)
		z, path := c.znodes(), "/config/topics/"+c.createTopic(ids{0})
		whole := z.text(path)
		z.set(path, "garbage")
		c.mend("unchecked", "settings", func() {
			contains(t, c.try("safe-to-stop", "0").exits(1).stderr, "cannot tell")
			z.set(path, whole)
		})
	},
	"not-permitted": func(t *testing.T) {
		partialViewIsRefused(newSecuredCluster(t, nil, subject(t)))
	},
}

func partialViewIsRefused(c securedCluster) {
	t, pat := c.t, c.login("PLAIN", "pat")
	c.administer("topics", "--create", "--topic", "salaries", "--replica-assignment", "0")
	refused := func(words string) {
		t.Helper()
		contains(t, c.as(pat, "", "safe-to-stop", "0", "--wait").exits(1).stderr, words)
		contains(t, c.as(pat, "", "reassign", "--generate", "--drain", "0").exits(1).stderr, words)
		report := c.as(pat, "", "health", "--wait").exits(3).stdout
		contains(t, report, "not-permitted", words)
		lacks(t, report, "no-controller")
		lacks(t, report, "silent-broker")
	}
	refused("Describe on the cluster")
	c.administer("kafka-acls", "--add", "--allow-principal", "User:pat", "--cluster", "--topic", "shop")
	refused("may not describe 1 of")

	remedy := c.awaitFinding("not-permitted", "User:NAME", "--command-config", pat).Remedy
	c.apply(strings.Replace(remedy, "User:NAME", "User:pat", 1) + " --bootstrap-server " + c.Bootstrap() + " --command-config " + c.login("PLAIN", "admin"))
	c.awaitNoFinding("not-permitted", "--command-config", pat)
	contains(t, c.as(pat, "", "safe-to-stop", "0").exits(3).stdout, "Never: salaries-0")
}

func TestEveryRemedyMakesItsFindingGo(t *testing.T) {
	t.Parallel()
	var tested []string
	for codes, test := range remedyTests {
		named, _, _ := strings.Cut(codes, " when ")
		tested = append(tested, strings.Fields(named)...)
		t.Run(codes, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	_, codes, _ := strings.Cut(strings.TrimSpace(shared(t).try("health", "--ignore", "x").exits(1).stderr), "the codes are ")
	equal(t, "codes", slices.Compact(slices.Sorted(slices.Values(tested))), strings.Split(codes, ", "))
}
