package controller

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// The first redial decides how fast a failover is, so it comes at once.
var redialBackoff = routine.Backoff{First: time.Millisecond, Max: 500 * time.Millisecond}

// startLivenessProbe notices at once when a broker's process dies: the connection to it closes, and its port refuses a
// new one. The controller probes every broker, and every broker the controller.
//
// All that the probe does is end the registration early, as its session's expiry would, so safety still rests on
// epochs. If the broker is alive after all it registers again, and asks not to be probed for a while.
func (o Options) startLivenessProbe(ctx context.Context, session *zkstore.Session, broker meta.Broker) (stop func()) {
	if broker.ID == o.Self || !o.Settings.Broker().FastFailover {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		err := routine.Contain(func() error {
			if !o.awaitDeath(ctx, broker) {
				return nil
			}
			return o.declareDead(ctx, session, broker)
		})
		if ctx.Err() == nil && zkclient.Ignore(err, zkclient.ErrNoNode) != nil {
			o.Log.Warn("a broker that may be dead keeps its place until its session ends", "broker", broker.ID, "error", err)
		}
	})
	return func() { cancel(); watching.Wait() }
}

func (o Options) awaitDeath(ctx context.Context, broker meta.Broker) bool {
	client := o.Peers.Client(broker)
	// A port that has only ever refused says more of a firewall than of the broker.
	reached := false
	for failures := 0; ctx.Err() == nil; failures++ {
		answered, err := client.WaitForClose(ctx)
		if reached && errors.Is(err, syscall.ECONNREFUSED) {
			return true
		}
		if answered {
			reached, failures = true, 0
		}
		redialBackoff.Wait(ctx, failures)
	}
	return false
}

func (o Options) declareDead(ctx context.Context, session *zkstore.Session, broker meta.Broker) error {
	path := zkstore.BrokerPath(broker.ID)
	registration, err := session.Get(ctx, path)
	if err != nil || meta.BrokerEpoch(registration.Created) != broker.Epoch {
		return err
	}
	// A Kafka broker would not notice that it had been removed, and never return.
	presence, err := session.PresenceOf(ctx, path, registration)
	if err != nil || presence.Incarnation == "" || meta.Timestamp(time.Now().UnixMilli()) < presence.SparedUntil {
		return err
	}
	o.Log.Info("taking a broker for dead: its connection closed and its port refuses another", "broker", broker.ID)
	return session.EvictSession(ctx, broker.ID, registration.Owner)
}
