//go:build interop

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

// Kafka's broker and Klamm replicate from each other, and heed the users and ACLs that the other stored.
func TestJavaClientsAuthenticateToAMixedCluster(t *testing.T) {
	release := kafka(t, "3.9")
	c := newSecuredCluster(t, unhurried.With(settings{"connections.max.reauth.ms": "2000", "group.initial.rebalance.delay.ms": "0"}), subject(t), release)
	c.addSCRAMUser("SCRAM-SHA-256", "sue")
	c.addSCRAMUser("SCRAM-SHA-512", "sam")
	var files []string
	client := func(name string, properties settings) {
		files = append(files, propertiesFile(t, settings{"bootstrap.servers": c.Brokers[0].Address, "client.id": name}.With(properties)))
	}
	for i, user := range []string{"carol", "pat", "sue", "sam"} {
		c.administer("kafka-topics", "--create", "--topic", user, "--replica-assignment", []string{"0:1", "0:1", "0:1", "1:0"}[i])
		grant := []string{"--add", "--allow-principal", "User:" + user, "--producer", "--consumer", "--topic", user, "--group", user, "--resource-pattern-type", []string{"literal", "prefixed"}[i%2]}
		execute(t, c.tools.Command("kafka-acls", append(grant, "--bootstrap-server", c.Brokers[i/2].Address, "--command-config", c.login("PLAIN", "admin"))...)).exits(0)
	}
	client("carol", c.certified["carol"].With(settings{"security.protocol": "SSL", "bootstrap.servers": c.mutual}))
	client("pat", c.loginSettings("PLAIN", "pat"))
	client("sue", c.loginSettings("SCRAM-SHA-256", "sue"))
	client("sam", c.loginSettings("SCRAM-SHA-512", "sam"))
	client("sam", c.loginSettings("PLAIN", "pat"))
	client("sam", c.loginSettings("PLAIN", "nobody"))
	equal(t, "what Java saw", execute(t, release.Java("testdata/Secured.java", files...)).exits(0).stdout,
		"carol was here\npat was here\nsue was here\nsam was here\nTopicAuthorizationException\nSaslAuthenticationException\n")
	c.awaitIdenticalReplicas("carol", 0, 1)
	c.awaitIdenticalReplicas("sam", 0, 1)

	// Each side reads a JKS store of keytool's, and both commands print the same.
	jks := filepath.Join(t.TempDir(), "carol.jks")
	execute(t, exec.Command("keytool", "-importkeystore", "-srckeystore", c.certified["carol"]["ssl.keystore.location"], "-srcstorepass", "store-secret",
		"-destkeystore", jks, "-deststoretype", "JKS", "-deststorepass", "store-secret")).exits(0)
	c.administer("kafka-acls", "--add", "--allow-principal", "User:carol", "--operation", "Describe", "--cluster")
	list := []string{"--list", "--cluster", "--bootstrap-server", c.mutual, "--command-config",
		propertiesFile(t, c.certified["carol"].With(settings{"security.protocol": "SSL", "ssl.keystore.type": "JKS", "ssl.keystore.location": jks}))}
	equal(t, "the listing", execute(t, c.tools.Command("kafka-acls", list...)).exits(0).stdout, execute(t, release.Java("kafka.admin.AclCommand", list...)).exits(0).stdout)
}

func TestZooKeeperOverTLS(t *testing.T) {
	dir, certified := t.TempDir(), certify(t, "zookeeper", "broker")
	port, err := testbed.ReservePorts(1)
	must(t, err)
	_, portText, _ := strings.Cut(testbed.Loopback(port), ":")
	server := settings{
		"dataDir": dir, "secureClientPortAddress": "127.0.0.1", "secureClientPort": portText, "admin.enableServer": "false",
		"serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
	}
	access := settings{"zookeeper.ssl.client.enable": "true"}
	for name, value := range certified["zookeeper"] {
		server[strings.Replace(name, "store", "Store", 1)] = value
		access["zookeeper."+name] = certified["broker"][name]
	}
	zooKeeper, err := testbed.StartLogged(kafka(t, "3.9").Java("org.apache.zookeeper.server.ZooKeeperServerMain", propertiesFile(t, server)), filepath.Join(dir, "zookeeper.out"))
	must(t, err)
	t.Cleanup(zooKeeper.Kill)

	c := newClusterOn(t, testbed.Loopback(port)+"/kafka", 1, unhurried, access, settings{"zookeeper.set.acl": "true", "zookeeper.connection.timeout.ms": "60000"}).via(viaZooKeeper)
	c.run("kafka-topics", "--create", "--topic", "orders", "--replica-assignment", "0", "--zk-tls-config-file", propertiesFile(t, access))
	c.awaitLeader("orders", 0)
	delete(access, "zookeeper.ssl.truststore.location")
	contains(t, c.try("kafka-topics", "--list", "--zk-tls-config-file", propertiesFile(t, access)).exits(4).stderr, "not trusted")
}

// Kafka does not count the hidden topics, and 2.8 refuses to list log directories by listing none.
func TestAPartialViewOfKafkaIsRefused(t *testing.T) {
	for _, series := range []string{"2.8", "3.9"} {
		t.Run(series, func(t *testing.T) { partialViewIsRefused(newSecuredCluster(t, unhurried, kafka(t, series))) })
	}
}
