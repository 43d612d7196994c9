//go:build interop

package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"klamm/cmd/internal/dev/testbed"
)

// Each test here starts with Kafka, sees a Java client log in, swaps a broker for Klamm after a preflight, and sees it again.

// withJavaOptions gives every process of a distribution the same system properties.
type withJavaOptions struct {
	testbed.Distribution
	options string
}

func (w withJavaOptions) Command(name string, args ...string) *exec.Cmd {
	return w.apply(w.Distribution.Command(name, args...))
}

func (w withJavaOptions) apply(command *exec.Cmd) *exec.Cmd {
	command.Env = append(os.Environ(), "JAVA_TOOL_OPTIONS="+w.options)
	return command
}

// loginCluster is two of Kafka 3.9's brokers, which reach each other on their second listener.
type loginCluster struct {
	cluster
	java    withJavaOptions
	secured []string // those listeners
}

func newLoginCluster(t *testing.T, zooKeeper, javaOptions, protocol string, more settings) loginCluster {
	c := loginCluster{cluster: newClusterOn(t, zooKeeper, 0, unhurried, more), java: withJavaOptions{kafka(t, "3.9"), javaOptions}}
	c.Distribution, c.tools = c.java, withJavaOptions{klamm(t), javaOptions}
	for range 2 {
		address, err := testbed.ReserveAddress()
		must(t, err)
		c.secured = append(c.secured, strings.Replace(address, "127.0.0.1", "localhost", 1))
		broker := c.add(settings{
			"security.inter.broker.protocol": protocol, "log.cleaner.dedupe.buffer.size": "2000000", "group.initial.rebalance.delay.ms": "0",
			"offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "2",
			"transaction.state.log.num.partitions": "1", "transaction.state.log.replication.factor": "2", "transaction.state.log.min.isr": "1",
		})
		broker.Settings["listeners"] += "," + protocol + "://" + c.secured[broker.ID]
	}
	return c
}

// javaLogsIn writes through broker 0 to a topic that broker 1 copies, and the other way round. The wrong client is refused.
func (c loginCluster) javaLogsIn(right, wrong settings) {
	c.t.Helper()
	var files []string
	want, topics := "", []string{c.createTopic(ids{0, 1}), c.createTopic(ids{1, 0})}
	for _, topic := range topics {
		files, want = append(files, propertiesFile(c.t, right.With(settings{"bootstrap.servers": c.secured[0], "client.id": topic}))), want+topic+" was here\n"
	}
	files = append(files, propertiesFile(c.t, right.With(wrong, settings{"bootstrap.servers": c.secured[0], "client.id": topics[0]})))
	equal(c.t, "what Java saw", execute(c.t, c.java.apply(kafka(c.t, "3.9").Java("testdata/Secured.java", files...))).exits(0).stdout, want+"SaslAuthenticationException\n")
	for _, topic := range topics {
		c.awaitIdenticalReplicas(topic, 0, 1)
	}
}

// commandLogsIn lists the topics on a broker's second listener.
func (c loginCluster) commandLogsIn(broker int, properties settings) outcome {
	c.t.Helper()
	result := execute(c.t, c.tools.Command("kafka-topics", "--list", "--bootstrap-server", c.secured[broker], "--command-config", propertiesFile(c.t, properties)))
	lacks(c.t, result.stdout+result.stderr, "-secret")
	return result
}

