package daemon

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

func (b *testBroker) deleteRecords(id meta.PartitionID, before int64) kmsg.DeleteRecordsResponseTopicPartition {
	b.t.Helper()
	return ask[*kmsg.DeleteRecordsResponse](b, &kmsg.DeleteRecordsRequest{
		Version: 2, TimeoutMillis: int32(patience.Milliseconds()),
		Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: id.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: id.Index, Offset: before}}}},
	}).Topics[0].Partitions[0]
}

func (b *testBroker) alterSetting(kind kmsg.ConfigResourceType, resource, name, value string) {
	b.t.Helper()
	wantCode(b.t, ask[*kmsg.IncrementalAlterConfigsResponse](b, &kmsg.IncrementalAlterConfigsRequest{
		Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kind, ResourceName: resource, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
		}},
	}).Resources[0].ErrorCode, nil)
}

func TestDeleteRecordsIsAnsweredOnceLiveReplicasHaveFollowed(t *testing.T) {
	c, id := startCluster(t, 2, nil), meta.PartitionID{Topic: "orders"}
	c.create(id.Topic, nil, []int32{0, 1})
	c.create("table", map[string]string{"cleanup.policy": "compact"}, []int32{0})
	leader, follower := c.brokers[0], c.brokers[1]
	for range 5 {
		leader.write(id, "value")
	}
	wantCode(t, leader.deleteRecords(id, 6).ErrorCode, kerr.OffsetOutOfRange)
	wantCode(t, leader.deleteRecords(id, -2).ErrorCode, kerr.OffsetOutOfRange)
	wantCode(t, follower.deleteRecords(id, 1).ErrorCode, kerr.NotLeaderForPartition)
	wantCode(t, leader.deleteRecords(meta.PartitionID{Topic: "table"}, 0).ErrorCode, kerr.PolicyViolation)
	wantCode(t, leader.deleteRecords(meta.PartitionID{Topic: "absent"}, 0).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, leader.deleteRecords(meta.PartitionID{Topic: meta.OffsetsTopic}, 0).ErrorCode, kerr.InvalidTopicException)

	for _, before := range []int64{3, 1} {
		if answer := leader.deleteRecords(id, before); answer.ErrorCode != 0 || answer.LowWatermark != 3 {
			t.Fatalf("deleting before %d gave %+v", before, answer)
		}
	}
	for _, b := range c.brokers {
		if saved := string(must(os.ReadFile(filepath.Join(b.dir, "log-start-offset-checkpoint")))); saved != "0\n1\norders 0 3\n" {
			t.Fatalf("%s has the start offsets %q", b.dir, saved)
		}
	}

	follower.stop()
	if answer := leader.deleteRecords(id, -1); answer.ErrorCode != 0 || answer.LowWatermark != 5 {
		t.Fatalf("deleting all with the follower gone gave %+v", answer)
	}
}

func TestRecordAndRetentionSettingsChangeLive(t *testing.T) {
	c, id := startCluster(t, 1, map[string]string{"log.retention.check.interval.ms": "20"}), meta.PartitionID{Topic: "orders"}
	c.create(id.Topic, nil, []int32{0})
	b := c.brokers[0]
	produce := func() kmsg.ProduceResponseTopicPartition {
		return b.produce(id, 11, batchOf(record.Builder{}, meta.Timestamp(time.Now().UnixMilli()), "value"))
	}

	b.alterSetting(kmsg.ConfigResourceTypeTopic, id.Topic, "message.timestamp.type", "LogAppendTime")
	until(t, "records are stamped", func() bool { return produce().LogAppendTime > 0 })

	b.alterSetting(kmsg.ConfigResourceTypeBroker, "0", "compression.type", "zstd")
	until(t, "records are compressed", func() bool {
		offset := meta.Offset(produce().BaseOffset)
		span := must(b.store.Log(id).Read(offset, offset+1, 1000, true))
		stored := make(record.Batch, span.Length)
		return span.ReadInto(stored) == nil && stored.Codec() == record.Zstd
	})

	b.alterSetting(kmsg.ConfigResourceTypeBroker, "", "message.max.bytes", "10")
	until(t, "records are refused", func() bool { return produce().ErrorCode == kerr.MessageTooLarge.Code })

	b.alterSetting(kmsg.ConfigResourceTypeTopic, id.Topic, "retention.ms", "1")
	until(t, "records expire", func() bool { return b.listOffset(id, -2, 1).Offset == b.listOffset(id, -1, 1).Offset })
}
