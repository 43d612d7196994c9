package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"klamm/cmd/internal/dev/testbed"
)

// certify returns the ssl.* settings of each name, with PKCS12 stores from one new authority.
func certify(t *testing.T, names ...string) map[string]settings {
	authority, err := testbed.NewAuthority()
	must(t, err)
	certified := map[string]settings{}
	for _, name := range names {
		certified[name], err = authority.Certify(t.TempDir(), name)
		must(t, err)
	}
	return certified
}

func jaas(mechanism, user, more string) string {
	module := "scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		module = "plain.PlainLoginModule"
	}
	return fmt.Sprintf(`org.apache.kafka.common.security.%s required username="%s" password="%[2]s-secret" %s;`, module, user, more)
}

func propertiesFile(t *testing.T, properties settings) string {
	path := filepath.Join(t.TempDir(), "client.properties")
	must(t, properties.WriteFile(path))
	return path
}

// securedCluster has no open listener. Each broker's Address is SASL_SSL, and the controller uses mutual TLS.
type securedCluster struct {
	cluster
	certified map[string]settings // for "broker" and "carol"
	mutual    string              // the first broker's SSL listener
}

var zooKeeperDigest = settings{"zookeeper.digest.username": "kafka", "zookeeper.digest.password": "digest-secret"}

// newSecuredCluster starts a broker of each distribution. The users "broker" and "admin" may do anything.
func newSecuredCluster(t *testing.T, more settings, distributions ...testbed.Distribution) securedCluster {
	c := securedCluster{cluster: newCluster(t, 0), certified: certify(t, "broker", "carol")}
	for _, distribution := range distributions {
		port, err := testbed.ReservePorts(1)
		must(t, err)
		broker := c.add(c.certified["broker"], more, settings{
			"security.inter.broker.protocol": "SASL_SSL", "control.plane.listener.name": "SSL",
			"ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:^CN=(.*),O=Shop$/$1/",
			"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol": "PLAIN",
			"listener.name.sasl_ssl.plain.sasl.jaas.config":         jaas("PLAIN", "broker", `user_broker="broker-secret" user_admin="admin-secret" user_pat="pat-secret"`),
			"listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": jaas("SCRAM", "broker", ""),
			"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": jaas("SCRAM", "broker", ""),
			"authorizer.class.name":                                 "kafka.security.authorizer.AclAuthorizer", "super.users": "User:broker;User:admin",
			"offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "1",
			"transaction.state.log.num.partitions": "1", "transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
		})
		broker.Distribution = distribution
		broker.Settings["listeners"] = "SASL_SSL://" + broker.Address + ",SSL://" + testbed.Loopback(port)
		if broker.ID == 0 {
			c.mutual = testbed.Loopback(port)
		}
		must(t, broker.Launch())
	}
	c.awaitBrokers()
	return c
}

// awaitBrokers goes by their disks, which each broker must list itself.
func (c securedCluster) awaitBrokers() {
	c.t.Helper()
	for _, broker := range c.Brokers {
		eventually(c.t, func() error {
			listing := execute(c.t, c.tools.Command("kafka-log-dirs", "--describe", "--bootstrap-server", broker.Address, "--command-config", c.login("PLAIN", "admin")))
			return differs("brokers that answer ("+listing.stderr+")", strings.Count(listing.stdout, `"logDir":`), len(c.Brokers))
		})
	}
}

func (c securedCluster) loginSettings(mechanism, user string) settings {
	return c.certified["carol"].With(settings{"security.protocol": "SASL_SSL", "sasl.mechanism": mechanism, "sasl.jaas.config": jaas(mechanism, user, "")})
}

func (c securedCluster) login(mechanism, user string) string {
	return propertiesFile(c.t, c.loginSettings(mechanism, user))
}

// as runs a command with a file of client properties.
func (c securedCluster) as(properties, input, name string, args ...string) outcome {
	c.t.Helper()
	result := execute(c.t, withInput(c.command(name, append(args, "--command-config", properties)...), input))
	lacks(c.t, result.stdout+result.stderr, "-secret")
	return result
}

func (c securedCluster) administer(name string, args ...string) string {
	c.t.Helper()
	return c.as(c.login("PLAIN", "admin"), "", name, args...).exits(0).stdout
}

