package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (c cluster) preflight(broker int32, flags ...string) outcome {
	c.t.Helper()
	return execute(c.t, c.tools.Command("preflight", append([]string{c.Brokers[broker].ConfigPath}, flags...)...))
}

// objection expects the preflight of broker 0 to say no, with a finding of that code whose message has the words.
func (c cluster) objection(code, words string, flags ...string) finding {
	c.t.Helper()
	findings := parse[struct{ Findings []finding }](c.t, c.preflight(0, append(flags, "--output", "json")...).exits(3).stdout).Findings
	i := slices.IndexFunc(findings, func(f finding) bool { return f.Code == code && strings.Contains(f.Message, words) })
	if i < 0 {
		c.t.Fatalf("no %s with %q among %+v", code, words, findings)
	}
	return findings[i]
}

// preflightFindsAndItsRemediesWork takes a cluster whose broker 0 is ready, and leaves it so.
func preflightFindsAndItsRemediesWork(c cluster, canLoseTopicID bool) {
	t := c.t
	contains(t, c.preflight(0).exits(0).stdout, "Ready")

	topic := c.createTopicWith(settings{"min.insync.replicas": "2"}, ids{0})
	c.produce(c.createTopic(ids{0}), numbered("m", 1, 0))
	c.apply(c.objection("min-isr", topic).Remedy)
	c.preflight(0).exits(0)

	for _, fault := range []struct{ setting, code, words string }{
		{"advertised.listeners=PLAINTEXT://elsewhere.invalid:9092", "address", "elsewhere.invalid"},
		{"broker.rack=b", "rack", `"b"`},
		{"num.partitions=7", "setting", "num.partitions=1"},
		{"metric.reporters=com.example.Reporter", "ignored-setting", "metric.reporters"},
		{"create.topic.policy.class.name=com.example.Policy", "invalid", "create.topic.policy.class.name"},
		{"log.dirs=" + t.TempDir(), "missing-log", topic},
		{"log.dirs=" + filepath.Join(t.TempDir(), "unmounted"), "log-dir", "does not exist"},
		{"zookeeper.connect=" + c.ZooKeeper + "-typo", "zookeeper", "chroot"},
		{"broker.id=9", "log-dir", "broker.id"},
	} {
		c.objection(fault.code, fault.words, "--override", fault.setting)
	}
	c.objection("min-isr", "created on first use", "--override", "min.insync.replicas=2", "--override", "auto.create.topics.enable=true")

	if !canLoseTopicID {
		return
	}
	z, path := c.znodes(), "/brokers/topics/"+topic
	whole := z.text(path)
	eventually(t, func() error {
		_, err := os.Stat(filepath.Join(c.replicaDir(0, topic), "partition.metadata"))
		return err
	})
	z.set(path, `{"version":1,"partitions":{"0":[0]}}`)
	c.objection("topic-id", topic)
	z.set(path, whole)
	c.preflight(0).exits(0)
}

func TestPreflightBesideKlamm(t *testing.T) {
	t.Parallel()
	preflightFindsAndItsRemediesWork(newCluster(t, 1), false) // Its controller puts an id back at once.
}

func TestPreflightOfAStoppedBrokerIsNoYesAndWritesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(c.createTopic(ids{0}), numbered("m", 10, 0))
	c.preflight(0).exits(0)
	c.stop(0)
	files := func() map[string]string {
		contents := map[string]string{}
		must(t, filepath.WalkDir(c.Brokers[0].LogDir, func(path string, entry os.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				contents[path] = readFile(t, path)
			}
			return err
		}))
		return contents
	}
	before := files()
	c.objection("unchecked", "no broker of this id is running")
	equal(t, "the files are as they were", maps.Equal(files(), before), true)
}
