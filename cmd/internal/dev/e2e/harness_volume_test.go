package e2e

import (
	"os/exec"
	"slices"
	"strconv"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

// onSmallVolume runs a broker in a mount namespace of its own, with a tmpfs on its log directory.
type onSmallVolume struct {
	testbed.Distribution
	dir     string
	sizeMiB int
}

func (v onSmallVolume) Command(name string, args ...string) *exec.Cmd {
	const script = `mkdir -p "$1" && mount -t tmpfs -o "size=$2m" tmpfs "$1" && shift 2 && exec "$@"`
	broker := v.Distribution.Command(name, args...)
	return exec.Command("unshare", slices.Concat([]string{"-rm", "sh", "-c", script, "sh", v.dir, strconv.Itoa(v.sizeMiB), broker.Path}, broker.Args[1:])...)
}

// addOnSmallVolume skips the test on a machine that lets nobody mount a tmpfs.
func (c cluster) addOnSmallVolume(sizeMiB int) {
	c.t.Helper()
	if said, err := (onSmallVolume{c.Distribution, c.t.TempDir(), 1}).Command("version").CombinedOutput(); err != nil {
		c.t.Skipf("cannot mount a small volume: %v: %s", err, said)
	}
	broker := c.add()
	broker.Distribution = onSmallVolume{broker.Distribution, broker.LogDir, sizeMiB}
	c.start(broker.ID)
}

// withFullDisk returns one broker whose volume a topic has filled to over 90%.
func withFullDisk(t *testing.T) (c cluster, topic string) {
	c = newCluster(t, 0, smallInternalTopics, settings{"log.retention.check.interval.ms": "200", "log.segment.delete.delay.ms": "0"})
	c.addOnSmallVolume(10)
	topic = c.createTopicWith(settings{"segment.bytes": "1000000"}, ids{0})
	c.produce(topic, numbered("m", 190, 50_000))
	return c, topic
}
