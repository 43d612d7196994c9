// Package controller elects one broker to run the cluster, and runs it. The
// rules are in package decide; this package feeds them what ZooKeeper and the
// brokers say, commits what they decide, and only then tells the brokers.
package controller

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// electionBackoff keeps a fault that only an operator can mend from flooding the log.
const electionBackoff = time.Second

// Options is what a Controller needs of its broker.
type Options struct {
	Self     meta.BrokerID
	Settings *config.Live
	Peers    *wire.Peers
	Log      *slog.Logger
	Tally    *Tally // may be nil
}

// Controller is one broker's candidacy. Its methods are safe for concurrent use.
type Controller struct {
	options Options
	holder  atomic.Pointer[meta.Broker]
	term    atomic.Pointer[term] // nil unless this broker is the controller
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

// Run follows /controller, stands whenever it is vacant, and serves the terms
// it wins. It returns nil when ctx ends and zkclient.ErrExpired when the session does.
func (c *Controller) Run(ctx context.Context, session *zkstore.Session) error {
	watcher := session.NewWatcher()
	defer watcher.Close()
	defer c.holder.Store(nil)
	defer c.resign()
	watched, endVigil := meta.NoBrokerEpoch, func() {}
	defer func() { endVigil() }()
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
		}

		if holder, held := c.Active(); held && holder.Epoch != watched {
			endVigil()
			watched, endVigil = holder.Epoch, c.options.startVigil(ctx, session, holder)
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
	// The epoch is read first, so that a check of it proves that the seat has not changed hands since.
	epoch, err := present(session.Get(ctx, zkstore.ControllerEpochPath))
	if err != nil {
		return err
	}
	seat, err := present(watcher.Get(ctx, zkstore.ControllerPath))
	if err != nil {
		return err
	}
	if !seat.Exists {
		c.holder.Store(nil)
		c.resign()
		return c.stand(ctx, session)
	}
	holder, err := readHolder(ctx, watcher, seat)
	if err != nil {
		return err
	}
	c.holder.Store(holder)

	ours := seat.Owner == session.ID()
	overwritten := seat.Version > 0 && holder == nil
	if ours && !overwritten && c.term.Load() != nil {
		return nil
	}
	c.resign()
	if !ours && !overwritten && !isStray(seat) {
		return nil
	}
	c.options.Log.Warn("removing /controller, which names no serving controller, to start an election", "held", string(seat.Data))
	ops := []zkclient.Op{zkclient.Delete(zkstore.ControllerPath, seat.Version)}
	if epoch.Exists {
		ops = append(ops, zkclient.Check(zkstore.ControllerEpochPath, epoch.Version))
	}
	err = session.Commit(ctx, ops...)
	if errors.Is(err, zkclient.ErrBadVersion) {
		return c.review(ctx, session, watcher)
	}
	return zkclient.Ignore(err, zkclient.ErrNoNode)
}

// readHolder returns the broker that /controller names, or nil unless that broker's own session created it.
func readHolder(ctx context.Context, watcher *zkclient.Watcher, seat zkclient.Node) (*meta.Broker, error) {
	id, err := zkstore.DecodeController(seat.Data)
	if err != nil {
		return nil, zkclient.Ignore(err, zkstore.ErrMalformed)
	}
	registration, err := present(watcher.Get(ctx, zkstore.BrokerPath(id)))
	if err != nil || !registration.Exists || registration.Owner != seat.Owner {
		return nil, err
	}
	holder, err := zkstore.DecodeBroker(id, registration)
	if err != nil {
		return nil, zkclient.Ignore(err, zkstore.ErrMalformed)
	}
	return &holder, nil
}

// isStray reports whether /controller is a permanent znode, which no session's
// end would free. A migration to KRaft makes one on purpose, and that is left alone.
func isStray(seat zkclient.Node) bool {
	migrating := bytes.Contains(seat.Data, []byte(`"kraftControllerEpoch":`)) && !bytes.Contains(seat.Data, []byte(`"kraftControllerEpoch":-1`))
	return seat.Owner == 0 && !migrating
}

func (c *Controller) stand(ctx context.Context, session *zkstore.Session) error {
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