// startZooKeeperWithSASL returns the address of a server that takes the logins of a JAAS file's Server section.
func startZooKeeperWithSASL(t *testing.T, javaOptions string) string {
	address, err := testbed.ReserveAddress()
	must(t, err)
	host, port, _ := strings.Cut(address, ":")
	dir := t.TempDir()
	command := kafka(t, "3.9").Java("org.apache.zookeeper.server.ZooKeeperServerMain", propertiesFile(t, settings{
		"dataDir": dir, "clientPortAddress": host, "clientPort": port, "admin.enableServer": "false", "tickTime": "1000",
		"authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
	}))
	server, err := testbed.StartLogged(withJavaOptions{options: javaOptions}.apply(command), filepath.Join(dir, "zookeeper.out"))
	must(t, err)
	t.Cleanup(server.Kill)
	eventually(t, func() error {
		if !server.Running() {
			t.Fatal(readFile(t, filepath.Join(dir, "zookeeper.out")))
		}
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	return address
}

// onlyItsLoginWritesToZooKeeper needs zookeeper.set.acl, and a topic of Klamm's making for Kafka to delete.
func (c loginCluster) onlyItsLoginWritesToZooKeeper() {
	c.t.Helper()
	create := []string{"--create", "--topic", uniqueName(c.t), "--replica-assignment", "0:1", "--zookeeper", c.ZooKeeper}
	contains(c.t, execute(c.t, klamm(c.t).Command("kafka-topics", create...)).exits(1).stderr, "ZooKeeper")
	execute(c.t, c.tools.Command("kafka-topics", create...)).exits(0)
	c.run("kafka-topics", "--delete", "--topic", create[2])
}

func TestTakeoverWithKerberos(t *testing.T) {
	kdc, err := testbed.StartKDC(patiently(t), t.TempDir(), "kafka/localhost", "zookeeper/localhost", "alice", "stranger/elsewhere")
	must(t, err)
	t.Cleanup(kdc.Kill)
	module := func(principal string) string {
		return fmt.Sprintf(`com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab="%s" principal="%s";`, kdc.Keytab(principal), principal)
	}
	options := "-Djava.security.krb5.conf=" + kdc.ConfigPath + " -Djava.security.auth.login.config=" +
		file(t, fmt.Sprintf("KafkaServer {%s};\nClient {%[1]s};\nServer {%s};", module("kafka/localhost"), module("zookeeper/localhost")))
	c := newLoginCluster(t, startZooKeeperWithSASL(t, options)+"/kafka", options, "SASL_PLAINTEXT", settings{
		"sasl.kerberos.service.name": "kafka", "sasl.kerberos.principal.to.local.rules": "RULE:[2:$1](kafka)s/k/K/,RULE:[1:$1@$0](.*@KLAMM.TEST)s/@.*///U",
		"zookeeper.set.acl": "true", "authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:Kafka;User:ALICE;User:ANONYMOUS",
	})
	c.start(0, 1)
	alice := settings{"security.protocol": "SASL_PLAINTEXT", "sasl.kerberos.service.name": "kafka", "sasl.jaas.config": module("alice")}
	c.commandLogsIn(0, alice).exits(0)

	bare := c.cluster
	bare.tools = klamm(t)
	bare.objection("environment", "java.security.auth.login.config")
	c.swap(0, c.tools)
	c.javaLogsIn(alice, settings{"sasl.kerberos.service.name": "zookeeper"})
	c.onlyItsLoginWritesToZooKeeper()
	contains(t, c.commandLogsIn(0, alice.With(settings{"sasl.jaas.config": module("stranger/elsewhere")})).exits(1).stderr, "none of sasl.kerberos.principal.to.local.rules")

	// MIT's library, unlike Java's, has the broker prove itself.
	execute(t, kdc.Command("kinit", "-k", "-t", kdc.Keytab("alice"), "alice")).exits(0)
	contains(t, execute(t, kdc.Command("kcat", "-L", "-b", c.secured[0], "-X", "security.protocol=SASL_PLAINTEXT", "-X", "sasl.kerberos.min.time.before.relogin=0")).exits(0).stdout, "2 brokers")
	cached := `com.sun.security.auth.module.Krb5LoginModule required useTicketCache=true ticketCache="` + kdc.TicketCache() + `";`
	c.commandLogsIn(1, alice.With(settings{"sasl.jaas.config": cached})).exits(0)
}

// identityProvider issues tokens over HTTPS to the clients whose secret is their id and "+/-secret".
type identityProvider struct {
	*httptest.Server
	key atomic.Pointer[jose.JSONWebKey]
}

func (p *identityProvider) rotate(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	p.key.Store(&jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: "RS256", Use: "sig"})
}

func (p *identityProvider) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	key := p.key.Load()
	var answer any = jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}}
	if request.URL.Path == "/token" {
		id, secret, _ := request.BasicAuth()
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
		if err != nil || secret != id+"+/-secret" {
			http.Error(w, "wrong: "+secret, http.StatusUnauthorized)
			return
		}
		token, _ := jwt.Signed(signer).Claims(jwt.Claims{ // An empty one fails the test.
			Subject: id, Audience: jwt.Audience{request.FormValue("scope")}, IssuedAt: jwt.NewNumericDate(time.Now()), Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour)),
		}).Serialize()
		answer = map[string]string{"access_token": token}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // The client reports what it lacks.
}

