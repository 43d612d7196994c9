package daemon

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/wire"
)

var orders = meta.PartitionID{Topic: "orders"}

func TestEveryAdvertisedVersionIsAnswered(t *testing.T) {
	b := startCluster(t, 1, map[string]string{
		"offsets.topic.replication.factor": "1", "offsets.topic.num.partitions": "1",
		"transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1", "transaction.state.log.num.partitions": "1",
	}).brokers[0]
	for _, kind := range []int8{0, 1} {
		until(t, "there is a coordinator", func() bool {
			return ask[*kmsg.FindCoordinatorResponse](b, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorType: kind, CoordinatorKey: "a"}).ErrorCode == 0
		})
	}
	for _, api := range ask[*kmsg.ApiVersionsResponse](b, &kmsg.ApiVersionsRequest{}).ApiKeys {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			request := kmsg.RequestForKey(api.ApiKey)
			if request == nil {
				request = wire.NewDocumentRequest(kmsg.Key(api.ApiKey), []byte("{}"))
			}
			request.SetVersion(version)
			switch request := request.(type) {
			case *kmsg.ProduceRequest:
				request.Acks = 1
			case *kmsg.ControlledShutdownRequest:
				request.BrokerID = 99
			}
			ask[kmsg.Response](b, request)
		}
	}
}

func TestANewerClientIsToldWhichVersionToAskWith(t *testing.T) {
	b := startCluster(t, 1, nil).brokers[0]
	var response kmsg.ApiVersionsResponse
	if err := response.ReadFrom(b.exchange([]byte{0, 0, 0, 11, 0, 18, 0, 99, 0, 0, 0, 1, 0xde, 0xad, 0xff})[4:]); err != nil {
		t.Fatal(err)
	}
	wantCode(t, response.ErrorCode, kerr.UnsupportedVersion)
	if len(response.ApiKeys) != 1 || response.ApiKeys[0].MaxVersion != 4 {
		t.Errorf("offered %+v", response.ApiKeys)
	}
}

