package daemon

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/quota"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// sparedTime bounds how often a broker that only looks dead can cost the cluster an election.
const sparedTime = 10 * time.Minute

var rejoinBackoff = routine.Backoff{First: 50 * time.Millisecond, Max: 5 * time.Second}

var errDeregistered = errors.New("this broker's registration was removed")

// membership keeps a broker in its cluster, from one ZooKeeper session to the next.
// Between sessions the broker goes on serving: epochs, not sessions, keep that safe.
type membership struct {
	store    *storage.Store
	settings *config.Live
	security *auth.Broker
	quotas   *quota.Manager
	log      *slog.Logger
	version  string

	identity   logformat.Identity
	contents   storage.Contents // read only if the disks lack part of the identity
	session    atomic.Pointer[zkstore.Session]
	registered atomic.Bool // as far as this broker knows
	resolved   resolvedEndpoints
	advertised atomic.Pointer[meta.Broker] // what was last registered
	presence   zkstore.Presence
	hasJoined  bool
}

// duties is what a broker does with each session.
type duties struct {
	listeners       *listeners
	registered      func(meta.BrokerEpoch)
	joined          func()
	prepare         func(context.Context, *zkstore.Session) error // before the first registration
	followDeletions func(context.Context, *zkstore.Session) error
	followEvents    func(context.Context, *zkstore.Session) error
	followMetadata  func(context.Context, *zkstore.Session) error
	campaign        func(context.Context, *zkstore.Session) error
	checkDisks      func() error
	watchDisks      func(context.Context) error
}

func (m *membership) close() { m.session.Load().Close() }

