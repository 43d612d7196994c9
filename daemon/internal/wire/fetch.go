package wire

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// FetchResponse is a Fetch response, version 4 or later, whose records are still on disk.
// It has its own encoder because kmsg's would copy them.
type FetchResponse struct {
	ThrottleMillis int32
	ErrorCode      int16
	SessionID      int32
	Partitions     []FetchedPartition
}

// RecordBytes is the size of all its records.
func (r *FetchResponse) RecordBytes() (total int) {
	for i := range r.Partitions {
		total += r.Partitions[i].Records.Length
	}
	return total
}

// FetchedPartition is one partition of a FetchResponse. Neighbours of one topic are sent under one heading.
type FetchedPartition struct {
	Partition        meta.PartitionID
	TopicID          meta.TopicID
	ErrorCode        int16
	HighWatermark    meta.Offset
	LastStableOffset meta.Offset
	StartOffset      meta.Offset
	Diverged         *EpochEnd      // where the reader's log parts from the leader's
	StartAfresh      bool           // with Diverged at offset 0
	RemovedBelow     *meta.Offset   // for a follower that is catching up
	ReadFrom         *meta.BrokerID // the follower that a consumer is to ask instead (KIP-392)
	Records          vfs.Range
	Offsets          int                       // how many of them Records spans, for a consumer; it is not sent
	Aborted          []meta.AbortedTransaction // among Records, for a read_committed consumer
}

// EpochEnd is the offset that follows a leader epoch's last record.
type EpochEnd struct {
	Epoch meta.LeaderEpoch
	End   meta.Offset
}

// fetchEncoder writes everything but the records, and notes where they belong.
type fetchEncoder struct {
	header
	frame   []byte
	splices []splice
}

// splice is a file range that belongs before frame[at].
type splice struct {
	at      int
	records vfs.Range
}

func (e *fetchEncoder) encode(response *FetchResponse) {
	e.frame = e.appendResponseHeader(e.frame)
	e.frame = kbin.AppendInt32(e.frame, response.ThrottleMillis)
	if e.version >= 7 {
		e.frame = kbin.AppendInt16(e.frame, response.ErrorCode)
		e.frame = kbin.AppendInt32(e.frame, response.SessionID)
	}
	topics := 0
	for rest := response.Partitions; len(rest) > 0; rest = rest[sameTopic(rest):] {
		topics++
	}
	e.length(topics)
	for rest := response.Partitions; len(rest) > 0; {
		count := sameTopic(rest)
		e.topic(rest[:count])
		rest = rest[count:]
	}
	e.noTags()
}

// sameTopic counts the leading partitions that share the first one's topic.
func sameTopic(partitions []FetchedPartition) int {
	first := &partitions[0]
	for i := range partitions {
		if partitions[i].TopicID != first.TopicID || partitions[i].Partition.Topic != first.Partition.Topic {
			return i
		}
	}
	return len(partitions)
}

func (e *fetchEncoder) topic(partitions []FetchedPartition) {
	switch first := &partitions[0]; {
	case e.version >= 13:
		e.frame = kbin.AppendUuid(e.frame, first.TopicID)
	case e.flexible:
		e.frame = kbin.AppendCompactString(e.frame, first.Partition.Topic)
	default:
		e.frame = kbin.AppendString(e.frame, first.Partition.Topic)
	}
	e.length(len(partitions))
	for i := range partitions {
		e.partition(&partitions[i])
	}
	e.noTags()
}

func (e *fetchEncoder) partition(p *FetchedPartition) {
	e.frame = kbin.AppendInt32(e.frame, p.Partition.Index)
	e.frame = kbin.AppendInt16(e.frame, p.ErrorCode)
	e.frame = kbin.AppendInt64(e.frame, int64(p.HighWatermark))
	e.frame = kbin.AppendInt64(e.frame, int64(p.LastStableOffset))
	if e.version >= 5 {
		e.frame = kbin.AppendInt64(e.frame, int64(p.StartOffset))
	}
	e.length(len(p.Aborted))
	for _, aborted := range p.Aborted {
		e.frame = kbin.AppendInt64(e.frame, int64(aborted.Producer))
		e.frame = kbin.AppendInt64(e.frame, int64(aborted.First))
		e.noTags()
	}
	if e.version >= 11 {
		preferred := meta.NoBroker
		if p.ReadFrom != nil {
			preferred = *p.ReadFrom
		}
		e.frame = kbin.AppendInt32(e.frame, int32(preferred))
	}
	e.length(p.Records.Length) // never null, which librdkafka rejects
	if p.Records.Length > 0 {
		e.splices = append(e.splices, splice{len(e.frame), p.Records})
	}
	if e.flexible {
		e.partitionTags(p)
	}
}

// partitionTags writes them in ascending order, as the protocol demands.
func (e *fetchEncoder) partitionTags(p *FetchedPartition) {
	const divergingEpochTag = 0
	countAt := len(e.frame)
	e.noTags()
	add := func(tag Tag, data []byte) {
		e.frame[countAt]++
		e.frame = kbin.AppendUvarint(kbin.AppendUvarint(e.frame, uint32(tag)), uint32(len(data)))
		e.frame = append(e.frame, data...)
	}
	if p.Diverged != nil {
		fields := kbin.AppendInt64(kbin.AppendInt32(nil, int32(p.Diverged.Epoch)), int64(p.Diverged.End))
		add(divergingEpochTag, append(fields, 0)) // It has no tags of its own.
	}
	if p.RemovedBelow != nil {
		add(TagRemovedBelow, TagRemovedBelow.Encode(int64(*p.RemovedBelow)))
	}
	if p.StartAfresh {
		add(TagStartAfresh, nil)
	}
}

// length precedes an array or a run of bytes.
func (e *fetchEncoder) length(n int) {
	if e.flexible {
		e.frame = kbin.AppendCompactArrayLen(e.frame, n)
	} else {
		e.frame = kbin.AppendArrayLen(e.frame, n)
	}
}

func (e *fetchEncoder) noTags() {
	if e.flexible {
		e.frame = append(e.frame, 0)
	}
}
