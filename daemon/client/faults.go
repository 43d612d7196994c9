package client

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// ReplicaFault is a broker's reason for not serving a replica in full.
type ReplicaFault struct {
	Partition
	Broker int32
	// Kind is disk-full, log-failed, log-missing, other-topic-id, log-restored or stale-epoch. Later releases may add more.
	Kind   string
	Detail string // for people
}

// ReplicaFaults asks a broker what is wrong with its replicas. Apache Kafka does not say, so its answer is empty.
func (c *Cluster) ReplicaFaults(ctx context.Context, broker int32) ([]ReplicaFault, error) {
	request := kmsg.NewPtrDescribeLogDirsRequest()
	request.Topics = []kmsg.DescribeLogDirsRequestTopic{}
	wire.TagFaultReports.Set(&request.UnknownTags)
	answer, err := c.RequestBroker(ctx, broker, request)
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.DescribeLogDirsResponse)
	var reports []meta.FaultReport
	if document := wire.TagFaultReports.Bytes(&response.UnknownTags); document != nil {
		if err := json.Unmarshal(document, &reports); err != nil {
			return nil, fmt.Errorf("broker %d sent an unreadable list of faults: %w", broker, err)
		}
	}
	faults := make([]ReplicaFault, len(reports))
	for i, report := range reports {
		faults[i] = ReplicaFault{Partition{report.Topic, report.Partition}, broker, report.Fault, report.Detail}
	}
	return faults, Refusal(response.ErrorCode, nil)
}
