package auth

import (
	"errors"
	"log/slog"

	"klamm/daemon/internal/meta"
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
func NewZooKeeper(p Properties, log *slog.Logger) (ZooKeeper, error) {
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
	access.Protect, err = p.flag("zookeeper.set.acl")
	if err = errors.Join(append(faults, err)...); err == nil && access.Protect && !access.HasIdentity() {
		err = errors.New("zookeeper.set.acl is true, but there is no identity to own the znodes, and Klamm cannot log in to ZooKeeper by SASL; " +
			"set zookeeper.digest.username and zookeeper.digest.password, or zookeeper.ssl.keystore.location")
	}
	return access, err
}

// HasIdentity reports whether ZooKeeper will know who is calling.
func (z ZooKeeper) HasIdentity() bool {
	return z.Digest != nil || z.Dialer.keyring != nil && z.Dialer.keyring.keys().identity != nil
}
