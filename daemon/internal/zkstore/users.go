package zkstore

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/meta"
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
	nodes, err := s.GetMany(ctx, meta.Map(names, func(name string) string { return UserEntity(name).Path() }))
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

const (
	usersEntity       = "users"
	defaultEntityName = "<default>"
)

// nameEscapes are where Kafka's spelling of a name in a path differs from a URL query's.
var nameEscapes = strings.NewReplacer("+", "%20", "~", "%7E")

func escapeName(name string) string { return nameEscapes.Replace(url.QueryEscape(name)) }

// UserEntity holds a user's SCRAM credentials, each under the name of its mechanism.
func UserEntity(user string) Entity {
	return Entity(usersEntity + "/" + escapeName(user))
}

// Users lists the users that have an entity, in order.
func (s *Session) Users(ctx context.Context) ([]string, error) {
	names, err := s.Children(ctx, Entity(usersEntity).Path())
	if err != nil {
		return nil, zkclient.Ignore(err, zkclient.ErrNoNode)
	}
	var users []string
	for _, name := range names {
		// A znode that no user's name leads to is not a user.
		if user, err := url.QueryUnescape(name); err == nil && name != defaultEntityName {
			users = append(users, user)
		}
	}
	slices.Sort(users)
	return slices.Compact(users), nil
}

// SCRAMCredential is what a server keeps of a password, as in RFC 5802.
type SCRAMCredential struct {
	Salt, StoredKey, ServerKey []byte
	Iterations                 int
}

// Encode writes the credential as a value among a user's overrides.
func (c SCRAMCredential) Encode() string {
	text := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("salt=%s,stored_key=%s,server_key=%s,iterations=%d", text(c.Salt), text(c.StoredKey), text(c.ServerKey), c.Iterations)
}

// DecodeSCRAMCredential reads what Encode writes. Its error never quotes the text.
func DecodeSCRAMCredential(text string) (SCRAMCredential, error) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(field, "=")
		fields[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	salt, saltErr := base64.StdEncoding.DecodeString(fields["salt"])
	storedKey, storedErr := base64.StdEncoding.DecodeString(fields["stored_key"])
	serverKey, serverErr := base64.StdEncoding.DecodeString(fields["server_key"])
	iterations, countErr := strconv.ParseUint(fields["iterations"], 10, 31)
	if errors.Join(saltErr, storedErr, serverErr, countErr) != nil || min(len(salt), len(storedKey), len(serverKey), int(iterations)) == 0 {
		return SCRAMCredential{}, malformed("SCRAM credential", "it needs salt, stored_key, server_key and iterations")
	}
	return SCRAMCredential{Salt: salt, StoredKey: storedKey, ServerKey: serverKey, Iterations: int(iterations)}, nil
}
