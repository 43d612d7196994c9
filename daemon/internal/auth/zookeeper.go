package auth

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"

	"klamm/daemon/internal/meta"
)

// The system properties by which ZooKeeper's own client is told how to log in.
const (
	zooKeeperSASLProperty      = "zookeeper.sasl.client"
	zooKeeperSectionProperty   = "zookeeper.sasl.clientconfig"
	zooKeeperServiceProperty   = "zookeeper.sasl.client.username"
	zooKeeperCanonicalProperty = "zookeeper.sasl.client.canonicalize.hostname"
)

// ZooKeeper is how to get into ZooKeeper. The zero value is plaintext and anonymous.
type ZooKeeper struct {
	Dialer Dialer
	// Digest is user:password, or nil.
	Digest []byte
	// Protect makes new znodes writable by their creator alone.
	Protect bool
}

// NewZooKeeper reads the zookeeper.* settings of a broker or a command.
func NewZooKeeper(p Properties, jvm JVM, log *slog.Logger) (ZooKeeper, error) {
	var access ZooKeeper
	encrypted, err := p.flag("zookeeper.ssl.client.enable")
	faults := []error{err}
	if encrypted {
		access.Dialer.Protocol = meta.SSL
		access.Dialer.keyring, err = newKeyring(p.under("zookeeper."), log.With("for", "ZooKeeper"))
		faults = append(faults, within("zookeeper.ssl.*", err))
	}
	switch user, password := p.get("zookeeper.digest.username"), p.get("zookeeper.digest.password"); {
	case user != "" && password != "":
		access.Digest = []byte(user + ":" + password)
	case user != "" || password != "":
		faults = append(faults, errors.New("zookeeper.digest.username and zookeeper.digest.password go together; set both"))
	}
	access.Dialer.SASL, err = zooKeeperLogin(p, jvm)
	faults = append(faults, err)
	access.Protect, err = p.flag("zookeeper.set.acl")
	if err = errors.Join(append(faults, err)...); err == nil && access.Protect && !access.HasIdentity() {
		err = errors.New("zookeeper.set.acl is true, but there is no identity to own the znodes; " +
			"name a JAAS file with a Client section in KAFKA_OPTS, or set zookeeper.digest.username and zookeeper.digest.password, or zookeeper.ssl.keystore.location")
	}
	return access, err
}

// zooKeeperLogin is nil unless the JAAS file has a section for ZooKeeper. Then it is Kerberos, or else a password.
func zooKeeperLogin(p Properties, jvm JVM) (sasl.Mechanism, error) {
	wanted, err := p.flag(zooKeeperSASLProperty)
	if p.get(zooKeeperSASLProperty) != "" && !wanted {
		return nil, err
	}
	jaas, err := jvm.ZooKeeperContext()
	if err != nil || len(jaas.Modules) == 0 {
		if err == nil && wanted {
			err = fmt.Errorf("%s is true, but there is nothing to log in with; name a JAAS file with a Client section in %s", zooKeeperSASLProperty, kafkaOpts)
		}
		return nil, err
	}
	if _, found := jaas.Module(kerberosModule); !found {
		options := jaas.Modules[0].Options
		if options["username"] == "" || options["password"] == "" {
			return nil, within(jaas.Origin, errors.New(`it needs username="..." and password="..." to log in to ZooKeeper with`))
		}
		return digestLogin{options["username"], options["password"]}, nil
	}
	id, err := kerberosIdentityOf(jaas, jvm)
	id.serviceName = cmp.Or(Properties(jvm.Property).get(zooKeeperServiceProperty), "zookeeper")
	login := newKerberosLogin(id)
	login.canonicalHosts = !strings.EqualFold(Properties(jvm.Property).get(zooKeeperCanonicalProperty), "false")
	return login, err
}

// HasIdentity reports whether ZooKeeper will know who is calling.
func (z ZooKeeper) HasIdentity() bool {
	return z.Digest != nil || z.Dialer.SASL != nil || z.Dialer.keyring != nil && z.Dialer.keyring.keys().identity != nil
}
