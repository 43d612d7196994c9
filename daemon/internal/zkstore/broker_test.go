package zkstore

import (
	"errors"
	"strings"
	"testing"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

func testBroker(id meta.BrokerID) meta.Broker {
	return meta.Broker{ID: id, Rack: "r1", Endpoints: []meta.Endpoint{
		{Listener: "SECURE", Host: "::1", Port: 9093, Protocol: meta.SSL},
		{Listener: "INSIDE", Host: "one.example", Port: 9092},
	}}
}

func TestRegistration(t *testing.T) {
	ctx, server := testContext(t), startServer(t)
	dead, restarted := connect(t, server.Address()), connect(t, server.Address())
	must(t, dead.EnsureLayout(ctx))
	broker := testBroker(10)
	var err error
	broker.Epoch, err = dead.Register(ctx, broker)
	must(t, err)
	_, err = dead.ClaimController(ctx, broker.ID)
	must(t, err)

	must(t, dead.Commit(ctx, zkclient.Create(BrokerPath(3), []byte("junk")), zkclient.Create(BrokersPath+"/name", encodeBroker(broker))))
	brokers, err := restarted.Brokers(ctx)
	must(t, err)
	equal(t, brokers, []meta.Broker{broker})

	_, err = restarted.Register(ctx, testBroker(10))
	taken, _ := errors.AsType[*TakenError](err)
	equal(t, taken, &TakenError{Holder: broker, Session: dead.ID()})
	equal(t, strings.Contains(err.Error(), "[::1]:9093"), true)

	must(t, restarted.EvictSession(ctx, broker.ID, dead.ID()+1000))
	equal(t, read(t, restarted, BrokerPath(10)).Exists && read(t, restarted, ControllerPath).Exists, true)
	must(t, restarted.EvictSession(ctx, broker.ID, dead.ID()))
	equal(t, read(t, restarted, ControllerPath).Exists, false)
	epoch, err := restarted.Register(ctx, testBroker(10))
	must(t, err)
	equal(t, epoch > broker.Epoch, true)
}

func TestCountersNeverRepeat(t *testing.T) {
	ctx, session := newCluster(t)
	fence, err := session.ClaimController(ctx, 0)
	must(t, err)
	for round := range 2 {
		id, err := session.NextBrokerID(ctx, 1000)
		must(t, err)
		equal(t, int(id), 1001+round)
		first, err := session.AllocateProducerIDs(ctx, fence, 7)
		must(t, err)
		equal(t, int(first), round*ProducerIDBlockSize)
		must(t, session.EnsureFeatures(ctx, fence))
		must(t, session.EnsureLayout(ctx))
	}
	equal(t, string(read(t, session, producerIDBlockPath).Data), `{"version":1,"broker":7,"block_start":"1000","block_end":"1999"}`)

	must(t, session.Commit(ctx, zkclient.Set(producerIDBlockPath, []byte("{}"), zkclient.AnyVersion)))
	_, err = session.AllocateProducerIDs(ctx, fence, 7)
	wantError(t, err, ErrMalformed)
}

func TestFirstClusterIDStays(t *testing.T) {
	ctx, session := newCluster(t)
	first, err := session.CreateClusterID(ctx)
	must(t, err)
	second, err := session.CreateClusterID(ctx)
	must(t, err)
	equal(t, second, first)
	equal(t, string(read(t, session, clusterIDPath).Data), `{"version":"1","id":"`+first+`"}`)
}
