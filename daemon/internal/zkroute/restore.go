package zkroute

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/backup"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/route"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// Backup copies the cluster's metadata.
func (r *Route) Backup(ctx context.Context) (*backup.Copy, error) {
	return inSession(ctx, r, backup.Read)
}

// CheckEmpty fails unless a restore may write there.
func CheckEmpty(ctx context.Context, connect string, settings route.Settings) error {
	session, err := dial(ctx, settings, zkclient.Options{Connect: connect})
	if errors.Is(err, zkclient.ErrNoChroot) {
		return nil
	} else if err != nil {
		return err
	}
	defer session.Close()
	if err := session.CheckEmpty(ctx); err != nil {
		return fmt.Errorf("ZooKeeper at %s is not known to be empty: %w; a restore never writes over a cluster, so give another chroot", connect, err)
	}
	return nil
}

// Restore writes a cluster to an empty chroot, which it creates if it must. With closed, every resource gets an ACL that
// allows nobody anything, so that none is open for lack of one.
func Restore(ctx context.Context, connect string, settings route.Settings, cluster zkstore.Rebuilt, closed bool) error {
	session, err := dial(ctx, settings, zkclient.Options{Connect: connect, CreateChroot: true})
	if err != nil {
		return err
	}
	defer session.Close()
	err = session.Restore(ctx, cluster, func() error {
		if !closed {
			return nil
		}
		for _, result := range (metaops.Ops{Session: session}).CreateACLs(ctx, closingACLs()).Results {
			if err := route.Refusal(result.ErrorCode, result.ErrorMessage); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("the restore is unfinished, and running it again is safe: %w", err)
	}
	return nil
}

func closingACLs() *kmsg.CreateACLsRequest {
	request := kmsg.NewPtrCreateACLsRequest()
	for _, kind := range []kmsg.ACLResourceType{kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId, kmsg.ACLResourceTypeCluster} {
		name := auth.Wildcard
		if kind == kmsg.ACLResourceTypeCluster {
			name = auth.ClusterName
		}
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:closed-by-restore", Host: auth.Wildcard, Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeDeny,
		})
	}
	return request
}
