package daemon

import (
	"context"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/zkstore"
)

// followSecurity returns once the users and the ACLs are loaded, and leaves duties to keep them current.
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
	if users := security.Users; users != nil {
		follow(func(loaded func()) error { return session.FollowUsers(ctx, users, loaded) })
	}
	if authorizer := security.Authorizer; authorizer != nil {
		follow(func(loaded func()) error { return session.FollowACLs(ctx, authorizer, loaded) })
	}
	return ctx.Err()
}
