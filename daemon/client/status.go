package client

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// BrokerStatus is what a broker says of its own troubles.
type BrokerStatus struct {
	ZooKeeperOutage string // why it could not read from ZooKeeper just now; empty if it could
	Faults          []ReplicaFault
}

// ReplicaFault is something wrong with one replica.
type ReplicaFault struct {
	Partition
	Broker int32
	// Kind is disk-full, log-failed, log-missing, other-topic-id, log-restored or stale-epoch for a replica that
	// does not play its full part. For one that does, it is future-timestamp, faulty-settings, cleaner-off,
	// compaction-failed, long-transaction or set-aside. Later releases may add more.
	Kind       string
	Detail     string // for people
	Offset     int64  // of a long transaction's start, or the end of the segment with a future timestamp
	ProducerID int64  // of a long transaction
	SizeBytes  int64  // of what is set aside
}

// BrokerStatus asks a broker what is wrong with it. Apache Kafka does not say, so its answer is empty.
func (c *Cluster) BrokerStatus(ctx context.Context, broker int32) (BrokerStatus, error) {
	request := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}}
	wire.TagBrokerStatus.Set(&request.UnknownTags)
	answer, err := c.RequestBroker(ctx, broker, request)
	if err != nil {
		return BrokerStatus{}, err
	}
	response := answer.(*kmsg.DescribeLogDirsResponse)
	var status meta.BrokerStatus
	if document := wire.TagBrokerStatus.Bytes(&response.UnknownTags); document != nil {
		if err := json.Unmarshal(document, &status); err != nil {
			return BrokerStatus{}, fmt.Errorf("broker %d sent an unreadable status: %w", broker, err)
		}
	}
	faults := meta.Map(status.Faults, func(r meta.FaultReport) ReplicaFault {
		return ReplicaFault{Partition{r.Topic, r.Partition}, broker, r.Fault, r.Detail, int64(r.Offset), int64(r.Producer), r.SizeBytes}
	})
	return BrokerStatus{status.ZooKeeperOutage, faults}, Refusal(response.ErrorCode, nil)
}
