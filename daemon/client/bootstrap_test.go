package client

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// fakeCluster is brokers that answer Metadata alike, and pass other requests to handle.
type fakeCluster struct {
	controller atomic.Int32
	mu         sync.Mutex
	brokers    []*fakeBroker
}

func startCluster(t *testing.T, count int32, handle func(cluster *fakeCluster, broker int32, request kmsg.Request) kmsg.Response) *fakeCluster {
	t.Helper()
	cluster := &fakeCluster{}
	cluster.mu.Lock()
	defer cluster.mu.Unlock()
	for id := range count {
		cluster.brokers = append(cluster.brokers, startBroker(t, func(clientID string, request kmsg.Request) kmsg.Response {
			asked, ok := request.(*kmsg.MetadataRequest)
			if !ok {
				return handle(cluster, id, request)
			}
			if asked.AllowAutoTopicCreation {
				t.Error("a Metadata request may create topics")
			}
			cluster.mu.Lock()
			defer cluster.mu.Unlock()
			response := request.ResponseKind().(*kmsg.MetadataResponse)
			response.ControllerID, response.ClusterID = cluster.controller.Load(), &clientID
			for id, broker := range cluster.brokers {
				response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: int32(id), Host: broker.endpoint.Host, Port: broker.endpoint.Port})
			}
			return response
		}))
	}
	return cluster
}

func (c *fakeCluster) options() Options {
	return Options{BootstrapServers: []string{c.brokers[0].address()}}
}

func TestBadOptionsAreRefused(t *testing.T) {
	servers := []string{startStopped(t).address()}
	for fault, options := range map[string]Options{
		"either":                {},
		"not by both":           {BootstrapServers: servers, ZooKeeper: servers[0]},
		"is not host:port":      {BootstrapServers: []string{"127.0.0.1:port"}},
		"security.protocol":     {BootstrapServers: servers, Properties: map[string]string{"security.protocol": "TLS"}},
		"request.timeout.ms=5s": {BootstrapServers: servers, Properties: map[string]string{"request.timeout.ms": "5s"}},
	} {
		_, err := Connect(testContext(t), options)
		wantFailure(t, err, false, fault)
	}
}

func TestUnreachableNamesTheAddress(t *testing.T) {
	// The test's deadline comes long before an hour: a refusal must not be waited out.
	for address, timeout := range map[string]time.Duration{startSilent(t).address(): 100 * time.Millisecond, startStopped(t).address(): time.Hour} {
		for _, options := range []Options{{BootstrapServers: []string{address}}, {ZooKeeper: address}} {
			ctx := testContext(t)
			options.ConnectTimeout = timeout
			_, err := Connect(ctx, options)
			wantFailure(t, err, true, address)
			must(t, ctx.Err())
		}
	}
}

func TestOneGoodServerIsEnough(t *testing.T) {
	fake := startCluster(t, 1, nil)
	cluster := connect(t, Options{
		BootstrapServers: []string{startSilent(t).address(), startStopped(t).address(), "PLAINTEXT://" + fake.brokers[0].address()},
		Properties:       map[string]string{"client.id": "script", "security.protocol": "plaintext"},
		ConnectTimeout:   time.Hour,
	})
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = true
	equal(t, *begin[*kmsg.MetadataResponse](t, cluster, request)().ClusterID, "script")
	equal(t, cluster.ViaZooKeeper(), false)
}

func TestAnotherBrokerStandsInForTheSeed(t *testing.T) {
	fake := startCluster(t, 2, nil)
	ctx, cluster := testContext(t), connect(t, fake.options())
	fake.brokers[0].stop()
	layout, err := cluster.Layout(ctx, nil)
	must(t, err)
	equal(t, layout.BrokerIDs(), []int32{0, 1})

	_, err = cluster.RequestBroker(ctx, 0, layoutRequest([]string{}))
	wantFailure(t, err, true, fake.brokers[0].address())
	_, err = cluster.RequestBroker(ctx, 7, layoutRequest([]string{}))
	wantFailure(t, err, true, "broker 7")
}

func createRequest() *kmsg.CreateTopicsRequest {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "a", NumPartitions: 2, ReplicationFactor: 1}}
	return request
}

func TestRequestFollowsTheController(t *testing.T) {
	fake := startCluster(t, 2, func(cluster *fakeCluster, broker int32, request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.CreateTopicsResponse)
		response.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: "a"}}
		if broker == 0 {
			cluster.controller.Store(1)
			response.Topics[0].ErrorCode = kerr.NotController.Code
		}
		return response
	})
	equal(t, begin[*kmsg.CreateTopicsResponse](t, connect(t, fake.options()), createRequest())().Topics[0].ErrorCode, 0)
}

func TestWriteWithALostAnswerIsNotRepeated(t *testing.T) {
	var received atomic.Int32
	fake := startCluster(t, 1, func(*fakeCluster, int32, kmsg.Request) kmsg.Response {
		received.Add(1)
		return nil
	})
	_, err := connect(t, fake.options()).Request(testContext(t), createRequest())
	wantFailure(t, err, true, fake.brokers[0].address())
	equal(t, received.Load(), 1)
}

func TestQuestionOutlastsABrokerThatLostZooKeeper(t *testing.T) {
	var received atomic.Int32
	fake := startCluster(t, 1, func(_ *fakeCluster, _ int32, request kmsg.Request) kmsg.Response {
		if received.Add(1) == 1 {
			return request.(*wire.DocumentRequest).Answer(nil, meta.Refuse(kerr.RequestTimedOut, "ZooKeeper did not answer."))
		}
		return request.(*wire.DocumentRequest).Answer(intent.Listing{Roll: &intent.Roll{Revision: 7}}, nil)
	})
	roll, err := connect(t, fake.options()).Roll(testContext(t))
	must(t, err)
	equal(t, roll.Revision, 7)
}

func TestMissingControllerIsReported(t *testing.T) {
	fake := startCluster(t, 1, nil)
	fake.controller.Store(-1)
	request := createRequest()
	request.TimeoutMillis = 50
	_, err := connect(t, fake.options()).Request(testContext(t), request)
	wantFailure(t, err, true, "no controller")
}

func TestBrokerAnswersForItsOwnSettings(t *testing.T) {
	fake := startCluster(t, 2, func(_ *fakeCluster, broker int32, request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.DescribeConfigsResponse)
		response.Resources = make([]kmsg.DescribeConfigsResponseResource, broker)
		return response
	})
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}}
	equal(t, len(begin[*kmsg.DescribeConfigsResponse](t, connect(t, fake.options()), request)().Resources), 1)
}
