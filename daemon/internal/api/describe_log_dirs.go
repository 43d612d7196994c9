package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkstore"
)

func (h *Handler) describeLogDirs(ctx context.Context, _ *wire.Caller, request *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	asked := map[meta.PartitionID]bool{}
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			asked[meta.PartitionID{Topic: topic.Topic, Index: index}] = true
		}
	}
	response := kmsg.NewPtrDescribeLogDirsResponse()
	if _, wanted := wire.TagBrokerStatus.Get(&request.UnknownTags); wanted {
		document, err := json.Marshal(h.status(ctx))
		response.ErrorCode = meta.ErrorCode(err)
		response.UnknownTags.Set(uint32(wire.TagBrokerStatus), document)
	}
	for _, report := range h.Store.Dirs() {
		dir := kmsg.NewDescribeLogDirsResponseDir()
		dir.Dir, dir.ErrorCode = report.Path, meta.ErrorCode(report.Err)
		if report.Err == nil {
			dir.TotalBytes, dir.UsableBytes = report.TotalBytes, report.UsableBytes
			wire.TagLogDir.Set(&dir.UnknownTags, map[bool]int64{true: 1}[report.Cordoned], int64(report.Volume))
		}
		for _, log := range report.Logs {
			id := log.ID()
			if request.Topics != nil && !asked[id] {
				continue
			}
			if count := len(dir.Topics); count == 0 || dir.Topics[count-1].Topic != id.Topic {
				dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: id.Topic})
			}
			topic := &dir.Topics[len(dir.Topics)-1]
			described := kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: id.Index, Size: log.SizeBytes(), IsFuture: log.IsFuture()}
			if current := h.Store.Log(id); log.IsFuture() && current != nil {
				described.OffsetLag = int64(max(current.LogEndOffset()-log.LogEndOffset(), 0))
			}
			topic.Partitions = append(topic.Partitions, described)
		}
		response.Dirs = append(response.Dirs, dir)
	}
	return response
}

// zooKeeperSilenceMax lets the status arrive within the three seconds that health gives a broker.
const zooKeeperSilenceMax = 2 * time.Second

// status reads a znode, because a session takes most of its timeout to notice that ZooKeeper hangs.
func (h *Handler) status(ctx context.Context) meta.BrokerStatus {
	ctx, cancel := context.WithTimeout(ctx, zooKeeperSilenceMax)
	defer cancel()
	status, session := meta.BrokerStatus{Faults: h.Replicas.FaultReports()}, h.Session()
	err := session.Outage()
	if err == nil {
		_, err = session.LookUp(ctx, zkstore.ControllerPath)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		status.ZooKeeperOutage = fmt.Sprint("no answer within ", zooKeeperSilenceMax)
	} else if err != nil {
		status.ZooKeeperOutage = err.Error()
	}
	return status
}
