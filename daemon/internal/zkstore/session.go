// Package zkstore is Kafka's schema in ZooKeeper, and Klamm's additions under /klamm: the paths, the formats, and the
// reads and writes that need more than one znode. Sessions and watches are in zkclient.
//
// Invariants:
//   - Kafka 2.8 to 3.9 reads whatever is written outside /klamm. Every format under /klamm has a version.
//   - A znode that cannot be decoded gives ErrMalformed, never a zero value that could pass for its contents.
//   - Every decision of the controller's goes through CommitFenced.
//
// Its one lock, Session.configs, comes before those of zkclient, config and auth.
package zkstore

import (
	"context"
	"sync"
	"sync/atomic"

	"klamm/daemon/internal/zkclient"
)

// Session is a ZooKeeper session that knows Kafka's znodes.
type Session struct {
	*zkclient.Session
	configs sync.Mutex  // spans reading and applying overrides, so that an older read never replaces a newer one
	quotas  sync.Mutex  // the same for quotas
	audits  atomic.Bool // there is a history to record changes in
}

// Connect begins a session that protects znodes as Kafka does.
func Connect(ctx context.Context, options zkclient.Options) (*Session, error) {
	options.Protection = zkclient.Protection{
		OpenRoots: []string{"/consumers"}, PrivateRoots: []string{"/config/users", "/config/brokers"}, Sample: TopicsPath,
	}
	session, err := zkclient.Connect(ctx, options)
	if err != nil {
		return nil, err
	}
	return &Session{Session: session}, nil
}
