package metaops

import (
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkstore"
)

// assignmentBytesMax leaves the controller room, within ZooKeeper's 1 MB, to record moves in the same znode.
const assignmentBytesMax = 900_000

// assign places count more partitions on the live brokers.
func assign(brokers []meta.Broker, existing []meta.Assignment, count, factor int) ([]meta.Assignment, error) {
	if factor > len(brokers) {
		return nil, meta.Refuse(kerr.InvalidReplicationFactor,
			"Replication factor: %d larger than available brokers: %d. Start more brokers or ask for fewer replicas.", factor, len(brokers))
	}
	// Refuse before spending memory on a count that cannot fit, however short the ids.
	if total := len(existing) + count; total > assignmentBytesMax/(len(`"0":[],`)+2*factor-1) {
		return nil, tooManyPartitions(total)
	}
	var rackless []meta.BrokerID
	for _, broker := range brokers {
		if broker.Rack == "" {
			rackless = append(rackless, broker.ID)
		}
	}
	if len(rackless) > 0 && len(rackless) < len(brokers) {
		return nil, meta.Refuse(kerr.InvalidReplicaAssignment,
			"Not all brokers have rack information: broker.rack is not set on %v. Set it there, or give the replica assignment yourself.", rackless)
	}
	return place(brokers, existing, count, factor, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))), nil
}

// checkReplicas refuses a replica list given for a partition whose siblings have factor replicas.
func checkReplicas(index int, replicas []meta.BrokerID, factor int) error {
	switch sorted := slices.Sorted(slices.Values(replicas)); {
	case len(replicas) == 0:
		return meta.Refuse(kerr.InvalidReplicaAssignment, "Partition %d has no replicas; give it at least one.", index)
	case sorted[0] < 0:
		return meta.Refuse(kerr.InvalidReplicaAssignment, "Partition %d names broker %d; broker ids are not negative.", index, sorted[0])
	case len(slices.Compact(sorted)) < len(replicas):
		return meta.Refuse(kerr.InvalidReplicaAssignment, "Partition %d names a broker twice in %v; each replica needs its own.", index, replicas)
	case len(replicas) != factor:
		return meta.Refuse(kerr.InvalidReplicaAssignment,
			"All partitions should have the same number of replicas: partition 0 has %d and partition %d has %d.", factor, index, len(replicas))
	}
	return nil
}

func encodeTopic(topic zkstore.Topic) ([]byte, error) {
	data := zkstore.EncodeTopic(topic)
	if len(data) > assignmentBytesMax {
		return nil, tooManyPartitions(len(topic.Partitions))
	}
	return data, nil
}

func tooManyPartitions(count int) error {
	return meta.Refuse(kerr.InvalidPartitions,
		"The assignment of %d partitions does not fit in one znode (%d bytes); use fewer partitions, or several topics.", count, assignmentBytesMax)
}
