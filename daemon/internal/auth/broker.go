package auth

import (
	"errors"
	"fmt"
	"log/slog"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
)

// Broker is a broker's security settings, put into effect.
type Broker struct {
	// Gates has one for each listener.
	Gates map[string]*Gate
	// Dialers has one for each listener on which brokers reach each other.
	Dialers   map[string]Dialer
	ZooKeeper ZooKeeper
	// Users is nil unless some listener takes SCRAM. The caller keeps it current.
	Users *Users
	// Authorizer is nil unless authorizer.class.name is set. The caller keeps it current.
	Authorizer *Authorizer
}

// Load opens the stores and checks every setting. Its error lists the faults, one a line.
func Load(settings *config.Live, log *slog.Logger) (*Broker, error) {
	static, users := settings.Broker(), new(Users)
	b := &Broker{Gates: map[string]*Gate{}, Dialers: map[string]Dialer{}}
	var err error
	b.ZooKeeper, err = NewZooKeeper(static.Security, log)
	faults := []error{err}
	b.Authorizer, err = newAuthorizer(static.Security)
	faults = append(faults, err)
	for _, listener := range static.Listeners {
		name := listener.Listener
		gate, err := newGate(settings, listener, users, log)
		if err == nil && (name == static.InterBrokerListener || name == static.ControlPlaneListener) {
			b.Dialers[name], err = gate.dialer(static.Security, listener)
		}
		b.Gates[name], faults = gate, append(faults, within("listener "+name, err))
		if gate.takes(SCRAMSHA256) || gate.takes(SCRAMSHA512) {
			b.Users = users
		}
	}
	return b, errors.Join(faults...)
}

func (g *Gate) takes(mechanism Mechanism) bool {
	_, enabled := g.logins[mechanism]
	return enabled
}

// dialer gets through the same gate on the other brokers, with this one's certificate and login.
func (g *Gate) dialer(file Properties, listener meta.Endpoint) (Dialer, error) {
	d := Dialer{Protocol: listener.Protocol, keyring: g.keyring}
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
	jaas, err := BrokerJVM().ServerContext(file, listener.Listener, mechanism)
	if err != nil {
		return d, err
	}
	d.SASL, err = loginOf(mechanism, jaas)
	return d, within(jaas.Origin, err)
}
