package client

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/wire"
)

// What package manifest needs of the cluster besides Kafka's requests.

// Owners reads who owns each object that has an owner. The map is nil where none can be stored: through Apache Kafka's brokers.
func (c *Cluster) Owners(ctx context.Context) (owners map[string]string, err error) {
	_, err = c.askZooKeeper(ctx, wire.DescribeOwners, struct{}{}, &owners)
	return owners, err
}

// OwnerKey names the topic among Owners. It is empty if the topic has no id.
func (t Topic) OwnerKey() string {
	if t.ID == "" {
		return ""
	}
	return intent.TopicObject(t.ID)
}

// SetOwners gives objects the owners in after, where an empty one is none. It fails if an owner is no longer as in before.
func (c *Cluster) SetOwners(ctx context.Context, before, after map[string]string) error {
	var changes []intent.OwnerChange
	for object, owner := range after {
		changes = append(changes, intent.OwnerChange{Object: object, From: before[object], To: owner})
	}
	taken, err := c.askZooKeeper(ctx, wire.AlterOwners, changes, new(any))
	if err == nil && !taken {
		return errors.New("no broker that can store owners is running any longer")
	}
	return err
}

// IsThrottle reports whether a setting of a topic or a broker is one that reassignments set and lift.
func IsThrottle(setting string) bool { return rules.IsThrottle(setting) }

// CheckLockout fails if replacing all of the cluster's ACLs would lock out the brokers, or this client from the cluster or
// the topics. Only a Klamm broker says who those are. Elsewhere it fails if they might be locked out.
func (c *Cluster) CheckLockout(ctx context.Context, before, after []kmsg.CreateACLsRequestCreation, topics []string) error {
	standing := auth.UnknownStanding
	if !c.ViaZooKeeper() {
		if _, err := c.askZooKeeper(ctx, wire.DescribeAccess, struct{}{}, &standing); err != nil && !errors.Is(err, kerr.SecurityDisabled) {
			return err
		}
	}
	if err := standing.CheckLockout(metaops.ACLsOf(before), metaops.ACLsOf(after), !c.ViaZooKeeper(), topics); err != nil {
		return meta.Refuse(kerr.PolicyViolation, "%v", err)
	}
	return nil
}
