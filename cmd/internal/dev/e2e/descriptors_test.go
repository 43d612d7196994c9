package e2e

import (
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/dev/testbed"
)

func TestIdleConnectionsLeaveRoomForLogsAndBrokers(t *testing.T) {
	t.Parallel()
	zooKeeper, err := startZooKeeper(t, t.TempDir())
	must(t, err)
	t.Cleanup(func() { zooKeeper.Kill() })
	httpAddress, err := testbed.ReserveAddress()
	must(t, err)
	c := newClusterOn(t, zooKeeper.Address, 0, endlessSessions)
	crowded := c.add(settings{"klamm.http.address": httpAddress})
	crowded.Distribution = underShell{klamm(t), `ulimit -n 256 && exec "$@"`}
	c.start(0)
	for _, address := range []string{crowded.Address, httpAddress} {
		for range 300 {
			socket, err := new(net.Dialer).DialContext(patiently(t), "tcp", address)
			must(t, err)
			t.Cleanup(func() { must(t, socket.Close()) })
		}
	}

	// Everything that follows needs a new connection or a new file.
	zooKeeper.Kill()
	must(t, zooKeeper.Start(patiently(t)))
	c.add()
	c.start(1)
	topic := c.createTopicWith(settings{"segment.bytes": "2000"}, ids{0, 1})
	c.holds(topic, c.produce(topic, numbered("m", 100, 1000), kgo.ProducerBatchMaxBytes(1500)))
	c.awaitIdenticalReplicas(topic, 0, 1)
	output := readFile(t, crowded.OutputPath)
	contains(t, output, "closing the least used connection", "ulimit -n")
	lacks(t, output, "too many open files")
}
