package e2e

import (
	"maps"
	"slices"
	"testing"
)

func TestTroubleshooting(t *testing.T) {
	t.Parallel()
	tests := map[string]func(t *testing.T, follow func(cluster, ...string)){
		"A disk is full": func(t *testing.T, follow func(cluster, ...string)) {
			c, topic := withFullDisk(t)
			c.awaitFinding("full-disk", topic)
			follow(c, "TOPIC="+topic, "RETENTION_MS=1")
			c.awaitNoFinding("full-disk")
			c.produce(topic, numbered("m", 100, 50_000))
		},
		"A broker is dead": func(t *testing.T, follow func(cluster, ...string)) {
			c := newCluster(t, 3, smallInternalTopics)
			topic := c.createTopic(ids{2, 0})
			sent := c.produce(topic, numbered("m", 10, 0))
			c.kill(2)
			c.awaitFinding("under-replicated", "down (2)")
			follow(c, "ID=2")
			c.awaitISR(topic, 0, 1)
			c.holds(topic, sent)
		},
		"A disk is lost": func(t *testing.T, follow func(cluster, ...string)) {
			c := newCluster(t, 2, smallInternalTopics)
			topic := c.createTopic(ids{1, 0})
			sent := c.produce(topic, numbered("m", 10, 0))
			c.wipe(1)
			follow(c, "ID=1")
			c.awaitLeader(topic, 1)
			c.holds(topic, sent)
		},
		"A consumer is stuck": func(t *testing.T, follow func(cluster, ...string)) {
			c := newCluster(t, 1, smallInternalTopics)
			topic := c.createTopic(ids{0})
			c.produce(topic, []string{"fine", "poison", "after"})
			read := func() string {
				return c.run("consume", "--topic", topic, "--group", "billing", "--from-beginning", "--max-messages", "1")
			}
			equal(t, "the first record", read(), "fine\n")
			follow(c, "GROUP=billing", "TOPIC="+topic, "PARTITION=0", "OFFSET=1")
			equal(t, "the next record", read(), "after\n")
		},
	}
	equal(t, "runbooks", slices.Sorted(maps.Keys(readRunbooks(t, "troubleshooting.md"))), slices.Sorted(maps.Keys(tests)))
	for heading, test := range tests {
		t.Run(heading, func(t *testing.T) {
			t.Parallel()
			test(t, func(c cluster, variables ...string) {
				readRunbooks(t, "troubleshooting.md").follow(c, heading, t.TempDir(), variables...)
			})
		})
	}
}
