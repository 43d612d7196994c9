package zkstore

import (
	"context"
	"errors"
	"math"
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// Znodes of Kafka's that Klamm never writes.
const (
	migrationPath        = "/migration"
	delegationTokensPath = "/delegation_token/tokens"
	consumersPath        = "/consumers"
)

// Unsupported is the traces in ZooKeeper of what Kafka does and Klamm does not.
type Unsupported struct {
	KRaftMigration   bool
	DelegationTokens int
	// OldConsumerGroups have a live member from before Kafka 0.9, which registers in ZooKeeper.
	OldConsumerGroups []string
}

// Unsupported looks for those traces.
func (s *Session) Unsupported(ctx context.Context) (used Unsupported, _ error) {
	migration, err := s.Get(ctx, migrationPath)
	if err = zkclient.Ignore(err, zkclient.ErrNoNode); err != nil {
		return used, err
	}
	used.KRaftMigration = migration.Exists
	listings, err := s.ChildrenOfMany(ctx, []string{delegationTokensPath, consumersPath})
	if err != nil {
		return used, err
	}
	used.DelegationTokens = len(listings[0])
	groups := slices.Sorted(slices.Values(listings[1]))
	members, err := s.ChildrenOfMany(ctx, meta.Map(groups, func(group string) string { return consumersPath + "/" + group + "/ids" }))
	for i := range members {
		if len(members[i]) > 0 {
			used.OldConsumerGroups = append(used.OldConsumerGroups, groups[i])
		}
	}
	return used, err
}

// Unwritable lists the permanent znodes that a broker writes or creates children of, and whose ZooKeeper ACL shuts this
// session out. It changes none.
func (s *Session) Unwritable(ctx context.Context) (paths []string, _ error) {
	for _, path := range slices.Concat([]string{"/", ControllerEpochPath}, layout) {
		// ZooKeeper looks at the ACL before the version, and no znode has all three of these, so the commit always fails.
		err := s.CommitOnce(ctx, []zkclient.Op{zkclient.Set(path, nil, math.MinInt32), zkclient.Check(path, 1), zkclient.Check(path, 2)})
		if errors.Is(err, zkclient.ErrDenied) {
			paths = append(paths, path)
		} else if !zkclient.IsAny(err, zkclient.ErrBadVersion, zkclient.ErrNoNode) {
			return paths, err
		}
	}
	return paths, nil
}
