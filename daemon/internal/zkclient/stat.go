package zkclient

import (
	"context"
	"strings"

	"github.com/go-zookeeper/zk"
)

// Stat is all that ZooKeeper keeps about a znode, under its own names.
type Stat struct {
	Czxid, Mzxid   int64
	Ctime, Mtime   int64 // in milliseconds since 1970
	Version        int32
	Cversion       int32
	Aversion       int32
	EphemeralOwner int64
	DataLength     int32
	NumChildren    int32
	Pzxid          int64
}

// ACL is one entry of a znode's. Perms has the bits read, write, create, delete and admin, from the lowest up.
type ACL struct {
	Perms      int32
	Scheme, ID string
}

// Stat is for showing a znode to a person. It needs no right to read it.
func (s *Session) Stat(ctx context.Context, path string) (Stat, error) {
	return persist(ctx, s, path, func() (Stat, error) {
		exists, stat, err := s.conn.Exists(s.absolute(path))
		if err != nil {
			return Stat{}, err
		} else if !exists {
			return Stat{}, zk.ErrNoNode
		}
		return Stat(*stat), nil
	})
}

// ACLs says who may do what with a znode.
func (s *Session) ACLs(ctx context.Context, path string) ([]ACL, error) {
	return persist(ctx, s, path, func() (entries []ACL, _ error) {
		found, _, err := s.conn.GetACL(s.absolute(path))
		for _, entry := range found {
			entries = append(entries, ACL(entry))
		}
		return entries, err
	})
}

// CreateNumbered is a CreateSequential that tells the path. It is not repeated if its answer is lost.
func (s *Session) CreateNumbered(ctx context.Context, prefix string, data []byte) (string, error) {
	path, err := attempt(ctx, s, func() (string, error) {
		return s.conn.Create(s.absolute(prefix), data, zk.FlagSequence, s.aclFor(prefix))
	})
	return strings.TrimPrefix(path, s.chroot), err
}
