package api

import (
	"context"
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

func (h *Handler) describeLogDirs(_ context.Context, _ *wire.Caller, request *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	asked := map[meta.PartitionID]bool{}
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			asked[meta.PartitionID{Topic: topic.Topic, Index: index}] = true
		}
	}
	response := kmsg.NewPtrDescribeLogDirsResponse()
	if _, wanted := wire.TagFaultReports.Get(&request.UnknownTags); wanted {
		document, err := json.Marshal(h.Replicas.FaultReports())
		response.ErrorCode = meta.ErrorCode(err)
		response.UnknownTags.Set(uint32(wire.TagFaultReports), document)
	}
	for _, report := range h.Store.Dirs() {
		dir := kmsg.NewDescribeLogDirsResponseDir()
		dir.Dir, dir.ErrorCode = report.Path, meta.ErrorCode(report.Err)
		if report.Err == nil {
			dir.TotalBytes, dir.UsableBytes = report.TotalBytes, report.UsableBytes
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
