package daemon

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/textfile"
)

func propertiesOf(lines string) map[string]string { return must(textfile.Properties([]byte(lines))) }

// writeKeyStore makes a self-signed PEM store.
func writeKeyStore(t *testing.T) string {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	text := slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))}))
	path := filepath.Join(t.TempDir(), "store.pem")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// stopOnceServing is a log that ends a broker as soon as it has started.
type stopOnceServing struct{ stop func() }

func (s stopOnceServing) Write(line []byte) (int, error) {
	if strings.Contains(string(line), " msg=serving ") {
		s.stop()
	}
	return len(line), nil
}

// tryStart goes round the loader, so it also meets the refusals that the loader does not know of.
func tryStart(ctx context.Context, properties map[string]string) error {
	settings, err := config.Parse(properties)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return newBroker(settings, slog.New(slog.NewTextHandler(stopOnceServing{stop}, nil))).run(ctx)
}

func TestCheckConfigRefusesExactlyWhatABrokerRefuses(t *testing.T) {
	zooKeeper, store, root := startCluster(t, 0, nil).zooKeeper.Address(), writeKeyStore(t), t.TempDir()
	const (
		tls   = "listeners=SSL://127.0.0.1:0\nsecurity.inter.broker.protocol=SSL\n"
		sasl  = "listeners=SASL_PLAINTEXT://127.0.0.1:0\nsecurity.inter.broker.protocol=SASL_PLAINTEXT\nsasl.enabled.mechanisms=PLAIN\nsasl.mechanism.inter.broker.protocol=PLAIN\n"
		login = "listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "
	)
	changes := []string{
		tls, tls + "ssl.keystore.location=" + store, tls + "ssl.keystore.location=" + root + "/absent.p12", tls + "ssl.keystore.key=damaged",
		"ssl.truststore.location=" + store, "ssl.truststore.location=" + root, "ssl.client.auth=required", "ssl.client.auth=perhaps", "ssl.enabled.protocols=TLSv1",
		sasl, sasl + login + `username="a" password="b" user_a="b";`, sasl + login + `user_a="b";`, sasl + login + `username="a`, "sasl.enabled.mechanisms=GSSAPI",
		"authorizer.class.name=kafka.security.authorizer.AclAuthorizer\nallow.everyone.if.no.acl.found=true", "authorizer.class.name=com.example.Own",
		"zookeeper.set.acl=true", "zookeeper.digest.username=a", "zookeeper.ssl.client.enable=yes",
		"zookeeper.connect=", "zookeeper.connect=127.0.0.1:port", `zookeeper.connect="` + zooKeeper + `"`, "zookeeper.connect=" + zooKeeper + "/a//b",
		"klamm.http.address=127.0.0.1:0", "klamm.http.address=9404", "klamm.http.address=127.0.0.1:70000",
		"listeners=PLAINTEXT://127.0.0.1", "inter.broker.listener.name=OTHER", "broker.id=5000", "num.partitions=many", "process.roles=broker",
		"num.io.threads=8", "log.retension.hours=1", "min.insync.replicas=9", "replica.selector.class=Nearest",
	}
	var clusters int
	ctx := t.Context()
	agree := func(t rapid.TB, lines ...string) {
		clusters++
		properties := propertiesOf(fmt.Sprintf("broker.id=0\nlisteners=PLAINTEXT://127.0.0.1:0\ncontrolled.shutdown.enable=false\nlog.dirs=%s/%d\nzookeeper.connect=%s/%[2]d\n%[4]s",
			root, clusters, zooKeeper, strings.Join(lines, "\n")))
		findings := CheckConfig(maps.Clone(properties))
		invalid := slices.ContainsFunc(findings, func(finding ConfigFinding) bool { return finding.Code == "invalid" })
		_, loadErr := LoadConfig(os.DevNull, properties)
		if startErr := tryStart(ctx, properties); invalid != (startErr != nil) || invalid != (loadErr != nil) {
			t.Errorf("with %q\nthe check found %v\nloading gave %v\nstarting gave %v", lines, findings, loadErr, startErr)
		}
	}
	for _, change := range changes {
		agree(t, change)
	}
	rapid.Check(t, func(t *rapid.T) { agree(t, rapid.SliceOfN(rapid.SampledFrom(changes), 2, 4).Draw(t, "changes")...) })
}

func TestCheckConfigFindings(t *testing.T) {
	for lines, want := range map[string][]string{
		"num.io.threads=8\nreplica.selector.class=\nlog.message.format.version=2.8\nquota.producer.default=9223372036854775807": nil,
		"listeners=PLAINTEXT://127.0.0.1:9092\nklamm.http.address=127.0.0.2:9092":                                               nil,
		"klamm.http.address=127.0.0.1:9092":                            {"invalid: klamm.http.address and the listener"},
		"replica.selector.class=Nearest":                               {"ignored-setting: replica.selector.class has no effect in Klamm: consumers fetch from the leader"},
		"max.connections=9\nlistener.name.plaintext.max.connections=5": nil,
		"log.message.format.version=0.10.2":                            {"ignored-setting: log.message.format.version"},
		"listener.name.plaintext.max.connection.creation.rate=many":    {"invalid: listener.name.plaintext.max.connection.creation.rate"},
		"num.partitions=many\nzookeeper.digest.username=a\nzookeeper.set.acl=yes\nzookeeper.connect=zk:port": {
			"invalid: num.partitions", "invalid: zookeeper.digest.username", "invalid: zookeeper.set.acl", "invalid: zookeeper.connect",
		},
	} {
		got := CheckConfig(propertiesOf("zookeeper.connect=zk\n" + lines))
		if !slices.EqualFunc(got, want, func(finding ConfigFinding, start string) bool {
			return strings.HasPrefix(finding.Code+": "+finding.Message, start)
		}) {
			t.Errorf("%q: got %v, want %q", lines, got, want)
		}
	}
}

func TestListenersThatShareAPortTakeOneFamilyEach(t *testing.T) {
	settings := must(config.Parse(propertiesOf("listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT,PLAINTEXT:PLAINTEXT\n" +
		"listeners=A://0.0.0.0:9092,B://[::]:9092,PLAINTEXT://0.0.0.0:9093")))
	if !slices.EqualFunc(settings.Listeners, []string{"tcp4", "tcp6", "tcp"}, func(endpoint meta.Endpoint, want string) bool {
		return networkOf(endpoint, settings.Listeners) == want
	}) {
		t.Errorf("wrong networks for %v", settings.Listeners)
	}
}
