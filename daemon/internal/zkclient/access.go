package zkclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

// Protection says which znodes are exceptions under zookeeper.set.acl. The others can be read by anyone, and written only by their creator.
type Protection struct {
	OpenRoots, PrivateRoots []string
	// Sample is a znode whose ACL shows whether the cluster protects its znodes. See Options.ProtectAsFound.
	Sample string
}

var (
	privateACL   = zk.AuthACL(zk.PermAll)
	protectedACL = slices.Concat(privateACL, zk.WorldACL(zk.PermRead))
)

// aclFor is the ZooKeeper ACL of a new znode.
func (s *Session) aclFor(path string) []zk.ACL {
	isUnder := func(root string) bool { return strings.HasPrefix(path+"/", root+"/") }
	switch {
	case !s.protects || slices.ContainsFunc(s.options.Protection.OpenRoots, isUnder):
		return openACL
	case slices.ContainsFunc(s.options.Protection.PrivateRoots, isUnder):
		return privateACL
	}
	return protectedACL
}

// identify presents the digest credentials. The library repeats them on every later connection.
func (s *Session) identify(ctx context.Context) error {
	digest := s.options.Access.Digest
	if digest == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.options.ConnectTimeout)
	defer cancel()
	for {
		_, err := attempt(ctx, s, func() (struct{}, error) { return struct{}{}, s.conn.AddAuth("digest", digest) })
		if err == nil {
			return nil
		} else if !errors.Is(err, ErrConnectionLost) {
			return fmt.Errorf("ZooKeeper at %s did not take zookeeper.digest.username: %w", s.options.Connect, err)
		}
	}
}

// imitateBrokers protects new znodes if the brokers protect theirs.
func (s *Session) imitateBrokers(ctx context.Context) error {
	if !s.options.ProtectAsFound || s.protects || !s.options.Access.HasIdentity() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.options.ConnectTimeout)
	defer cancel()
	acl, err := persist(ctx, s, s.options.Protection.Sample, func() ([]zk.ACL, error) {
		acl, _, err := s.conn.GetACL(s.absolute(s.options.Protection.Sample))
		return acl, err
	})
	s.protects = err == nil && !slices.Contains(acl, openACL[0])
	return Ignore(err, ErrNoNode)
}
