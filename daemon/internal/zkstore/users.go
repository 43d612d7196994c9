package zkstore

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/zkclient"
)

// FollowUsers loads the SCRAM credentials into users, calls loaded, and then
// keeps them current. It returns ErrExpired when the session ends, and nil when ctx does.
func (s *Session) FollowUsers(ctx context.Context, users *auth.Users, loaded func()) error {
	changes := s.configChanges()
	changes.loadAll = func(ctx context.Context) error {
		names, err := s.Users(ctx)
		if err != nil {
			return err
		}
		return s.loadUsers(ctx, users, append(names, users.Names()...))
	}
	changes.apply = func(ctx context.Context, _ []string, notices []zkclient.Node) error {
		var names []string
		for _, notice := range notices {
			entity, _ := decodeConfigNotice(notice.Data) // FollowConfigs reports the malformed ones
			escaped, isUser := strings.CutPrefix(string(entity), usersEntity+"/")
			if name, err := url.QueryUnescape(escaped); isUser && err == nil && name != "" {
				names = append(names, name)
			}
		}
		return s.loadUsers(ctx, users, names)
	}
	return changes.follow(ctx, loaded)
}

// loadUsers shuts out a user whose credential is malformed, and carries on.
func (s *Session) loadUsers(ctx context.Context, users *auth.Users, names []string) error {
	names = slices.DeleteFunc(names, func(name string) bool { return name == "." || name == ".." }) // no znode can have these
	slices.Sort(names)
	names = slices.Compact(names)
	nodes, err := s.GetMany(ctx, zkclient.Paths(names, func(name string) string { return UserEntity(name).Path() }))
	if err != nil {
		return err
	}
	for i, name := range names {
		overrides, err := DecodeConfig(nodes[i].Data)
		malformed := err != nil
		credentials := map[auth.Mechanism]auth.Credential{}
		for _, mechanism := range []auth.Mechanism{auth.SCRAMSHA256, auth.SCRAMSHA512} {
			text, set := overrides[string(mechanism)]
			if stored, err := DecodeSCRAMCredential(text); err == nil {
				credentials[mechanism] = auth.Credential(stored)
			} else if set {
				malformed = true
			}
		}
		if malformed {
			s.Log().Warn("ignoring a malformed SCRAM credential; set the user's password again", "user", name)
		}
		users.Set(name, credentials)
	}
	return nil
}
