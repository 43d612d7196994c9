package client

import (
	"context"
	"fmt"

	"klamm/daemon/internal/route"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// ErrPending means that time ran out before the awaited state came about. It still may.
var ErrPending = route.ErrPending

// AwaitLayout returns once shows holds for the topics as the cluster, and then every live
// broker, describes them. It may call shows from several goroutines.
func (c *Cluster) AwaitLayout(ctx context.Context, topics []string, shows func(*Layout) bool) error {
	var layout *Layout
	err := Poll(ctx, func() (done bool, err error) {
		layout, err = c.Layout(ctx, topics)
		return err == nil && shows(layout), err
	})
	if err != nil {
		return fmt.Errorf("waiting for the cluster to show the change: %w", err)
	}
	return c.awaitBrokers(ctx, layout.BrokerIDs(),
		func() kmsg.Request { return layoutRequest(topics) },
		func(response kmsg.Response) (bool, error) {
			seen, err := layoutOf(response.(*kmsg.MetadataResponse))
			return err == nil && shows(seen), err
		})
}

// awaitBrokers asks each broker until its answer shows a change. One that cannot be reached
// serves no stale answers either, so it is not waited for.
func (c *Cluster) awaitBrokers(ctx context.Context, brokers []int32, request func() kmsg.Request, shows func(kmsg.Response) (bool, error)) error {
	var group errgroup.Group
	for _, broker := range brokers {
		group.Go(func() error {
			err := Poll(ctx, func() (bool, error) {
				probe, cancel := context.WithTimeout(ctx, route.SilenceMax)
				defer cancel()
				response, err := c.RequestBroker(probe, broker, request())
				switch {
				case err == nil:
					return shows(response)
				case ctx.Err() != nil || route.DeadlinePassed(ctx):
					return false, err
				default:
					return true, nil
				}
			})
			if err != nil {
				return fmt.Errorf("waiting for broker %d to show the change: %w", broker, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// AwaitACLs returns once shows holds for the ACLs of every live broker that will list them.
// It may call shows from several goroutines.
func (c *Cluster) AwaitACLs(ctx context.Context, shows func(*kmsg.DescribeACLsResponse) bool) error {
	layout, err := c.Layout(ctx, []string{})
	if err != nil {
		return err
	}
	return c.awaitBrokers(ctx, layout.BrokerIDs(),
		func() kmsg.Request {
			return &kmsg.DescribeACLsRequest{
				ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
				Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
			}
		},
		func(response kmsg.Response) (bool, error) {
			listing := response.(*kmsg.DescribeACLsResponse)
			return listing.ErrorCode != 0 || shows(listing), nil
		})
}
