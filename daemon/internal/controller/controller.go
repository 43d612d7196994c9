// Package controller elects one broker to run the cluster, and runs it. The rules are in packages decide and rules.
// This package feeds them what ZooKeeper and the brokers say, commits what they decide, and only then tells the
// brokers.
//
// Invariants:
//   - Every decision's write checks /controller_epoch in the same ZooKeeper transaction, so a deposed controller changes nothing.
//   - No broker hears of a decision before it is committed, so the next controller never contradicts one.
//   - A broker gets its messages in order, and a slow broker holds up no other.
//
// One goroutine owns the state of a term, and requests take turns with it through ask. The two locks, of a backlog and
// of ElectionCounts, are taken alone.
package controller

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/history"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// electionBackoff keeps a fault that only an operator can mend from flooding the log.
const electionBackoff = time.Second

// Options is what a Controller needs of its broker.
type Options struct {
	Self      meta.BrokerID
	Settings  *config.Live
	Peers     *wire.Peers
	Log       *slog.Logger
	Elections *ElectionCounts   // may be nil
	History   *history.Recorder // likewise
}

// Controller is one broker's candidacy. Its methods are safe for concurrent use.
type Controller struct {
	options Options
	holder  atomic.Pointer[meta.Broker]
	term    atomic.Pointer[term] // nil unless this broker is the controller
	states  atomic.Pointer[meta.BrokerStates]

	// These belong to Run, and matter only while this broker stands back.
	vacantSince time.Time // zero unless /controller is
	keepsUntil  time.Time
	reviewAt    time.Time // zero unless the clock alone will change what to do
}

// New returns a candidate that stands once Run is called.
func New(options Options) *Controller {
	options.Peers = options.Peers.ControlPlane()
	return &Controller{options: options}
}

// Active returns the holder of /controller as last seen.
func (c *Controller) Active() (meta.Broker, bool) {
	if holder := c.holder.Load(); holder != nil {
		return *holder, true
	}
	return meta.Broker{ID: meta.NoBroker}, false
}

// Run follows /controller, tries to claim it whenever it is vacant, and serves the terms
// it wins. It returns nil when ctx ends and zkclient.ErrExpired when the session does.
func (c *Controller) Run(ctx context.Context, session *zkstore.Session) error {
	watcher := session.NewWatcher()
	defer watcher.Close()
	defer c.holder.Store(nil)
	defer c.resign()
	watched, stopProbe := meta.NoBrokerEpoch, func() {}
	defer func() { stopProbe() }()
	for {
		watcher.Take()
		var retry <-chan time.Time
		switch err := c.review(ctx, session, watcher); {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, zkclient.ErrExpired):
			return err
		case err != nil:
			c.options.Log.Error("cannot take part in the controller election; trying again", "error", err)
			retry = time.After(electionBackoff)
		case !c.reviewAt.IsZero():
			retry = time.After(time.Until(c.reviewAt))
		}

		if holder, held := c.Active(); held && holder.Epoch != watched {
			stopProbe()
			watched, stopProbe = holder.Epoch, c.options.startLivenessProbe(ctx, session, holder)
		}

		var termEnded <-chan struct{}
		if t := c.term.Load(); t != nil {
			termEnded = t.ended
		}
		select {
		case <-watcher.Changed():
		case <-retry:
		case <-termEnded:
			c.resign()
		case <-session.Expired():
			return zkclient.ErrExpired
		case <-ctx.Done():
			return nil
		}
	}
}

