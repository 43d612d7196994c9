//go:build interop

package e2e

import "testing"

func TestPreflightBesideKafka(t *testing.T) {
	for _, series := range []string{"3.9", "2.8"} {
		t.Run(series, func(t *testing.T) {
			c := newKafkaBroker(t, series)
			preflightFindsAndItsRemediesWork(c, series != "2.8") // which writes them to disk only at its next start
			equal(t, "/klamm exists", c.znodes().exists("/klamm"), false)
			c.swap(0, klamm(t))
		})
	}
}

// newKafkaBroker starts a cluster of one broker that can be stopped and swapped.
func newKafkaBroker(t *testing.T, series string, more ...settings) cluster {
	c := newCluster(t, 0, unhurried, settings{"log.cleaner.dedupe.buffer.size": "2000000", "offsets.topic.replication.factor": "1"}.With(more...))
	c.Distribution = kafka(t, series)
	c.add()
	c.start(0)
	return c
}
