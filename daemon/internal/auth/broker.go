package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
)

// Broker is a broker's security settings, put into effect.
type Broker struct {
	// Gates has one for each listener that the broker starts with.
	Gates map[string]*Gate
	// Dialers has one for each listener on which brokers reach each other.
	Dialers   map[string]Dialer
	ZooKeeper ZooKeeper
	// Users is those of SCRAM, which a listener that is added later may take too. The caller keeps it current.
	Users *Users
	// Authorizer is nil unless authorizer.class.name is set. The caller keeps it current.
	Authorizer *Authorizer
}

// LoadFile is Load before the overrides have been read. If they may hold passwords, the listeners have to wait for them.
func LoadFile(settings *config.Live, log *slog.Logger) (*Broker, error) {
	if settings.Broker().MayStorePasswords() {
		return loadWithoutListeners(settings.Broker(), log)
	}
	return Load(settings, log)
}

func loadWithoutListeners(static *config.Broker, log *slog.Logger) (*Broker, error) {
	b := &Broker{Gates: map[string]*Gate{}, Dialers: map[string]Dialer{}, Users: new(Users)}
	var accessErr, authorizerErr error
	b.ZooKeeper, accessErr = NewZooKeeper(static.Security, BrokerJVM(), log)
	b.Authorizer, authorizerErr = newAuthorizer(static.Security)
	return b, errors.Join(accessErr, authorizerErr)
}

// Load opens the stores and checks every setting. Its error lists the faults, one a line.
func Load(settings *config.Live, log *slog.Logger) (*Broker, error) {
	static := settings.Broker()
	b, err := loadWithoutListeners(static, log)
	faults := []error{err}
	for _, listener := range static.Listeners {
		name := listener.Listener
		gate, err := newGate(settings, listener, b.Users, log)
		if err == nil && (name == static.InterBrokerListener || name == static.ControlPlaneListener) {
			b.Dialers[name], err = gate.dialer(settings, listener)
		}
		b.Gates[name], faults = gate, append(faults, within("listener "+name, err))
	}
	return b, errors.Join(faults...)
}

// NewGate is the gate for a listener that is added while the broker runs.
func (b *Broker) NewGate(settings *config.Live, listener meta.Endpoint, log *slog.Logger) (*Gate, error) {
	gate, err := newGate(settings, listener, b.Users, log)
	return gate, within("listener "+listener.Listener, err)
}

func (g *Gate) takes(mechanism Mechanism) bool {
	_, enabled := g.logins[mechanism]
	return enabled
}

// dialer gets through the same gate on the other brokers, with this one's certificate and login.
func (g *Gate) dialer(settings *config.Live, listener meta.Endpoint) (Dialer, error) {
	d, file, jvm := Dialer{Protocol: listener.Protocol, keyring: g.keyring}, Properties(settings.Broker().Security), BrokerJVM()
	if !usesSASL(listener.Protocol) {
		return d, nil
	}
	const choice = "sasl.mechanism.inter.broker.protocol"
	mechanism, err := parseMechanism(choice, file.get(choice))
	if err != nil {
		return d, err
	}
	if !g.takes(mechanism) {
		return d, fmt.Errorf("%s is %s; add that to sasl.enabled.mechanisms", choice, mechanism)
	}
	jaas, err := jvm.ServerContext(file, listener.Listener, mechanism)
	if err != nil {
		return d, err
	}
	d.SASL, err = loginOf(mechanism, mechanismProperties(settings, listener.Listener, mechanism), jaas, jvm)
	return d, err
}

// FetchKeySets asks every source of OAuth keys now, which otherwise waits for the first token.
func (b *Broker) FetchKeySets(ctx context.Context) error {
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(b.Gates)) {
		if keys := b.Gates[name].logins[OAuthBearer].keys; keys != nil {
			faults = append(faults, within("listener "+name, keys.refresh(ctx)))
		}
	}
	return errors.Join(faults...)
}