// review reads /controller and acts on it. Whatever it changes there wakes Run again.
func (c *Controller) review(ctx context.Context, session *zkstore.Session, watcher *zkclient.Watcher) error {
	c.reviewAt = time.Time{}
	standsBack, err := c.followStates(ctx, session, watcher)
	if err != nil {
		return err
	}
	// The epoch is read first, so that a check of it proves that /controller has not changed hands since.
	epoch, err := present(session.Get(ctx, zkstore.ControllerEpochPath))
	if err != nil {
		return err
	}
	node, err := present(watcher.Get(ctx, zkstore.ControllerPath))
	if err != nil {
		return err
	}
	if !node.Exists {
		c.holder.Store(nil)
		c.resign()
		if c.vacantSince = cmp.Or(c.vacantSince, time.Now()); standsBack && time.Since(c.vacantSince) < standBackMax {
			c.reviewAt = c.vacantSince.Add(standBackMax)
			return nil
		}
		if standsBack {
			c.keepsUntil = time.Now().Add(shortestTerm)
		}
		return c.claim(ctx, session)
	}
	c.vacantSince = time.Time{}
	holder, err := readHolder(ctx, watcher, node)
	if err != nil {
		return err
	}
	c.holder.Store(holder)

	ours := node.Owner == session.ID()
	overwritten := node.Version > 0 && holder == nil
	if t := c.term.Load(); ours && !overwritten && t != nil {
		return c.serveOn(ctx, t, standsBack)
	}
	c.resign()
	if !ours && !overwritten && !isPersistent(node) {
		return nil
	}
	c.options.Log.Warn("removing /controller, which names no serving controller, to start an election", "held", string(node.Data))
	ops := []zkclient.Op{zkclient.Delete(zkstore.ControllerPath, node.Version)}
	if epoch.Exists {
		ops = append(ops, zkclient.Check(zkstore.ControllerEpochPath, epoch.Version))
	}
	err = session.Commit(ctx, ops...)
	if errors.Is(err, zkclient.ErrBadVersion) {
		return c.review(ctx, session, watcher)
	}
	return zkclient.Ignore(err, zkclient.ErrNoNode)
}

// serveOn gives up the role if this broker stands back.
func (c *Controller) serveOn(ctx context.Context, t *term, standsBack bool) error {
	if !standsBack {
		return nil
	}
	if time.Now().Before(c.keepsUntil) {
		c.reviewAt = c.keepsUntil
		return nil
	}
	// Its leaderships go first, and the order is answered, so that no client waits for the next controller to load.
	if _, err := ask(ctx, t, onceDelivered, func(*decide.State) (struct{}, error) { return struct{}{}, nil }); err != nil {
		c.options.Log.Warn("the next controller has to finish what this one began", "error", err)
	}
	c.options.Log.Info("leaving the controller's role to another broker", "state", c.BrokerStates()[c.options.Self].String())
	c.resign()
	return t.session.ReleaseController(ctx, t.fence)
}

// readHolder returns the broker that /controller names, or nil unless that broker's own session created it.
func readHolder(ctx context.Context, watcher *zkclient.Watcher, node zkclient.Node) (*meta.Broker, error) {
	id, err := zkstore.DecodeController(node.Data)
	if err != nil {
		return nil, zkclient.Ignore(err, zkstore.ErrMalformed)
	}
	registration, err := present(watcher.Get(ctx, zkstore.BrokerPath(id)))
	if err != nil || !registration.Exists || registration.Owner != node.Owner {
		return nil, err
	}
	holder, err := zkstore.DecodeBroker(id, registration)
	if err != nil {
		return nil, zkclient.Ignore(err, zkstore.ErrMalformed)
	}
	return &holder, nil
}

// isPersistent reports whether /controller is a permanent znode, which no session's
// end would free. A migration to KRaft makes one on purpose, and that is left alone.
func isPersistent(node zkclient.Node) bool {
	migrating := bytes.Contains(node.Data, []byte(`"kraftControllerEpoch":`)) && !bytes.Contains(node.Data, []byte(`"kraftControllerEpoch":-1`))
	return node.Owner == 0 && !migrating
}

func (c *Controller) claim(ctx context.Context, session *zkstore.Session) error {
	if err := session.EnsureJobFolders(ctx); err != nil {
		return err
	}
	fence, err := session.ClaimController(ctx, c.options.Self)
	if err != nil {
		return zkclient.Ignore(err, zkclient.ErrExists)
	}
	c.options.Log.Info("elected controller", "epoch", fence.Epoch)
	c.term.Store(startTerm(ctx, c.options, session, fence))
	return nil
}

// resign ends the term, if there is one, and waits until nothing of it is left.
func (c *Controller) resign() {
	if t := c.term.Swap(nil); t != nil {
		t.cancel()
		<-t.ended
		c.options.Log.Info("resigned as controller", "epoch", t.fence.Epoch)
	}
}

// present turns the absence of a znode from an error into the zero Node.
func present(node zkclient.Node, err error) (zkclient.Node, error) {
	return node, zkclient.Ignore(err, zkclient.ErrNoNode)
}
