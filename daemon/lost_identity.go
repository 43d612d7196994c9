package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkstore"
)

// noClusterForLogs refuses to found a cluster, which would know none of the topics that the logs belong to.
func (m *membership) noClusterForLogs() error {
	return fmt.Errorf("%s holds logs, but no meta.properties says of which cluster, and ZooKeeper at %s holds no cluster: "+
		"correct zookeeper.connect and its chroot, or rebuild ZooKeeper's data with klamm restore; to found a new cluster, point log.dirs at empty directories; no data was touched",
		strings.Join(m.contents.WithLogs, ", "), m.settings.Broker().ZooKeeperConnect)
}

// checkNewBroker refuses a new id to a broker that has had one, or may have. Its partitions are
// assigned to the old id, so under a new one it would serve none of them.
func (m *membership) checkNewBroker(ctx context.Context) error {
	var cause string
	switch {
	case len(m.contents.WithLogs) > 0:
		cause = strings.Join(m.contents.WithLogs, ", ") + " holds logs but no meta.properties, which says whose they are"
	case len(m.contents.Unreadable) > 0:
		cause = strings.Join(m.contents.Unreadable, ", ") + " cannot be read, and may hold this broker's logs and its meta.properties"
	default:
		return nil
	}
	likely, err := m.likelyIDs(ctx)
	if err != nil {
		return err
	}
	settings := m.settings.Broker()
	remedy, generated := "set broker.id to the id that it had", len(likely) == 0 || int32(slices.Max(likely)) > settings.ReservedIDMax
	if len(likely) == 1 {
		remedy = fmt.Sprintf("by the assignments in ZooKeeper it was probably broker %d; if so, set broker.id=%[1]d", likely[0])
	} else if len(likely) > 1 {
		remedy = fmt.Sprintf("by the assignments in ZooKeeper it was probably one of brokers %v; set broker.id to the one that no other broker's meta.properties names", likely)
	}
	if generated {
		remedy += fmt.Sprintf(", and broker.id.generation.enable=false, without which an id above %d is refused", settings.ReservedIDMax)
	}
	return fmt.Errorf("%s, so this broker takes no new id: %s; no data was touched", cause, remedy)
}

// likelyIDs lists the brokers that are not running and whose assignments best match the folders on the disks.
func (m *membership) likelyIDs(ctx context.Context) ([]meta.BrokerID, error) {
	session := m.session.Load()
	names, err := session.Children(ctx, zkstore.TopicsPath)
	if err != nil {
		return nil, err
	}
	topics, _, err := session.Topics(ctx, names) // A topic that cannot be read gives no hint.
	if err != nil {
		return nil, err
	}
	registered, err := session.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	scores := scoreAssignments(topics, m.contents)
	// A registration alone rules nobody out: it may be the one that this broker left when it was killed.
	peers := wire.NewPeers(m.settings.Broker(), meta.NoBroker).Secured(m.security)
	for _, broker := range registered {
		if _, candidate := scores[broker.ID]; candidate && answers(ctx, peers, broker) {
			delete(scores, broker.ID)
		}
	}
	if len(scores) == 0 {
		return nil, nil
	}
	best := slices.Max(slices.Collect(maps.Values(scores)))
	maps.DeleteFunc(scores, func(_ meta.BrokerID, score int) bool { return score < best })
	return slices.Sorted(maps.Keys(scores)), nil
}

// scoreAssignments gives each broker that is assigned any of the folders the number of its replicas that are here, less those that are not.
func scoreAssignments(topics map[string]zkstore.Topic, contents storage.Contents) map[meta.BrokerID]int {
	scores, absent := map[meta.BrokerID]int{}, map[meta.BrokerID]int{}
	for name, topic := range topics {
		for index, assignment := range topic.Partitions {
			counts := absent
			if _, here := slices.BinarySearchFunc(contents.Partitions, meta.PartitionID{Topic: name, Index: int32(index)}, meta.PartitionID.Compare); here {
				counts = scores
			}
			for _, id := range assignment.Replicas {
				counts[id]++
			}
		}
	}
	for id := range scores {
		scores[id] -= absent[id]
	}
	return scores
}