func TestRecordsRoundTripAtEveryVersion(t *testing.T) {
	c := startCluster(t, 1, nil)
	b, topicID, now := c.brokers[0], c.create(orders.Topic, nil, []int32{0}), meta.Timestamp(time.Now().UnixMilli())
	var stored []byte
	for version := int16(3); version <= 11; version++ {
		offset := meta.Offset(version - 3)
		answer := b.produce(orders, version, batchOf(record.Builder{}, now+meta.Timestamp(10*offset), "value"))
		if answer.ErrorCode != 0 || answer.BaseOffset != int64(offset) {
			t.Fatalf("Produce v%d: %+v", version, answer)
		}
		stored = append(stored, batchOf(record.Builder{BaseOffset: offset}, now+meta.Timestamp(10*offset), "value")...)
	}
	for version := int16(4); version <= 17; version++ {
		request, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		request.Version, request.ReplicaID, partition.PartitionMaxBytes = version, -1, 1<<20
		request.Topics = []kmsg.FetchRequestTopic{{Topic: orders.Topic, TopicID: topicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		if answer := ask[*kmsg.FetchResponse](b, request).Topics[0].Partitions[0]; answer.HighWatermark != 9 || !bytes.Equal(answer.RecordBatches, stored) {
			t.Errorf("Fetch v%d: %+v", version, answer)
		}
	}
	for version := range int16(10) {
		for timestamp, want := range map[int64]int64{-2: 0, -1: 9, int64(now) + 15: 2} {
			answer := b.listOffset(orders, timestamp, version)
			if version == 0 && !slices.Equal(answer.OldStyleOffsets, []int64{want}) || version > 0 && answer.Offset != want {
				t.Errorf("ListOffsets v%d at %d: %+v, want %d", version, timestamp, answer, want)
			}
		}
	}
	if answer := b.listOffset(orders, -3, 7); answer.Offset != 8 || answer.Timestamp != int64(now)+80 {
		t.Errorf("the record with the largest timestamp: %+v", answer)
	}
	for version := range int16(13) {
		response := ask[*kmsg.MetadataResponse](b, &kmsg.MetadataRequest{Version: version})
		if len(response.Brokers) != 1 || len(response.Topics) != 1 || !slices.Equal(response.Topics[0].Partitions[0].ISR, []int32{0}) {
			t.Errorf("Metadata v%d: %+v", version, response)
		}
	}
}

func TestARefusedWriteGetsKafkasCodeAndChangesNothing(t *testing.T) {
	c := startCluster(t, 2, nil)
	c.create(orders.Topic, map[string]string{"max.message.bytes": "200"}, []int32{0}, []int32{1})
	b, now := c.brokers[0], meta.Timestamp(time.Now().UnixMilli())
	good, corrupt := batchOf(record.Builder{}, now, "a"), batchOf(record.Builder{}, now, "a")
	corrupt[len(corrupt)-2] ^= 1
	for _, test := range []struct {
		id      meta.PartitionID
		version int16
		batch   []byte
		want    error
	}{
		{orders, 2, good, kerr.UnsupportedVersion},
		{orders, 6, batchOf(record.Builder{Codec: record.Zstd}, now, "a"), kerr.UnsupportedCompressionType},
		{orders, 9, corrupt, kerr.CorruptMessage},
		{orders, 9, batchOf(record.Builder{}, now, string(make([]byte, 200))), kerr.MessageTooLarge},
		{meta.PartitionID{Topic: orders.Topic, Index: 1}, 9, good, kerr.NotLeaderForPartition},
		{meta.PartitionID{Topic: "absent"}, 9, good, kerr.UnknownTopicOrPartition},
		{meta.PartitionID{Topic: meta.OffsetsTopic}, 9, good, kerr.InvalidTopicException},
	} {
		wantCode(t, b.produce(test.id, test.version, test.batch).ErrorCode, test.want)
	}
	if end := b.listOffset(orders, -1, 1).Offset; end != 0 {
		t.Errorf("the log ends at %d", end)
	}
}

func TestAnIdempotentRetryIsStoredOnce(t *testing.T) {
	c := startCluster(t, 2, nil)
	c.create(orders.Topic, nil, []int32{0, 1})
	first, second := ask[*kmsg.InitProducerIDResponse](c.brokers[0], &kmsg.InitProducerIDRequest{}), ask[*kmsg.InitProducerIDResponse](c.brokers[1], &kmsg.InitProducerIDRequest{})
	if first.ProducerID < 0 || second.ProducerID < 0 || first.ProducerID == second.ProducerID {
		t.Fatalf("got producer ids %d and %d", first.ProducerID, second.ProducerID)
	}
	numbered := func(sequence int32) []byte {
		return batchOf(record.Builder{Producer: &record.Producer{ID: meta.ProducerID(first.ProducerID), BaseSequence: sequence}}, meta.Timestamp(time.Now().UnixMilli()), "a")
	}
	wantCode(t, c.brokers[0].produce(orders, 9, numbered(0)).ErrorCode, nil)
	c.brokers[0].stop()
	c.awaitISR(orders, 1, 1)
	if retry := c.brokers[1].produce(orders, 9, numbered(0)); retry.ErrorCode != 0 || retry.BaseOffset != 0 {
		t.Errorf("the retry got %+v", retry)
	}
	wantCode(t, c.brokers[1].produce(orders, 9, numbered(2)).ErrorCode, kerr.OutOfOrderSequenceNumber)
}

func TestOrdersFromAnOldControllerOrForAnOldBrokerAreIgnored(t *testing.T) {
	c := startCluster(t, 1, nil)
	c.create(orders.Topic, nil, []int32{0})
	b := c.brokers[0]
	deletion := &kmsg.StopReplicaRequest{Version: 1, DeletePartitions: true, Topics: []kmsg.StopReplicaRequestTopic{{Topic: orders.Topic, Partitions: []int32{0}}}}
	deletion.ControllerEpoch, deletion.BrokerEpoch = 0, int64(b.replicas.BrokerEpoch())
	wantCode(t, ask[*kmsg.StopReplicaResponse](b, deletion).ErrorCode, kerr.StaleControllerEpoch)
	deletion.ControllerEpoch, deletion.BrokerEpoch = 1, deletion.BrokerEpoch-1
	wantCode(t, ask[*kmsg.StopReplicaResponse](b, deletion).ErrorCode, kerr.StaleBrokerEpoch)
	b.write(orders, "still here")
}
