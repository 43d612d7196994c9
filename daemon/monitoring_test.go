package daemon

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

func (b *testBroker) get(route string) (status int, body string) {
	request := must(http.NewRequestWithContext(b.t.Context(), http.MethodGet, "http://"+b.observer.Address+route, nil))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (b *testBroker) awaitSamples(samples ...string) (page string) {
	b.t.Helper()
	for _, sample := range samples {
		until(b.t, "the metrics show "+sample, func() bool {
			_, page = b.get("/metrics")
			return strings.Contains(page, "\n"+sample+"\n")
		})
	}
	return page
}

func TestMetricsTellTheStateOfTheCluster(t *testing.T) {
	c := startCluster(t, 2, map[string]string{
		"klamm.http.address": "127.0.0.1:0", "offsets.topic.replication.factor": "1", "offsets.topic.num.partitions": "1",
	})
	controller := c.brokers[0]
	c.create(meta.OffsetsTopic, nil, []int32{0})
	c.create(orders.Topic, map[string]string{"min.insync.replicas": "2"}, []int32{0, 1})
	lonelyID := c.create("lonely", nil, []int32{1})
	for range 5 {
		controller.write(orders, "a")
	}
	until(t, "a group has committed", func() bool {
		return ask[*kmsg.OffsetCommitResponse](controller, &kmsg.OffsetCommitRequest{Version: 5, Group: "readers", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: orders.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 2}}},
		}}).Topics[0].Partitions[0].ErrorCode == 0
	})
	c.brokers[1].stop()
	stuck := job.Plan{{Partition: meta.PartitionID{Topic: "lonely"}, TopicID: lonelyID, From: []meta.BrokerID{1}, To: []meta.BrokerID{0}}}
	if err := controller.membership.session.Load().StoreJob(t.Context(), 1, job.Spec{Revision: 1, PlanName: "stuck", Paused: true}, stuck); err != nil {
		t.Fatal(err)
	}

	controller.awaitSamples(
		"klamm_active_controller 1", "klamm_offline_partitions 1", "klamm_leaders 2",
		"klamm_under_replicated_partitions 1", "klamm_under_min_isr_partitions 1",
		`klamm_request_duration_seconds_count{request="Produce"} 5`, `klamm_record_bytes_total{peer="follower"} 345`,
		`klamm_leader_elections_total{reason="new partition"} 3`, `klamm_job_moves{id="1",state="waiting"} 1`,
		`klamm_group_lag_records{group="readers",partition="0",topic="orders"} 3`,
	)
	wantCode(t, ask[*kmsg.AlterClientQuotasResponse](controller, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user"}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1}},
	}}}).Entries[0].ErrorCode, nil)
	until(t, "the quota holds a producer back", func() bool {
		return ask[*kmsg.ProduceResponse](controller, &kmsg.ProduceRequest{Version: 7, Acks: 1}).ThrottleMillis > 0
	})
	wantCode(t, controller.listOffset(meta.PartitionID{Topic: "none"}, -1, 1).ErrorCode, kerr.UnknownTopicOrPartition)
	controller.awaitSamples(`klamm_request_errors_total{error="UNKNOWN_TOPIC_OR_PARTITION",request="ListOffsets"} 1`, `klamm_build_info{version="unknown"} 1`,
		`klamm_connections_total{listener="PLAINTEXT",outcome="refused"} 0`, `klamm_topic_bytes_per_second{direction="copy_in",topic="orders"} 0`)
	page := controller.awaitSamples(`klamm_throttles_total{entity="users/<default>",quota="producer_byte_rate"} 1`)
	for _, path := range []string{"../docs/monitoring.md", "../configs/alerts.yml"} {
		for _, name := range regexp.MustCompile(`klamm_\w+`).FindAllString(string(must(os.ReadFile(path))), -1) {
			if !strings.Contains(page, "# TYPE "+name+" ") {
				t.Errorf("%s names %s, which is not a metric", path, name)
			}
		}
	}
	if status, _ := controller.get("/debug/pprof/"); status != http.StatusNotFound {
		t.Errorf("profiles were not asked for, yet answer %d", status)
	}
}

func TestABrokerIsAliveButNotReadyWhileItCatchesUp(t *testing.T) {
	c := startCluster(t, 2, map[string]string{"klamm.http.address": "127.0.0.1:0", "klamm.http.pprof.enable": "true"})
	c.create(orders.Topic, map[string]string{"leader.replication.throttled.replicas": "*"}, []int32{0, 1})
	leader := c.brokers[0]
	c.brokers[1].stop()
	for range 2 {
		leader.write(orders, "missed")
	}
	throttle := func(overrides map[string]string) {
		if err := leader.settings.SetBroker(overrides); err != nil {
			t.Fatal(err)
		}
	}
	throttle(map[string]string{"leader.replication.throttled.rate": "1"})
	c.start(1, c.brokers[1].dir)
	until(t, "it says why it is not ready", func() bool {
		status, reason := c.brokers[1].get("/readyz")
		return status == http.StatusServiceUnavailable && strings.Contains(reason, "orders-0")
	})
	for _, route := range []string{"/healthz", "/debug/pprof/heap"} {
		if status, _ := c.brokers[1].get(route); status != http.StatusOK {
			t.Errorf("%s answers %d", route, status)
		}
	}
	throttle(nil)
	until(t, "it is ready", func() bool {
		status, _ := c.brokers[1].get("/readyz")
		return status == http.StatusOK
	})
	leader.awaitSamples(`klamm_isr_changes_total{change="grow"} 1`)
}
