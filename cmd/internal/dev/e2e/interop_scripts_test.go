//go:build interop

package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

func TestScriptsPrintWhatKafkasDo(t *testing.T) {
	c, release := newCluster(t, 2, unhurried), kafka(t, "3.9")
	bootstrap := []string{"--bootstrap-server", c.Brokers[0].Address}
	for class, args := range map[string][]string{
		"org.apache.kafka.tools.ClusterTool":                       append([]string{"cluster-id"}, bootstrap...),
		"org.apache.zookeeper.ZooKeeperMainWithTlsSupportForKafka": {"-server", c.ZooKeeper, "get", "-s", "/cluster/id"},
	} {
		theirs := execute(t, release.Java(class, args...)).exits(0).stdout
		equal(t, class, execute(t, c.tools.Command("kafka-run-class", append([]string{class}, args...)...)).exits(0).stdout, theirs)
	}
	firstBroker := regexp.MustCompile(`(?s)\S+ \(id: 0 .*?\n\)\n`)
	equal(t, "the versions", firstBroker.FindString(c.run("kafka-broker-api-versions")),
		firstBroker.FindString(execute(t, release.Java("kafka.admin.BrokerApiVersionsCommand", bootstrap...)).exits(0).stdout))

	// These two of Kafka's ask the followers.
	topic := c.createTopic(ids{0, 1})
	c.produce(topic, numbered("m", 10, 0))
	c.awaitIdenticalReplicas(topic, 0, 1)
	execute(t, release.Java("org.apache.kafka.tools.TransactionsCommand", append(bootstrap, "find-hanging", "--broker-id", "1")...)).exits(0)
	output := filepath.Join(t.TempDir(), "verification.out")
	verification, err := testbed.StartLogged(release.Java("org.apache.kafka.tools.ReplicaVerificationTool", "--broker-list", c.Bootstrap(), "--report-interval-ms", "100", "--time", "-2"), output)
	must(t, err)
	defer verification.Kill()
	eventually(t, func() error {
		return differs("whether it sees no lag", strings.Contains(readFile(t, output), "max lag is 0 for partition "+topic+"-0 at offset 10"), true)
	})
}
