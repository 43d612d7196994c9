package controller

import (
	"context"
	"errors"
	"math"
	"sync"
	"syscall"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// The first redial decides how fast a failover is, so it comes at once.
var redialBackoff = routine.Backoff{First: time.Millisecond, Max: 500 * time.Millisecond}

// startLivenessProbe notices at once when a broker's process dies: the connection to it closes, and its port refuses a
// new one. It notices a silent machine a little later (silence.go). The controller probes every broker, and every broker the controller.
//
// All that the probe does is end the registration early, as its session's expiry would, so safety still rests on
// epochs. If the broker is alive after all it registers again, and asks not to be probed for a while.
func (o Options) startLivenessProbe(ctx context.Context, session *zkstore.Session, broker meta.Broker) (stop func()) {
	if broker.ID == o.Self || !o.Settings.Broker().FastFailover {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	for evidence, await := range map[string]func() (bool, error){
		"its connection closed and its port refuses another": func() (bool, error) { return o.awaitDeath(ctx, broker), nil },
		"it is silent, and other brokers find it so too":     func() (bool, error) { return o.awaitSilence(ctx, session, broker) },
	} {
		watching.Go(func() {
			err := routine.Contain(func() error {
				if dead, err := await(); !dead {
					return err
				}
				return o.declareDead(ctx, session, broker, evidence)
			})
			if ctx.Err() == nil && zkclient.Ignore(err, zkclient.ErrNoNode, zkclient.ErrExpired) != nil {
				o.Log.Warn("a broker that may be dead keeps its place until its session ends", "broker", broker.ID, "error", err)
			}
		})
	}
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

func (o Options) declareDead(ctx context.Context, session *zkstore.Session, broker meta.Broker, evidence string) error {
	owner, sparedFor, err := standingOf(ctx, session, broker)
	if err != nil || sparedFor > 0 {
		return err
	}
	o.Log.Info("taking a broker for dead: "+evidence, "broker", broker.ID)
	return session.EvictSession(ctx, broker.ID, owner)
}

// standingOf finds the session that holds a registration, and for how long it must still be left alone.
func standingOf(ctx context.Context, session *zkstore.Session, broker meta.Broker) (owner int64, sparedFor time.Duration, _ error) {
	path := zkstore.BrokerPath(broker.ID)
	registration, err := session.Get(ctx, path)
	if err != nil || meta.BrokerEpoch(registration.Created) != broker.Epoch {
		return 0, config.Forever, err
	}
	// A Kafka broker would not notice that it had been removed, and never return.
	presence, err := session.PresenceOf(ctx, path, registration)
	if err != nil || presence.Incarnation == "" || presence.SparedUntil == math.MaxInt64 {
		return 0, config.Forever, err
	}
	return registration.Owner, max(time.Until(time.UnixMilli(int64(presence.SparedUntil))), 0), nil
}