func (c securedCluster) addSCRAMUser(mechanism, user string) {
	c.t.Helper()
	c.administer("kafka-configs", "--alter", "--entity-type", "users", "--entity-name", user, "--add-config", mechanism+"=[password="+user+"-secret]")
}

func TestAClusterWithEveryListenerSecured(t *testing.T) {
	t.Parallel()
	c := newSecuredCluster(t, zooKeeperDigest.With(settings{"zookeeper.set.acl": "true", "connections.max.reauth.ms": "3000"}), subject(t), subject(t), subject(t))
	topic, lines := "orders", strings.Join(numbered("m", 500, 100), "\n")+"\n"
	c.addSCRAMUser("SCRAM-SHA-256", "broker")
	c.addSCRAMUser("SCRAM-SHA-512", "sam")
	c.stop(2)
	c.Brokers[2].Settings["sasl.mechanism.inter.broker.protocol"] = "SCRAM-SHA-256"
	must(t, c.Brokers[2].Launch())
	c.awaitBrokers()

	c.administer("kafka-topics", "--create", "--topic", topic, "--replica-assignment", "0:1")
	c.administer("kafka-acls", "--add", "--allow-principal", "User:sam", "--producer", "--consumer", "--topic", topic, "--group", "g")
	sam, pat := c.login("SCRAM-SHA-512", "sam"), c.login("PLAIN", "pat")
	c.as(sam, lines, "kafka-console-producer", "--topic", topic).exits(0)
	c.awaitIdenticalReplicas(topic, 0, 1)
	contains(t, c.as(pat, "x\n", "kafka-console-producer", "--topic", topic).exits(1).stderr, "uthoriz")
	contains(t, c.as(c.login("SCRAM-SHA-256", "sam"), "", "kafka-topics", "--list").exits(1).stderr, "cannot log in")
	contains(t, c.as(propertiesFile(t, nil), "", "kafka-topics", "--list").exits(4).stderr, "security.protocol")

	move := []string{"--execute", "--wait", "--reassignment-json-file", planFile(t, topic, 2, 1)}
	c.as(sam, "", "kafka-reassign-partitions", move...).exits(1)
	c.administer("kafka-reassign-partitions", move...)
	c.awaitIdenticalReplicas(topic, 2, 1)
	awaitGone(t, c.replicaDir(0, topic))
	equal(t, "what sam reads", c.as(sam, "", "kafka-console-consumer", "--topic", topic, "--group", "g", "--from-beginning", "--max-messages", "500").exits(0).stdout, lines)

	// ZooKeeper takes changes only from the brokers' identity, and a command protects its znodes as they do.
	grant := []string{"--authorizer-properties", "zookeeper.connect=" + c.ZooKeeper, "--add", "--allow-principal", "User:pat", "--producer", "--topic", "ord", "--resource-pattern-type", "prefixed"}
	contains(t, execute(t, c.tools.Command("kafka-acls", grant...)).exits(1).stderr, "ZooKeeper ACL")
	execute(t, c.tools.Command("kafka-acls", append(grant, "--command-config", c.login("PLAIN", "admin"), "--zk-tls-config-file", propertiesFile(t, zooKeeperDigest))...)).exits(0)
	c.as(pat, "x\n", "kafka-console-producer", "--topic", topic).exits(0)
	server, chroot, _ := strings.Cut(c.ZooKeeper, "/")
	stranger, _, err := zk.Connect([]string{server}, 10*time.Second, zk.WithLogInfo(false))
	must(t, err)
	defer stranger.Close()
	_, _, err = stranger.Get("/" + chroot + "/config/users/sam")
	failsWith(t, err, zk.ErrNoAuth)
	_, err = stranger.Set("/"+chroot+"/kafka-acl-extended/prefixed/Topic/ord", nil, -1)
	failsWith(t, err, zk.ErrNoAuth)

	contains(t, c.administer("kafka-configs", "--describe", "--all", "--broker", "0"), "ssl.keystore.password=null", "zookeeper.digest.password=null")
	for _, broker := range c.Brokers {
		lacks(t, readFile(t, broker.OutputPath), "-secret")
	}
}
