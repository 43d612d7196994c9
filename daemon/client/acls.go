package client

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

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
