package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

const readvertisePause = 10 * time.Second

// addressTakenError means that another broker has registered an address that this one advertises. Were both
// to join, clients and the controller would take one of them for the other.
type addressTakenError struct {
	address string
	holder  meta.Broker
}

func (e *addressTakenError) Error() string {
	return fmt.Sprintf("the advertised address %s is already registered by broker %d; give this broker an address of its own "+
		"in listeners and advertised.listeners, or stop that broker", e.address, e.holder.ID)
}

// resolvedEndpoints keeps the last result of looking up this machine's name, so that a broker rejoins under the name that
// it had even while DNS is away.
type resolvedEndpoints struct {
	sync.Mutex
	asked, found []meta.Endpoint
}

// endpoints is what the settings advertise.
func (m *membership) endpoints(ctx context.Context, settings *config.Broker) ([]meta.Endpoint, error) {
	m.resolved.Lock()
	defer m.resolved.Unlock()
	if !slices.Equal(m.resolved.asked, settings.AdvertisedListeners) {
		found, err := settings.Endpoints(ctx, config.SystemResolver)
		if err != nil {
			return nil, err
		}
		m.resolved.asked, m.resolved.found = settings.AdvertisedListeners, found
	}
	return m.resolved.found, nil
}

// registration opens and closes listeners until they are those of the settings in force, and returns this broker as it
// should be registered with them.
func (m *membership) registration(ctx context.Context, bound *listeners) (meta.Broker, error) {
	settings := m.settings.Broker()
	// When stored listeners are faulty, the settings have the file's in their place, which may be less secure.
	if err := settings.CheckStoredSecurity(); err != nil {
		return meta.Broker{}, err
	}
	endpoints, err := m.endpoints(ctx, settings)
	if err == nil {
		err = bound.change(ctx, settings.Listeners)
	}
	if err != nil {
		return meta.Broker{}, err
	}
	return meta.Broker{ID: m.identity.Broker, Rack: settings.Rack, Endpoints: bound.withPorts(endpoints)}, nil
}

// followEndpoints keeps the listeners and the registration in step with the settings for as long as the session lasts. An
// address that is taken, or a name that cannot be looked up, leaves the registration as it is until a later try succeeds.
func (m *membership) followEndpoints(ctx context.Context, session *zkstore.Session, bound *listeners) error {
	for {
		var retry <-chan time.Time
		changed := m.settings.BrokerChanged()
		if err := m.updateRegistration(ctx, session, bound); err != nil && ctx.Err() == nil {
			m.log.Warn("cannot change to the new listeners or addresses; keeping the old ones", "error", err)
			retry = time.After(readvertisePause)
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *membership) updateRegistration(ctx context.Context, session *zkstore.Session, bound *listeners) error {
	wanted, err := m.registration(ctx, bound)
	if err != nil || slices.Equal(wanted.Endpoints, m.advertised.Load().Endpoints) {
		return err
	}
	if err := m.checkAddresses(ctx, meta.NoBrokerEpoch); err != nil {
		return err
	}
	if err := session.UpdateRegistration(ctx, wanted); err != nil {
		return err
	}
	m.advertised.Store(&wanted)
	m.log.Info("advertising new addresses", "listeners", wanted.Endpoints)
	return nil
}

// checkAddresses looks among the other brokers for one that registered an address of this one's before it did.
// The epoch is NoBrokerEpoch while this broker is not registered.
func (m *membership) checkAddresses(ctx context.Context, epoch meta.BrokerEpoch) error {
	brokers, err := m.session.Load().Brokers(ctx)
	if err != nil {
		return err
	}
	endpoints, err := m.endpoints(ctx, m.settings.Broker())
	if err != nil {
		return err
	}
	for _, broker := range brokers {
		if broker.ID == m.identity.Broker || epoch != meta.NoBrokerEpoch && broker.Epoch > epoch {
			continue
		}
		for _, theirs := range broker.Endpoints {
			for _, ours := range endpoints {
				if ours.Port == theirs.Port && strings.EqualFold(ours.Host, theirs.Host) {
					return &addressTakenError{ours.Address(), broker}
				}
			}
		}
	}
	return nil
}

// awaitAddresses returns once no other broker has registered an address of this one's. It waits only for a
// holder that does not answer, as when this broker replaces one that has just crashed.
func (m *membership) awaitAddresses(ctx context.Context, peers *wire.Peers) error {
	watcher := m.session.Load().NewWatcher()
	defer watcher.Close()
	patience, cancel := context.WithTimeout(ctx, m.expiryTimeMax())
	defer cancel()
	for {
		err := m.checkAddresses(ctx, meta.NoBrokerEpoch)
		taken, isTaken := errors.AsType[*addressTakenError](err)
		if !isTaken || answers(ctx, peers, taken.holder) {
			return err
		}
		if _, err := watcher.Get(ctx, zkstore.BrokerPath(taken.holder.ID)); errors.Is(err, zkclient.ErrNoNode) {
			continue
		} else if err != nil {
			return err
		}
		m.log.Info("waiting for another broker's registration of this address to expire", "address", taken.address, "registered_by", taken.holder.ID)
		if _, err := watcher.Wait(patience); ctx.Err() == nil && patience.Err() != nil {
			return taken
		} else if err != nil {
			return err
		}
	}
}