func TestTakeoverWithOAuth(t *testing.T) {
	const classes, prefix = "org.apache.kafka.common.security.oauthbearer.OAuthBearer", "listener.name.sasl_plaintext.oauthbearer."
	provider := &identityProvider{}
	provider.rotate(t)
	provider.Server = httptest.NewTLSServer(provider)
	t.Cleanup(provider.Close)
	authority := file(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw})))
	module := func(id, secret, scope string) string {
		return fmt.Sprintf(`%sLoginModule required clientId="%s" clientSecret="%s+/-secret" scope="%s" ssl.truststore.type=PEM ssl.truststore.location="%s" ssl.protocol="TLSv1.3";`,
			classes, id, secret, scope, authority)
	}
	c := newLoginCluster(t, sharedZooKeeper(t).Address+"/"+uniqueName(t), "-Dunused", "SASL_PLAINTEXT", settings{
		"sasl.enabled.mechanisms": "OAUTHBEARER", "sasl.mechanism.inter.broker.protocol": "OAUTHBEARER", "sasl.oauthbearer.expected.audience": "kafka",
		"sasl.oauthbearer.jwks.endpoint.url": provider.URL + "/keys", "sasl.oauthbearer.token.endpoint.url": provider.URL + "/token",
		prefix + "sasl.server.callback.handler.class": classes + "ValidatorCallbackHandler", prefix + "sasl.login.callback.handler.class": classes + "LoginCallbackHandler",
		prefix + "sasl.jaas.config": module("broker", "broker", "kafka"),
	})
	c.start(0, 1)
	shop := settings{
		"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER", "sasl.login.callback.handler.class": classes + "LoginCallbackHandler",
		"sasl.oauthbearer.token.endpoint.url": provider.URL + "/token", "sasl.jaas.config": module("shop", "shop", "kafka"),
	}
	c.commandLogsIn(0, shop).exits(0)
	c.objection("oauth", "connection refused", "--override", "sasl.oauthbearer.jwks.endpoint.url=https://127.0.0.1:1/keys")
	c.swap(0, c.tools)
	c.javaLogsIn(shop, settings{"sasl.jaas.config": module("shop", "shop", "another-service")})
	contains(t, c.commandLogsIn(0, shop.With(settings{"sasl.jaas.config": module("shop", "wrong", "kafka")})).exits(1).stderr, "check clientId")

	c.swap(1, c.tools)
	provider.rotate(t)
	eventually(t, func() error { return differs("exit code with the new key", c.commandLogsIn(0, shop).code, 0) })
}

func TestTakeoverWithSecretsWhereTheyReallyAre(t *testing.T) {
	const digest, plain = "org.apache.zookeeper.server.auth.DigestLoginModule required", "listener.name.sasl_plaintext.plain.sasl.jaas.config"
	loginFile := func(password string) string {
		return "-Djava.security.auth.login.config=" + file(t, fmt.Sprintf(`Client {%s username="kafka" password="%s";}; Server {%[1]s user_kafka="zoo-secret";};`, digest, password))
	}
	options := loginFile("zoo-secret")
	c := newLoginCluster(t, startZooKeeperWithSASL(t, options)+"/kafka", options, "SASL_PLAINTEXT", settings{
		"sasl.enabled.mechanisms": "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN", "zookeeper.set.acl": "true",
		"config.providers": "file", "config.providers.file.class": "org.apache.kafka.common.config.provider.FileConfigProvider",
		"password.encoder.secret": "${file:" + file(t, "encoder=encoder-secret") + ":encoder}",
	})
	// The users are in no file. Kafka's tool encrypts them for one broker, and Klamm's for the other.
	execute(t, c.tools.Command("kafka-configs", "--zookeeper", c.ZooKeeper, "--alter", "--user", "first", "--add-config", "SCRAM-SHA-256=[password=p]",
		"--zk-tls-config-file", file(t, "zookeeper.set.acl=true"))).exits(0)
	users := propertiesFile(t, settings{plain: jaas("PLAIN", "broker", `user_broker="broker-secret" user_pat="pat-secret"`), "password.encoder.secret": "encoder-secret"})
	for id, tools := range []testbed.Distribution{c.java, c.tools} {
		execute(t, tools.Command("kafka-configs", "--zookeeper", c.ZooKeeper, "--alter", "--broker", fmt.Sprint(id), "--add-config-file", users)).exits(0)
	}
	c.start(0, 1)
	pat := settings{"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.jaas.config": jaas("PLAIN", "pat", "")}
	c.objection("stored-setting", "another secret", "--override", "password.encoder.secret=mistyped")
	c.swap(0, c.tools)
	c.javaLogsIn(pat, settings{"sasl.jaas.config": jaas("PLAIN", "nobody", "")})
	c.onlyItsLoginWritesToZooKeeper()
	contains(t, execute(t, withJavaOptions{klamm(t), loginFile("wrong")}.Command("kafka-topics", "--list", "--zookeeper", c.ZooKeeper)).stderr, "refused the SASL login")
	lacks(t, readFile(t, c.Brokers[0].OutputPath), "-secret")
}
