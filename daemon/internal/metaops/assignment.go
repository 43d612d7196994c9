package metaops

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/zkstore"
)

// checkReplicas refuses a replica list given for a partition whose siblings have factor replicas.
func checkReplicas(index int, replicas []meta.BrokerID, factor int) error {
	switch err := rules.CheckReplicas(replicas); {
	case errors.Is(err, rules.ErrNoReplicas):
		return meta.Refuse(kerr.InvalidReplicaAssignment, "Partition %d has no replicas; give it at least one.", index)
	case errors.Is(err, rules.ErrNegativeBroker):
		return meta.Refuse(kerr.InvalidReplicaAssignment, "Partition %d names broker %d; broker ids are not negative.", index, slices.Min(replicas))
	case errors.Is(err, rules.ErrDuplicateReplica):
		return meta.Refuse(kerr.InvalidReplicaAssignment, "Partition %d names a broker twice in %v; each replica needs its own.", index, replicas)
	case len(replicas) != factor:
		return meta.Refuse(kerr.InvalidReplicaAssignment,
			"All partitions should have the same number of replicas: partition 0 has %d and partition %d has %d.", factor, index, len(replicas))
	}
	return nil
}

func encodeTopic(topic zkstore.Topic) ([]byte, error) {
	data := zkstore.EncodeTopic(topic)
	if len(data) > rules.AssignmentBytesMax {
		return nil, rules.TooManyPartitions(len(topic.Partitions))
	}
	return data, nil
}
