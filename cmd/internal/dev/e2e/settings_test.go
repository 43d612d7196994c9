package e2e

import "testing"

func TestStoredSettingsFollowTheBrokersRelease(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := newCluster(t, 1, settings{"inter.broker.protocol.version": "2.8"}).via(route)
		topic := c.createTopic(ids{0})
		// The command waits until the broker shows the change, which it must know in its stored form.
		c.run("kafka-configs", "--alter", "--topic", topic, "--add-config", "cleanup.policy=[compact,],message.format.version=3.0-IV1")
		contains(t, c.znodes().text("/config/topics/"+topic), `"cleanup.policy":"compact"`, `"message.format.version":"2.8-IV1"`)
		contains(t, c.try("kafka-configs", "--alter", "--topic", topic, "--add-config", "compression.zstd.level=5").exits(1).stderr, "inter.broker.protocol.version")
	})
}
