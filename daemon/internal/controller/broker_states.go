package controller

import (
	"context"
	"time"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// AlterBrokerStates answers once the leaderships that the order takes or gives back have been announced.
func (c *Controller) AlterBrokerStates(ctx context.Context, request *wire.DocumentRequest) *wire.DocumentResponse {
	var order intent.Order
	if err := request.Read(&order); err != nil {
		return request.Answer(nil, err)
	}
	now := time.Now().UTC().Truncate(time.Second)
	return request.Answer(ask(ctx, c.term.Load(), onceDelivered, func(state *decide.State) (intent.Outcome, error) { return state.SetStates(order, now) }))
}

// BrokerStates is as this broker last read them, whether or not it is the controller.
func (c *Controller) BrokerStates() meta.BrokerStates {
	if states := c.states.Load(); states != nil {
		return *states
	}
	return nil
}

func (t *term) readBrokerStates(ctx context.Context) (decide.StoredStates, error) {
	node, err := present(t.watcher.Get(ctx, zkstore.BrokerStatesPath))
	stored := decide.StoredStates{Exists: node.Exists, Version: node.Version}
	stored.Brokers, stored.Fault = zkstore.DecodeBrokerStates(node)
	return stored, err
}

func (t *term) observeBrokerStates(ctx context.Context) error {
	if !t.takeDirty(zkstore.BrokerStatesPath) {
		return nil
	}
	stored, err := t.readBrokerStates(ctx)
	if err == nil {
		t.state.StatesRead(stored)
	}
	return err
}

// saveStates has who gave the order recorded in the same step. What the controller does by itself is recorded afterwards.
func (b *batch) saveStates(ctx context.Context, write decide.SaveStates) {
	save := zkclient.Replace(zkstore.BrokerStatesPath, zkclient.Node{Exists: !write.Create, Version: write.Version}, zkstore.EncodeBrokerStates(write.Brokers))
	if ctx = events.WithoutActor(ctx); write.Actor != nil {
		ctx = events.WithActor(ctx, func() events.Actor { return *write.Actor })
	}
	b.push(append(b.session.Audit(ctx, intent.Events(write.Former, write.Brokers)...), save)...)
}

// A broker that may be stopped at any moment leaves the controller's role to another that enforces the states. If none
// has claimed it within standBackMax it does so itself, and keeps it for long enough that the role does not flap.
const (
	standBackMax = 3 * time.Second
	shortestTerm = 30 * time.Second
)

// followStates reports whether this broker should leave the role to another.
func (c *Controller) followStates(ctx context.Context, session *zkstore.Session, watcher *zkclient.Watcher) (standsBack bool, err error) {
	node, err := present(watcher.Get(ctx, zkstore.BrokerStatesPath))
	if err != nil {
		return false, err
	}
	if stored, unreadable := zkstore.DecodeBrokerStates(node); unreadable == nil { // or else the controller warns of it
		c.states.Store(new(stored.States()))
	}
	states := c.BrokerStates()
	if !states[c.options.Self].MayStop() {
		return false, nil
	}
	if _, err := watcher.Children(ctx, zkstore.BrokersPath); err != nil {
		return false, err
	}
	brokers, err := session.Brokers(ctx)
	for _, other := range brokers {
		if states[other.ID].MayStop() {
			continue
		}
		if isKlamm, err := runsKlamm(ctx, session, other.ID); isKlamm || err != nil {
			return isKlamm, err
		}
	}
	return false, err
}

func runsKlamm(ctx context.Context, session *zkstore.Session, id meta.BrokerID) (bool, error) {
	var presence zkstore.Presence
	registration, err := session.Get(ctx, zkstore.BrokerPath(id))
	if err == nil {
		presence, err = session.PresenceOf(ctx, zkstore.BrokerPath(id), registration)
	}
	return presence.Incarnation != "", zkclient.Ignore(err, zkclient.ErrNoNode, zkstore.ErrMalformed)
}
