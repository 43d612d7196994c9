package api

import (
	"context"
	"maps"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/wire"
)

func (h *Handler) describeLoad(_ context.Context, caller *wire.Caller, request *wire.DocumentRequest) *wire.DocumentResponse {
	report, mayDescribe := h.Load.Report(h.Version), h.topicScreenFor(caller)
	maps.DeleteFunc(report.Partitions, func(id meta.PartitionID, _ load.Rates) bool { return !mayDescribe(id.Topic) })
	return request.Answer(report, nil)
}

// countRequest counts what a client sends, whether or not it is then refused: it costs the broker either way.
func (h *Handler) countRequest(caller *wire.Caller, request kmsg.Request) {
	h.Load.Identify(&caller.Load, load.Client{Principal: string(caller.Principal), ID: caller.ClientID})
	caller.Load.Add(load.Requests, 1)
	produce, isProduce := request.(*kmsg.ProduceRequest)
	if !isProduce {
		return
	}
	sizeBytes, records := 0, 0
	for _, topic := range produce.Topics {
		for _, partition := range topic.Partitions {
			sizeBytes += len(partition.Records)
			if batch, _, err := record.Next(partition.Records); err == nil {
				records += int(batch.Count())
			}
		}
	}
	caller.Load.Add(load.BytesIn, sizeBytes)
	caller.Load.Add(load.RecordsIn, records)
}

// countFetched counts what a client is sent.
func countFetched(caller *wire.Caller, follower meta.BrokerID, response *wire.FetchResponse) {
	if follower != meta.NoBroker {
		caller.Load.Add(load.CopyBytesOut, response.RecordBytes())
		return
	}
	records := 0
	for i := range response.Partitions {
		records += response.Partitions[i].Offsets
	}
	caller.Load.Add(load.BytesOut, response.RecordBytes())
	caller.Load.Add(load.RecordsOut, records)
}