// keep returns when ctx ends, or with an error if the broker cannot join in the first place.
func (m *membership) keep(ctx context.Context, role duties) error {
	defer m.close() // at once, so that the cluster need not wait for this broker's disks
	for failures := 0; ; {
		began := time.Now()
		err := m.runSession(ctx, role)
		m.registered.Store(false)
		if !m.hasJoined && ctx.Err() == nil && !errors.Is(err, zkclient.ErrExpired) {
			return err
		}
		if errors.Is(err, errDeregistered) {
			m.presence.SparedUntil = meta.Timestamp(time.Now().Add(sparedTime).UnixMilli())
		}
		if time.Since(began) > rejoinBackoff.Max {
			failures = 0
		}
		for m.close(); err != nil && ctx.Err() == nil; err = m.connect(ctx) {
			m.log.Warn("out of the cluster; serving on while rejoining", "cause", err)
			rejoinBackoff.Wait(ctx, failures)
			failures++
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

// runSession lasts for one session. Settings are loaded before registering brings the controller's requests.
func (m *membership) runSession(ctx context.Context, role duties) error {
	if err := role.checkDisks(); err != nil {
		return err
	}
	session, loaded := m.session.Load(), make(chan struct{})
	duties, ctx := routine.NewGroupContext(ctx, routine.Unlimited)
	duties.Go(func() error {
		return session.FollowConfigs(ctx, m.identity.Broker, m.settings, func() { close(loaded) })
	})
	duties.Go(func() error {
		select {
		case <-loaded:
		case <-ctx.Done():
			return nil
		}
		if err := m.followSecurity(ctx, m.security, session, duties); err != nil {
			return err
		}
		if err := m.register(ctx, session, role); err != nil {
			return err
		}
		duties.Go(func() error { return role.campaign(ctx, session) })
		duties.Go(func() error { return role.followDeletions(ctx, session) })
		duties.Go(func() error { return role.followEvents(ctx, session) })
		duties.Go(func() error { return role.followMetadata(ctx, session) })
		duties.Go(func() error { return role.watchDisks(ctx) })
		duties.Go(func() error { return m.followEndpoints(ctx, session, role.listeners) })
		duties.Go(func() error { m.normaliseConfigs(ctx, session); return nil })
		return m.watchRegistration(ctx, session)
	})
	return duties.Wait()
}

func (m *membership) register(ctx context.Context, session *zkstore.Session, role duties) error {
	// The last session may have been given up on without ZooKeeper hearing of it.
	if last := m.store.LastSession(); last != 0 {
		if err := session.EvictSession(ctx, m.identity.Broker, last); err != nil {
			return err
		}
	}
	if !m.hasJoined {
		if err := role.prepare(ctx, session); err != nil {
			return err
		}
	}
	if err := m.store.RememberSession(session.ID()); err != nil {
		return err
	}
	if !m.settings.Broker().FastFailover {
		m.presence.SparedUntil = math.MaxInt64
	}
	if err := m.chooseIncarnation(ctx, session); err != nil {
		return err
	}
	if err := session.PublishPresence(ctx, m.presence); err != nil {
		return err
	}
	if !m.hasJoined { // A broker rejoins as it was, and followEndpoints checks any change.
		broker, err := m.registration(ctx, role.listeners)
		if err != nil {
			return err
		}
		m.advertised.Store(&broker)
	}
	advertised := *m.advertised.Load()
	known := intent.Known{Address: advertised.Endpoints[0].Address(), Rack: advertised.Rack, Version: m.version}
	if err := session.PublishRelease(ctx, m.identity.Broker, m.settings.Broker().InterBrokerProtocol.String(), known); err != nil {
		return err
	}
	epoch, err := session.Register(ctx, advertised)
	if err != nil {
		return err
	}
	if m.hasJoined {
		m.log.Info("rejoined the cluster", "broker_epoch", epoch)
	} else if err := m.checkAddresses(ctx, epoch); err != nil { // Two brokers that start together both find the address free.
		return err
	} else if err := m.store.Claim(m.identity); err != nil {
		return err
	}
	m.hasJoined = true
	m.registered.Store(true)
	role.registered(epoch)
	role.joined()
	return nil
}

// normaliseConfigs only warns if it fails, since Klamm itself reads the overrides as they are.
func (m *membership) normaliseConfigs(ctx context.Context, session *zkstore.Session) {
	ops := metaops.Ops{Session: session, Defaults: m.settings.Broker(), Local: m.settings, Self: m.identity.Broker}
	if err := ops.NormaliseConfigs(ctx); err != nil && ctx.Err() == nil {
		m.log.Warn("cannot make sure that Kafka can parse the stored settings; set these again before running Kafka here", "error", err)
	}
}

func (m *membership) watchRegistration(ctx context.Context, session *zkstore.Session) error {
	watcher := session.NewWatcher()
	defer watcher.Close()
	for {
		node, err := watcher.Get(ctx, zkstore.BrokerPath(m.identity.Broker))
		if errors.Is(err, zkclient.ErrNoNode) || err == nil && node.Owner != session.ID() {
			return errDeregistered
		}
		if err == nil {
			_, err = watcher.Wait(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// followSecurity returns once the quotas, the users and the ACLs are loaded, and leaves duties to keep them current.
func (m *membership) followSecurity(ctx context.Context, security *auth.Broker, session *zkstore.Session, duties *routine.Group) error {
	if err := m.settings.Broker().CheckStoredSecurity(); err != nil && !m.hasJoined {
		return err
	}
	follow := func(follower func(loaded func()) error) {
		loaded := make(chan struct{})
		duties.Go(func() error { return follower(func() { close(loaded) }) })
		select {
		case <-loaded:
		case <-ctx.Done():
		}
	}
	follow(func(loaded func()) error { return session.FollowQuotas(ctx, m.quotas, loaded) })
	follow(func(loaded func()) error { return session.FollowUsers(ctx, security.Users, loaded) })
	if authorizer := security.Authorizer; authorizer != nil {
		follow(func(loaded func()) error { return session.FollowACLs(ctx, authorizer, loaded) })
	}
	return ctx.Err()
}
