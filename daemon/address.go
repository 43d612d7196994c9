package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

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

// checkAddresses looks among the other brokers for one that registered an address of this one's before it did.
// The epoch is NoBrokerEpoch while this broker is not registered.
func (m *membership) checkAddresses(ctx context.Context, epoch meta.BrokerEpoch) error {
	brokers, err := m.session.Load().Brokers(ctx)
	if err != nil {
		return err
	}
	for _, broker := range brokers {
		if broker.ID == m.identity.Broker || epoch != meta.NoBrokerEpoch && broker.Epoch > epoch {
			continue
		}
		for _, theirs := range broker.Endpoints {
			for _, ours := range m.settings.Broker().AdvertisedListeners {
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
