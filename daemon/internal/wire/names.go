package wire

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// NameOf names a request of Kafka's or of Klamm's.
func NameOf(key kmsg.Key) string { return cmp.Or(OwnRequests[key], key.Name()) }

// FetchingFollower returns the broker that a Fetch says it is from, or NoBroker for a consumer.
func FetchingFollower(request *kmsg.FetchRequest) (meta.BrokerID, meta.BrokerEpoch) {
	const replicaStateVersion = 15
	if request.Version < replicaStateVersion {
		return max(meta.BrokerID(request.ReplicaID), meta.NoBroker), meta.NoBrokerEpoch
	}
	return max(meta.BrokerID(request.ReplicaState.ID), meta.NoBroker), meta.BrokerEpoch(request.ReplicaState.Epoch)
}
